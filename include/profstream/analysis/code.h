// The map of an image's code, or of a part of it, from one decoding pass: every transfer of control, and what
// points where. Function discovery and the call graph both read it. Addresses here are RVAs: offsets from the
// image's base.
#ifndef PROFSTREAM_ANALYSIS_CODE_H
#define PROFSTREAM_ANALYSIS_CODE_H

#include "profstream/image/image.h"

enum { PS_FUNCTION_ALIGNMENT = 16 }; // that compilers give most

enum ps_mark_kind {
    PS_MARK_CALL,          // to `target`
    PS_MARK_CALL_SLOT,     // through the pointer at `target`
    PS_MARK_CALL_INDIRECT, // through any other pointer; if `target` is not 0, entry `target - 1` of some
                           // table
    PS_MARK_BRANCH,        // to `target`, or on

    // Control does not go on past the rest.
    PS_MARK_JUMP,
    PS_MARK_JUMP_SLOT,
    PS_MARK_JUMP_INDIRECT,
    PS_MARK_SWITCH, // through the table whose index is `target`
    PS_MARK_RETURN,
    PS_MARK_HALT,
    PS_MARK_DATA, // no code, up to `target`

    PS_MARK_PADDING, // up to `target`; control passes through it, unless it traps
};

enum ps_mark_flag {
    // Of the instructions since the mark before: how they first and last touch the stack.
    PS_MARK_PUSHES_FIRST = 1,
    PS_MARK_POPS_FIRST = 2,
    PS_MARK_RESTORES_LAST = 4, // a saved register, as an epilogue does

    PS_MARK_TRAPS = 8,       // padding of breakpoints or zeros
    PS_MARK_IS_REACHED = 16, // control is known to get there, so it is no misread data
};

struct ps_mark {
    uint32_t rva, target;
    uint8_t length, kind, flags;
};

struct ps_switch {
    uint32_t table;
    uint32_t first_case, case_count; // in the code's `cases`
    uint8_t width;                   // of an entry
    bool is_bounded;                 // a comparison guards the index, as compilers do for a switch statement
};

// What is known of one byte of code.
enum ps_trait {
    PS_TRAIT_START = 1, // a function is known to start here
    PS_TRAIT_INSTRUCTION = 2,
    PS_TRAIT_CALLED = 4,
    PS_TRAIT_JUMPED = 8,
    PS_TRAIT_BRANCHED = 16, // by a conditional jump
    PS_TRAIT_POINTED = 32,  // its address is taken: in data, in an immediate, or by an export
    PS_TRAIT_CASE = 64,     // a table that is jumped through lists it
    PS_TRAIT_DATA = 128,
};

struct ps_code_section {
    uint32_t rva, size;
    uint8_t *traits;     // of each byte, and then eight zeros
    bool is_surely_code; // otherwise it is decoded only where something leads
};

// The addresses from `start` up to `end`, at the image's preferred base.
struct ps_code_span {
    uint64_t start, end;
};

#define PS_WHOLE_IMAGE ((struct ps_code_span){0, UINT64_MAX})

struct ps_code {
    const struct ps_image *image;
    bool is_whole; // otherwise the traits tell nothing of what leads here from the rest of the image
    struct ps_code_section *sections;
    size_t section_count;
    struct ps_code_section *largest_section; // where most look-ups end, or NULL
    uint64_t file_bytes; // of the image's sections in the span. Unlike a size, this is no mere claim

    struct ps_mark *marks; // by address
    size_t mark_count, mark_capacity;
    uint32_t *first_marks; // for each run of 2^`run_bits` addresses, and then for the end
    uint32_t run_count, run_bits;
    struct ps_switch *switches;
    size_t switch_count, switch_capacity;
    uint32_t *cases;
    size_t case_count, case_capacity;
    uint32_t *mentions; // aligned addresses in the image that instructions hold as constants, in no order
    size_t mention_count, mention_capacity;
};

// Makes an empty map of the code in `span`. `image` must outlive it.
struct ps_code *ps_code_create(const struct ps_image *image, struct ps_code_span span);
void ps_code_destroy(struct ps_code *code);

// Tells the map, before the scan, that a function starts at `va`.
void ps_code_add_start(struct ps_code *code, uint64_t va);

// Decodes all the code.
bool ps_code_scan(struct ps_code *code, struct ps_error *error);

// Returns the section that holds `rva`, or NULL.
struct ps_code_section *ps_code_section_at(const struct ps_code *code, uint64_t rva);

// Returns a byte for each of the eight at `traits`, the first lowest,
// which holds those of `wanted` that it has.
static inline uint64_t ps_eight_traits(const uint8_t *traits, uint8_t wanted)
{
    return ps_cursor_u64(&(struct ps_cursor){.bytes = traits, .size = 8}) &
           wanted * UINT64_C(0x0101010101010101);
}

// Outside the code, there are no traits, and none is added.
uint8_t ps_code_traits(const struct ps_code *code, uint64_t rva);
void ps_code_add_traits(struct ps_code *code, uint64_t rva, uint8_t traits);

// Makes the marks ready for look-ups, once they are final.
void ps_code_index_marks(struct ps_code *code);

// Returns the index of the first mark at or after `rva`.
size_t ps_code_first_mark(const struct ps_code *code, uint64_t rva);

static inline bool ps_mark_is_call(const struct ps_mark *mark)
{
    return mark->kind <= PS_MARK_CALL_INDIRECT;
}

static inline bool ps_mark_is_gap(const struct ps_mark *mark)
{
    return mark->kind >= PS_MARK_DATA;
}

static inline bool ps_mark_stops(const struct ps_mark *mark)
{
    return mark->kind == PS_MARK_PADDING ? mark->flags & PS_MARK_TRAPS : mark->kind >= PS_MARK_JUMP;
}

static inline uint32_t ps_mark_end(const struct ps_mark *mark)
{
    return ps_mark_is_gap(mark) ? mark->target : mark->rva + mark->length;
}

// Returns the places in the code that a jump, a branch or a switch leads to, and sets how many there are.
const uint32_t *ps_code_targets(const struct ps_code *code, const struct ps_mark *mark, size_t *count);

#endif
