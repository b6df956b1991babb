// The names that a JIT compiler gives its code in a perf map, which may grow while it is read.
#ifndef PROFSTREAM_SYMBOLS_PERF_MAP_H
#define PROFSTREAM_SYMBOLS_PERF_MAP_H

#include "profstream/base/error.h"

#include <stdint.h>

struct ps_jit_function {
    uint64_t start, end;
    uint64_t line;
    bool is_announced; // for the caller's use
    char name[];
};

struct ps_perf_map;

// Takes over `path`. The file need not exist yet. If `is_guess`, it is passed over when another user owns it.
struct ps_perf_map *ps_perf_map_create(char *path, bool is_guess);
void ps_perf_map_destroy(struct ps_perf_map *map);

// Says whether the file has more to read. This changes nothing that ps_perf_map_at sees.
bool ps_perf_map_has_grown(struct ps_perf_map *map, const struct ps_error *error);

// Reads the new lines. Those that are damaged are passed over with a warning.
void ps_perf_map_read(struct ps_perf_map *map, const struct ps_error *error);

// Returns the function that holds the address, until the next read, or NULL.
struct ps_jit_function *ps_perf_map_at(const struct ps_perf_map *map, uint64_t address);

#endif
