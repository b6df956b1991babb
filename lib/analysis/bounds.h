// Deciding where one function ends and the next begins, between two starts that are certain.
#ifndef PROFSTREAM_ANALYSIS_BOUNDS_H
#define PROFSTREAM_ANALYSIS_BOUNDS_H

#include "profstream/analysis/code.h"
#include "profstream/base/map.h"

// Addresses are RVAs.
struct ps_region {
    uint32_t start, end;
    uint32_t listed_end; // of the function at `start`, if its size is known; else 0
    bool has_start;      // false at the head of a section, where no function need start
};

// A place where control does not simply run in from the instruction before.
struct ps_seam {
    uint32_t rva;
    uint32_t last_end; // of the code before it, without padding and data
    uint8_t traits;
    uint8_t flags;           // of the first mark after it
    bool follows_call;       // which may or may not return
    bool follows_final_call; // which is known not to return, and something else leads here
    bool follows_trap, follows_stub;
    bool is_stub;          // it holds only a jump through a pointer
    bool is_far;           // a jump from outside the region leads here
    bool follows_epilogue; // and it is a tail call
    bool is_crossed;       // the code on its two sides belongs together
    bool is_start;
    int32_t crossings; // how many more jumps cross this seam than the one before
};

struct ps_bounds {
    const struct ps_code *code;
    uint32_t alignment;        // that most of the image's functions have
    struct ps_mark *far_jumps; // those that leave their region, by target
    size_t far_count;
    struct ps_map *never_returning; // for no_return.h

    // The result for the last region.
    struct ps_seam *seams;
    size_t seam_count, seam_capacity;
    uint32_t last_end;
};

// Prepares for `regions`, which are sorted and cover the code.
struct ps_bounds ps_bounds_start(const struct ps_code *code, const struct ps_region *regions, size_t count);
void ps_bounds_free(struct ps_bounds *bounds);

// Finds the region's seams, and sets `is_start` on those at which a function starts.
void ps_bounds_find(struct ps_bounds *bounds, const struct ps_region *region);

#endif
