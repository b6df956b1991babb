// Spelling x86 and x86-64 instructions with Zydis.
#ifndef PROFSTREAM_X86_DISASSEMBLE_H
#define PROFSTREAM_X86_DISASSEMBLE_H

#include "profstream/base/buffer.h"

enum ps_syntax { PS_SYNTAX_INTEL, PS_SYNTAX_ATT };

struct ps_disassembler;

// `bits` is 32 or 64.
struct ps_disassembler *ps_disassembler_create(uint32_t bits, enum ps_syntax syntax);
void ps_disassembler_destroy(struct ps_disassembler *disassembler);

// Adds the text of the instruction in `bytes`, which lies at `va`. Adds nothing and returns false if it is
// invalid or passes `size`.
bool ps_disassemble(const struct ps_disassembler *disassembler, const uint8_t *bytes, size_t size,
                    uint64_t va, struct ps_buffer *text);

// Adds the directive that would assemble to `bytes`.
void ps_disassemble_data(const struct ps_disassembler *disassembler, const uint8_t *bytes, size_t size,
                         struct ps_buffer *text);

#endif
