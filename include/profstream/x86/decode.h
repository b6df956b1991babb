// Decoding x86 and x86-64 instructions with Zydis, reduced to what following calls and jumps needs.
#ifndef PROFSTREAM_X86_DECODE_H
#define PROFSTREAM_X86_DECODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PS_X86_LONGEST = 15, PS_X86_REGISTERS = 16, PS_X86_STACK_POINTER = 4, PS_X86_FRAME_POINTER = 5 };
enum { PS_X86_NO_REGISTER = PS_X86_REGISTERS, PS_X86_LONG_JUMP = 5 };

enum ps_operation {
    PS_OP_OTHER,
    PS_OP_NOP,
    PS_OP_BREAKPOINT,
    PS_OP_HALT, // never goes on: hlt, ud2
    PS_OP_CALL,
    PS_OP_JUMP,
    PS_OP_BRANCH,     // a conditional jump
    PS_OP_RETURN,     // and removes as many bytes of arguments as the source's value says
    PS_OP_PUSH,       // of the source, where that is a register or an immediate
    PS_OP_POP,        // into the destination
    PS_OP_MOVE_STACK, // adds the immediate to the stack pointer by saving or restoring all registers or the
                      // flags
    PS_OP_ENTER,      // builds a frame with as many bytes of locals as the immediate says
    PS_OP_LEAVE,
    PS_OP_MOVE,         // destination = source, perhaps widened from 32 bits
    PS_OP_MOVE_BYTE,    // destination = the byte at source
    PS_OP_LOAD_ADDRESS, // destination = the address of source
    PS_OP_ADD,          // destination += source; a subtracted immediate comes negated
    PS_OP_SUBTRACT,     // destination -= source, which is no immediate
    PS_OP_ALIGN,        // destination &= the immediate
    PS_OP_OVERWRITE,    // destination = something that is not followed
    PS_OP_COMPARE,      // with the immediate
};

enum ps_operand_kind { PS_OPERAND_NONE, PS_OPERAND_IMMEDIATE, PS_OPERAND_REGISTER, PS_OPERAND_MEMORY };

// Registers go by their number in the encoding.
struct ps_operand {
    enum ps_operand_kind kind;
    uint8_t base, index, scale; // a register operand is in `base`
    uint64_t value;             // the immediate or the displacement; one relative to the IP is made absolute
};

struct ps_instruction {
    uint8_t length;
    uint8_t destination; // a register, or PS_X86_NO_REGISTER
    enum ps_operation operation;
    struct ps_operand source; // of a call or a jump, its target
    uint64_t constant;        // any immediate that is wide enough to be an address, else 0
};

struct ps_decoder;

// `bits` is 32 or 64.
struct ps_decoder *ps_decoder_create(uint32_t bits);
void ps_decoder_destroy(struct ps_decoder *decoder);

// Returns the calling thread's own decoder, which lasts as long as the thread. A decoder's cache is large,
// so a short job should use this one.
struct ps_decoder *ps_decoder_of_thread(uint32_t bits);

// Decodes the instruction in `bytes`, which lies at `va`. Returns false if it is invalid or passes `size`.
bool ps_decode(struct ps_decoder *decoder, const uint8_t *bytes, size_t size, uint64_t va,
               struct ps_instruction *instruction);

// Says whether the last of `size` bytes can end a call through a pointer. Instructions cannot be decoded
// backwards, so they may only look like one.
bool ps_x86_ends_in_indirect_call(const uint8_t *bytes, size_t size);

#endif
