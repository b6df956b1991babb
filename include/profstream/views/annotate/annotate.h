// Samples beside assembly or source, as ps-annotate(1) describes it.
#ifndef PROFSTREAM_VIEWS_ANNOTATE_ANNOTATE_H
#define PROFSTREAM_VIEWS_ANNOTATE_ANNOTATE_H

#include "profstream/stream/sink.h"
#include "profstream/table/table.h"
#include "profstream/x86/disassemble.h"

// The values of an option that may be repeated.
struct ps_strings {
    const char **items;
    size_t count, capacity;
};

// Strings are NULL when not given.
struct ps_annotate_options {
    struct ps_table_style style;
    const char *command; // for the end of the text
    struct ps_strings images;
    const char *exports_folder, *function_list; // these name the targets that were never sampled
    struct ps_strings module_lists;             // the same: each is MODULE=FILE, or a directory of lists
    const char *symbols_folder;
    struct ps_strings functions, excluded;
    double threshold;         // percent of all samples
    bool has_usual_threshold; // then it leaves the samples in the system's code out of "all"
    enum ps_syntax syntax;
    bool shows_assembly, shows_source, folds;
    struct ps_strings search_folders, base_folders, included_files, excluded_files;
    const char *output_folder;
};

struct ps_annotate;

// `options` must outlive it.
struct ps_annotate *ps_annotate_create(const struct ps_annotate_options *options);
void ps_annotate_destroy(struct ps_annotate *annotate);

// Takes resolved samples.
struct ps_sink ps_annotate_sink(struct ps_annotate *annotate);

// Call it once. Where an image cannot be used, it writes what it can without it, and then fails.
bool ps_annotate_write(struct ps_annotate *annotate, struct ps_output *output, struct ps_error *error);

#endif
