// What the sources of evidence share. Places and targets are RVAs, and 0 is none.
#ifndef PROFSTREAM_DESCRIBE_DESCRIBER_H
#define PROFSTREAM_DESCRIBE_DESCRIBER_H

#include "profstream/describe/describe.h"
#include "profstream/x86/decode.h"

#define PS_OTHER_MODULE UINT32_MAX // the target of a pointer that the loader fills from another module

enum { PS_BLOCK_BYTES = 4096, PS_BLOCK_COUNT = 32, PS_PEEK_BYTES = 512 };

struct ps_reference {
    uint32_t place, target;
};

struct ps_references {
    struct ps_reference *by_place, *by_target;
    size_t count, capacity;
};

struct ps_describer {
    const struct ps_image *image;
    uint32_t word;                 // the size of a pointer
    struct ps_decoder *decoder;    // of the thread that asked last, or NULL until one does
    struct ps_references pointers; // in data
    struct ps_references mentions; // in code; the place is that of the operand's four bytes
    struct ps_references thunks;   // the jumps that an incremental link puts before every function
    bool is_indexed;               // otherwise those three are empty, although the image has some
    struct ps_block {
        uint64_t va;
        struct ps_buffer bytes;
    } blocks[PS_BLOCK_COUNT];
};

// A string of the program's, in printable ASCII.
struct ps_string {
    char text[PS_PEEK_BYTES];
    size_t length;
};

// index.c

// Fills the references by one scan of the image's bytes, unless the image is too large for that.
void ps_references_read(struct ps_describer *describer);
void ps_references_free(struct ps_references *references);

// Returns the first of the references to `target`, and sets how many there are.
const struct ps_reference *ps_references_to(const struct ps_references *references, uint32_t target,
                                            size_t *count);

// Says whether code or data holds this address, as it does that of a table's start.
bool ps_is_referred_to(const struct ps_describer *describer, uint32_t rva);

// Returns the target of the pointer at `place`, or 0.
uint32_t ps_pointer_at(const struct ps_describer *describer, uint32_t place);

// peek.c

// Returns at least PS_PEEK_BYTES at `rva`, if its section has them. They are valid until the next peek.
struct ps_cursor ps_peek(struct ps_describer *describer, uint32_t rva);
bool ps_peek_instruction(struct ps_describer *describer, uint32_t rva, struct ps_instruction *instruction);

// Reads a string of bytes or of UTF-16, as far as there is room. Returns false if there is none.
bool ps_peek_string(struct ps_describer *describer, uint32_t rva, struct ps_string *string);

// Returns the RVA of `va`, or 0 outside the image.
uint32_t ps_rva_of(const struct ps_describer *describer, uint64_t va);
bool ps_is_code(const struct ps_describer *describer, uint32_t rva);

// Returns the RVA of what the instruction takes the address of, or 0.
uint32_t ps_address_taken(const struct ps_describer *describer, const struct ps_instruction *instruction);

// The sources. Each adds its words to `text` only if it has evidence.

bool ps_is_in_virtual_table(struct ps_describer *describer, uint32_t place);
bool ps_describe_registered(struct ps_describer *describer, uint32_t start, struct ps_buffer *text);
bool ps_describe_method(struct ps_describer *describer, uint32_t start, struct ps_buffer *text);
enum ps_clue ps_describe_strings(struct ps_describer *describer, uint32_t start, uint32_t end,
                                 struct ps_buffer *text);
bool ps_describe_imports(struct ps_describer *describer, uint32_t start, uint32_t end,
                         struct ps_buffer *text);

#endif
