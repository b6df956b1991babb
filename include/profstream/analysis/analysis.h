// The functions and the code of one image. Threads can share it.
//
// It consists of parts. A whole analysis has just one. Otherwise the unwind tables cut the image into a part
// for each function, and each is decoded when it is first asked for. A part runs on to the next function that
// has a record, so code that the tables leave out is discovered with the function before it.
#ifndef PROFSTREAM_ANALYSIS_ANALYSIS_H
#define PROFSTREAM_ANALYSIS_ANALYSIS_H

#include "profstream/analysis/code.h"
#include "profstream/analysis/functions.h"

struct ps_image_part {
    struct ps_functions functions;
    struct ps_code *code;    // NULL if it was not decoded
    _Atomic(void *) *frames; // for each function, what stack_frame.c has traced, or NULL
};

struct ps_analysis {
    const struct ps_image *image;
    struct ps_image_part *whole;  // the only part, or NULL
    struct ps_image_parts *parts; // private
};

// Takes over `functions`, which are sorted, and `code`, which may be NULL. `image` must outlive the result.
struct ps_analysis *ps_analysis_of_whole(const struct ps_image *image, struct ps_functions functions,
                                         struct ps_code *code);

// Says whether the image's unwind tables cover enough of its code for an analysis on demand.
bool ps_analysis_can_wait(const struct ps_image *image);

// Takes over `listed`, which are sorted and may be few or none. `rename`, unless it is NULL, is given each
// function when it is met. A part that cannot be decoded is a warning, which goes where those of `error` do.
struct ps_analysis *ps_analysis_on_demand(const struct ps_image *image, struct ps_functions listed,
                                          void (*rename)(struct ps_function *), const struct ps_error *error);

void ps_analysis_destroy(struct ps_analysis *analysis);

// What these return lasts as long as the analysis, and does not move. A part may be empty, but is never NULL.
const struct ps_image_part *ps_analysis_part_at(const struct ps_analysis *analysis, uint64_t va);

// Returns the function that holds `va`, or NULL.
static inline const struct ps_function *ps_analysis_function_at(const struct ps_analysis *analysis,
                                                                uint64_t va)
{
    return ps_functions_at(&ps_analysis_part_at(analysis, va)->functions, va);
}

// Returns the function whose label stands for this one: itself, or the one that it is a distant piece of.
static inline const struct ps_function *ps_analysis_whole(const struct ps_analysis *analysis,
                                                          const struct ps_function *function)
{
    return function->owner ? ps_analysis_function_at(analysis, function->owner) : function;
}

// Returns the function that the image exports under this name, or NULL.
const struct ps_function *ps_analysis_export(const struct ps_analysis *analysis, const char *name);

#endif
