// Following what the registers hold.
#include "values.h"

#include <string.h>

void ps_values_forget(struct ps_values *values)
{
    memset(values->registers, 0, sizeof values->registers);
}

static uint64_t base_of(const struct ps_values *values, const struct ps_operand *operand)
{
    const struct ps_value *base = &values->registers[operand->base];
    if (values->got)
        return operand->base != PS_X86_STACK_POINTER ? values->got : 0;
    return base->kind == PS_VALUE_CONSTANT ? base->address : 0;
}

uint64_t ps_values_address(const struct ps_values *values, const struct ps_operand *operand)
{
    if (operand->base == PS_X86_NO_REGISTER)
        return operand->value;
    const uint64_t base = base_of(values, operand);
    return !base ? 0 : values->bits == 32 ? (uint32_t)(base + operand->value) : base + operand->value;
}

// Arguments and locals are no fields. Where any register may hold the GOT,
// a field cannot be told from its slots.
static bool is_field(const struct ps_values *values, const struct ps_operand *operand)
{
    const uint64_t furthest = values->got ? 0 : 4096;
    return operand->kind == PS_OPERAND_MEMORY && operand->index == PS_X86_NO_REGISTER &&
           operand->value <= furthest && operand->base != PS_X86_NO_REGISTER &&
           operand->base != PS_X86_STACK_POINTER;
}

struct ps_value ps_values_read(const struct ps_values *values, const struct ps_operand *operand)
{
    if (operand->kind == PS_OPERAND_REGISTER)
        return values->registers[operand->base];
    if (operand->kind == PS_OPERAND_IMMEDIATE)
        return (struct ps_value){PS_VALUE_CONSTANT, operand->value, 0};
    if (is_field(values, operand))
        return (struct ps_value){PS_VALUE_FIELD, operand->value, 0};
    const uint64_t address = operand->kind == PS_OPERAND_MEMORY ? ps_values_address(values, operand) : 0;
    const bool has_base = operand->base != PS_X86_NO_REGISTER;
    if (address && operand->index == PS_X86_NO_REGISTER)
        return (struct ps_value){!has_base || values->got ? PS_VALUE_SLOT : PS_VALUE_UNKNOWN, address, 0};
    if (address && has_base && operand->scale == 4)
        return (struct ps_value){PS_VALUE_OFFSET, address, base_of(values, operand)};
    return (struct ps_value){
        address && operand->scale == values->bits / 8 ? PS_VALUE_POINTER : PS_VALUE_UNKNOWN, address, 0};
}

static struct ps_value add(struct ps_value a, struct ps_value b)
{
    struct ps_value sum = a.kind == PS_VALUE_OFFSET ? a : b;
    sum.kind = sum.kind == PS_VALUE_OFFSET ? PS_VALUE_SUM : PS_VALUE_UNKNOWN;
    return sum;
}

void ps_values_step(struct ps_values *values, const struct ps_instruction *instruction)
{
    // The last register is a spare, which takes the writes that go to none.
    struct ps_value *destination = &values->registers[instruction->destination];
    const struct ps_operand *source = &instruction->source;
    switch (instruction->operation) {
    case PS_OP_MOVE:
        *destination = ps_values_read(values, source);
        break;
    case PS_OP_MOVE_BYTE:
        *destination = (struct ps_value){0};
        break;
    case PS_OP_LOAD_ADDRESS: {
        const bool is_fixed = source->base == PS_X86_NO_REGISTER && source->index == PS_X86_NO_REGISTER;
        *destination = (struct ps_value){is_fixed ? PS_VALUE_CONSTANT : PS_VALUE_UNKNOWN, source->value, 0};
        break;
    }
    case PS_OP_ADD:
        *destination = add(*destination, ps_values_read(values, source));
        break;
    case PS_OP_CALL:
        // Every calling convention gives up eax, ecx and edx.
        memset(values->registers, 0, 3 * sizeof *values->registers);
        break;
    default:
        break;
    }
}
