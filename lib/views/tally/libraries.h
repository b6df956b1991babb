// Finding the library in which a thread does its work, when the stream does not resolve it.
#ifndef PROFSTREAM_VIEWS_TALLY_LIBRARIES_H
#define PROFSTREAM_VIEWS_TALLY_LIBRARIES_H

#include "profstream/base/map.h"
#include "profstream/stream/sink.h"

struct ps_libraries {
    struct ps_map *paths;   // by encoded name, of the modules that are not the system's
    struct ps_map *samples; // by group and the id in `paths`
};

struct ps_libraries ps_libraries_start(void);
void ps_libraries_free(struct ps_libraries *libraries);
void ps_libraries_note(struct ps_libraries *libraries, const struct ps_note *note);

// Takes a running sample that is outside the program.
void ps_libraries_count(struct ps_libraries *libraries, uint32_t group, const struct ps_sample *sample);

// Returns the path of the library that holds most of the group's `running` samples, or NULL.
const char *ps_libraries_busiest(const struct ps_libraries *libraries, uint32_t group, uint64_t running);

#endif
