// The stretches of code that were read a second time, and the merging of their marks with the sweep's.
#ifndef PROFSTREAM_ANALYSIS_PATCHES_H
#define PROFSTREAM_ANALYSIS_PATCHES_H

#include "profstream/analysis/code.h"

struct ps_patches {
    struct ps_code *code;
    size_t first_mark; // those from here on are of the second reading, in any order
    uint8_t **bits;    // for each section, one for each of its bytes
};

struct ps_patches ps_patches_start(struct ps_code *code);

// Notes that the bytes from `start` up to `end`, all in one section, were read again as one piece.
void ps_patches_add(struct ps_patches *patches, uint32_t start, uint32_t end);

// Says whether the byte at `rva`, which is in the code, was read again.
bool ps_patches_hold(const struct ps_patches *patches, uint32_t rva);

// If the sweep read an instruction across `rva`, takes the byte before `rva` as patched and returns true.
bool ps_patches_cut_instruction(struct ps_patches *patches, uint32_t rva);

// Drops what the sweep made of those bytes, puts the marks in order, and frees the patches.
void ps_patches_finish(struct ps_patches *patches);

#endif
