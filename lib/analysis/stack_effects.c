// Following the stack pointer and the frame pointer through one instruction.
#include "stack_effects.h"

#include "profstream/base/alloc.h"
#include "profstream/image/frame_rule.h"

enum { EAX = 0, CALLEE_SAVED_32 = 1 << 3 | 1 << 5 | 1 << 6 | 1 << 7, LOOKAHEAD = 12, MOST_ALIGNMENT = 4096 };

struct step {
    struct ps_callees *callees;
    const struct ps_instruction *instruction;
    uint64_t next_va;
    uint32_t here;
    int32_t word;
    struct ps_path_state *state;
};

static const struct ps_stack_effect unknown_effect = {0};

static bool is_sane(int64_t bytes)
{
    return bytes > -PS_MAX_FRAME_BYTES && bytes < PS_MAX_FRAME_BYTES;
}

static struct ps_stack_effect effect(enum ps_constraint_kind kind, uint32_t unknown, int64_t difference)
{
    return is_sane(difference) ? (struct ps_stack_effect){true, kind, {unknown, (int32_t)difference}}
                               : unknown_effect;
}

static struct ps_stack_effect grow(const struct step *step, int64_t bytes)
{
    return effect(PS_CONSTRAINT_INSTRUCTION, step->here, bytes);
}

static void add_arguments(struct ps_path_state *state, int64_t bytes)
{
    state->arguments = is_sane(state->arguments + bytes) ? (int32_t)(state->arguments + bytes) : 0;
}

// Notes that bytes left the stack, which were arguments as far as any were there.
static void remove_bytes(struct ps_path_state *state, int64_t bytes)
{
    const int64_t arguments = PS_MIN(bytes, PS_MAX(state->arguments, 0));
    state->pushed -= (uint32_t)PS_MIN(arguments, state->pushed);
    add_arguments(state, -arguments);
}

static void point_fp(const struct step *step, int32_t difference)
{
    step->state->fp_use = PS_FP_IS_IN_FRAME;
    step->state->fp = (struct ps_stack_place){step->here, difference};
}

static void save_fp(const struct step *step, struct ps_stack_place place)
{
    if (step->state->fp_use != PS_FP_IS_CALLERS || step->state->has_saved_fp)
        return;
    step->state->has_saved_fp = true;
    step->state->saved_fp = place;
}

static void restore_fp(struct ps_path_state *state)
{
    state->fp_use = state->has_saved_fp ? PS_FP_IS_CALLERS : PS_FP_IS_OTHER;
    state->has_saved_fp = false;
}

static struct ps_stack_effect sp_from_fp(struct ps_path_state *state, int64_t displacement)
{
    state->arguments = 0;
    if (state->fp_use != PS_FP_IS_IN_FRAME || !is_sane(displacement))
        return unknown_effect;
    return effect(PS_CONSTRAINT_INSTRUCTION, state->fp.unknown, state->fp.difference - displacement);
}

static struct ps_stack_effect leave(const struct step *step)
{
    const struct ps_stack_effect result = sp_from_fp(step->state, step->word);
    restore_fp(step->state);
    return result;
}

static struct ps_stack_effect push(const struct step *step)
{
    struct ps_path_state *state = step->state;
    const struct ps_operand *source = &step->instruction->source;
    const uint32_t bit = source->kind == PS_OPERAND_REGISTER ? 1U << source->base : 0;
    if (source->kind == PS_OPERAND_IMMEDIATE && state->pushed == 0)
        state->first_push = (uint32_t)source->value;
    if (bit == 1U << PS_X86_FRAME_POINTER)
        save_fp(step, (struct ps_stack_place){step->here, step->word});
    // The first push of such a register saves it, and whatever was pushed before was room for locals.
    if (bit & CALLEE_SAVED_32 & ~(uint32_t)state->saved_registers)
        state->arguments = 0;
    else
        add_arguments(state, step->word);
    state->saved_registers |= (uint16_t)bit;
    state->pushed += (uint32_t)step->word;
    return grow(step, step->word);
}

static struct ps_stack_effect pop(const struct step *step)
{
    if (step->instruction->destination == PS_X86_FRAME_POINTER)
        restore_fp(step->state);
    remove_bytes(step->state, step->word);
    return step->instruction->destination == PS_X86_STACK_POINTER ? unknown_effect : grow(step, -step->word);
}

static struct ps_stack_effect reserve(const struct step *step, int64_t bytes)
{
    struct ps_path_state *state = step->state;
    if (!is_sane(bytes))
        return unknown_effect;
    if (bytes < 0)
        remove_bytes(state, -bytes);
    else if (state->has_reserved || state->has_called)
        add_arguments(state, bytes);
    else
        state->arguments = 0;
    state->has_reserved = true;
    return grow(step, bytes);
}

static struct ps_stack_effect reserve_eax(const struct step *step)
{
    const uint32_t bytes = step->state->eax;
    step->state->has_called = step->state->has_reserved = false;
    return bytes ? reserve(step, bytes) : effect(PS_CONSTRAINT_ALLOCA, step->here, 0);
}

// Guesses what an unknown callee removes: the arguments, less those that the caller goes on to remove itself.
// A caller that stores its arguments in a fixed frame instead puts back at once what the callee removed.
static int32_t guess_removal(const struct step *step)
{
    const int32_t arguments = PS_MAX(step->state->arguments, 0);
    int64_t pushed_since = 0, removed = 0;
    struct ps_instruction next;
    uint64_t va = step->next_va;
    for (int i = 0; i < LOOKAHEAD && ps_code_read(&step->callees->reader, va, &next);
         i++, va += next.length) {
        const int64_t value = (int64_t)next.source.value;
        const bool adds = next.destination == PS_X86_STACK_POINTER && next.operation == PS_OP_ADD;
        if (adds && value < 0)
            return arguments == 0 && pushed_since == 0 && value > -UINT16_MAX ? (int32_t)-value : arguments;
        if (adds && value <= arguments + pushed_since)
            removed += value;
        else if (next.operation == PS_OP_POP && next.destination < 3)
            removed += step->word;
        else if (next.operation == PS_OP_PUSH)
            pushed_since += step->word;
        else if (adds || (next.operation >= PS_OP_HALT && next.operation <= PS_OP_LEAVE))
            break;
    }
    return (int32_t)PS_MAX(arguments - removed, 0);
}

static struct ps_stack_effect call_ordinary(const struct step *step, struct ps_callee callee)
{
    const struct ps_image *image = step->callees->analysis->image;
    enum ps_constraint_kind kind = PS_CONSTRAINT_INSTRUCTION;
    int32_t removed = (int32_t)callee.bytes;
    if (callee.kind == PS_CALLEE_UNKNOWN && image->bits == 32 && image->format == PS_IMAGE_PE) {
        kind = PS_CONSTRAINT_REMOVAL;
        removed = guess_removal(step);
    } else if (callee.kind == PS_CALLEE_UNKNOWN) {
        kind = PS_CONSTRAINT_AFTER_CALL;
    }
    step->state->pushed -=
        PS_MIN((uint32_t)PS_MIN(removed, PS_MAX(step->state->arguments, 0)), step->state->pushed);
    add_arguments(step->state, -removed);
    step->state->has_called = true;
    return effect(kind, step->here, -removed);
}

// Whatever the helper's own arguments, it leaves the caller's frame pointer just below the return address.
static struct ps_stack_effect call_prologue(const struct step *step, struct ps_callee callee)
{
    struct ps_path_state *state = step->state;
    const struct ps_stack_place place = {PS_HEIGHT_ZERO, step->word};
    save_fp(step, place);
    state->fp_use = PS_FP_IS_IN_FRAME;
    state->fp = place;
    state->arguments = 0;
    state->has_reserved = callee.reserves;
    state->saved_registers = callee.reserves ? CALLEE_SAVED_32 : 0;
    return grow(step, (int64_t)callee.bytes + (callee.reserves ? state->first_push : 0));
}

static struct ps_stack_effect call(const struct step *step)
{
    const struct ps_operand *target = &step->instruction->source;
    struct ps_callee callee = {0};
    // A call to the next instruction only fetches its address.
    if (target->kind == PS_OPERAND_IMMEDIATE && target->value == step->next_va)
        return grow(step, step->word);
    if (target->kind == PS_OPERAND_IMMEDIATE)
        callee = ps_callee_at(step->callees, target->value);
    else if (target->kind == PS_OPERAND_MEMORY && target->base == PS_X86_NO_REGISTER)
        callee = ps_callee_behind(step->callees, target->value);
    switch (callee.kind) {
    case PS_CALLEE_PROLOGUE:
        return call_prologue(step, callee);
    case PS_CALLEE_EPILOGUE:
        return leave(step);
    case PS_CALLEE_PROBE:
        return reserve_eax(step);
    case PS_CALLEE_ALLOCA:
        return effect(PS_CONSTRAINT_ALLOCA, step->here, 0);
    default:
        return call_ordinary(step, callee);
    }
}

// Says whether the instruction copies a register, perhaps with a displacement added.
static bool copies(const struct ps_instruction *instruction, uint8_t number)
{
    const struct ps_operand *source = &instruction->source;
    const bool is_move = instruction->operation == PS_OP_MOVE && source->kind == PS_OPERAND_REGISTER;
    return (is_move || instruction->operation == PS_OP_LOAD_ADDRESS) && source->base == number &&
           source->index == PS_X86_NO_REGISTER;
}

static struct ps_stack_effect write_sp(const struct step *step)
{
    const struct ps_instruction *instruction = step->instruction;
    const struct ps_operand *source = &instruction->source;
    const bool adds = instruction->operation == PS_OP_ADD && source->kind == PS_OPERAND_IMMEDIATE;
    if (adds || copies(instruction, PS_X86_STACK_POINTER))
        return reserve(step, (int64_t)-source->value);
    if (copies(instruction, PS_X86_FRAME_POINTER))
        return sp_from_fp(step->state, (int64_t)source->value);
    if (instruction->operation == PS_OP_ALIGN && -source->value <= MOST_ALIGNMENT)
        return effect(PS_CONSTRAINT_ALIGN, step->here, PS_MAX((int64_t)-source->value - step->word, 0));
    if (instruction->operation == PS_OP_SUBTRACT && source->kind == PS_OPERAND_REGISTER &&
        source->base == EAX)
        return reserve_eax(step);
    if (instruction->operation == PS_OP_SUBTRACT)
        return effect(PS_CONSTRAINT_ALLOCA, step->here, 0);
    return unknown_effect;
}

static void write_fp(const struct step *step)
{
    const int64_t displacement = (int64_t)step->instruction->source.value;
    if (copies(step->instruction, PS_X86_STACK_POINTER) && is_sane(displacement))
        point_fp(step, (int32_t)-displacement);
    else if (step->instruction->operation == PS_OP_ADD &&
             step->instruction->source.kind == PS_OPERAND_IMMEDIATE &&
             step->state->fp_use == PS_FP_IS_IN_FRAME && is_sane(displacement) &&
             is_sane(step->state->fp.difference - displacement))
        step->state->fp.difference -= (int32_t)displacement;
    else
        step->state->fp_use = PS_FP_IS_OTHER;
}

static struct ps_stack_effect apply(const struct step *step)
{
    const struct ps_instruction *instruction = step->instruction;
    switch (instruction->operation) {
    case PS_OP_PUSH:
        return push(step);
    case PS_OP_POP:
        return pop(step);
    case PS_OP_MOVE_STACK:
        return grow(step, (int64_t)-instruction->source.value);
    case PS_OP_ENTER:
        save_fp(step, (struct ps_stack_place){step->here, step->word});
        point_fp(step, step->word);
        return reserve(step, step->word + (uint16_t)instruction->source.value);
    case PS_OP_LEAVE:
        return leave(step);
    case PS_OP_CALL:
        return call(step);
    default:
        if (instruction->destination == PS_X86_FRAME_POINTER)
            write_fp(step);
        return instruction->destination == PS_X86_STACK_POINTER ? write_sp(step) : grow(step, 0);
    }
}

// The size for a probe is loaded into eax just before it, with only pushes and moves in between. MinGW's
// probe keeps it there, for a subtraction that follows.
static void follow_eax(const struct ps_instruction *instruction, struct ps_path_state *state,
                       bool follows_call)
{
    const enum ps_operation operation = instruction->operation;
    const bool is_harmless = operation == PS_OP_PUSH || operation == PS_OP_MOVE ||
                             operation == PS_OP_LOAD_ADDRESS || (operation == PS_OP_CALL && !follows_call);
    if (instruction->destination == EAX && operation == PS_OP_MOVE &&
        instruction->source.kind == PS_OPERAND_IMMEDIATE)
        state->eax = (uint32_t)instruction->source.value;
    else if (instruction->destination == EAX || !is_harmless)
        state->eax = 0;
}

struct ps_stack_effect ps_stack_effect_of(struct ps_callees *callees,
                                          const struct ps_instruction *instruction, uint64_t va,
                                          uint32_t here, struct ps_path_state *state)
{
    const struct step step = {
        callees, instruction, va + instruction->length, here, (int32_t)callees->analysis->image->bits / 8,
        state};
    const bool follows_call = state->has_called;
    const struct ps_stack_effect result = apply(&step);
    follow_eax(instruction, state, follows_call);
    return result;
}
