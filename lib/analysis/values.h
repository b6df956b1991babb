// What the registers hold, followed in address order:
// just enough to see through `call esi` and switch tables.
#ifndef PROFSTREAM_ANALYSIS_VALUES_H
#define PROFSTREAM_ANALYSIS_VALUES_H

#include "profstream/x86/decode.h"

enum ps_value_kind {
    PS_VALUE_UNKNOWN,
    PS_VALUE_CONSTANT, // `address` itself
    PS_VALUE_SLOT,     // the pointer stored at `address`
    PS_VALUE_FIELD,    // the pointer stored `address` bytes into some structure
    PS_VALUE_POINTER,  // an element of the table of pointers at `address`
    PS_VALUE_OFFSET,   // an element of the table of 32-bit offsets at `address`, not yet added to `origin`
    PS_VALUE_SUM,      // the same, added
};

struct ps_value {
    enum ps_value_kind kind;
    uint64_t address, origin;
};

struct ps_values {
    uint32_t bits;
    uint64_t got; // what position-independent 32-bit code keeps in a register of its choice, or 0
    struct ps_value registers[PS_X86_REGISTERS + 1];
};

void ps_values_forget(struct ps_values *values);

// Applies the instruction's effect.
void ps_values_step(struct ps_values *values, const struct ps_instruction *instruction);

// Returns what reading the operand gives.
struct ps_value ps_values_read(const struct ps_values *values, const struct ps_operand *operand);

// Returns the fixed part of a memory operand's address, leaving out any index, or 0 if it is unknown.
uint64_t ps_values_address(const struct ps_values *values, const struct ps_operand *operand);

#endif
