// A thread's stack stands still while it is in the kernel, so we can read it then. What we lack is the stack
// pointer, which parts the live frames from the leftovers below them. The late sample gives it away: the
// outermost return address that has changed since was live, and belongs to the call that the thread has left.
// From there we follow the calls inwards, for as long as each callee has left a return address just below.
//
//     at the tick:  main;load;read        in the sample:  main;parse
//
// The first step is sure. The later ones may go one call too far, into a callee that had already returned.
#include "rewind.h"

#include "../../contexts.h"
#include "../process/instructions.h"
#include "../process/proc.h"

#include "profstream/base/alloc.h"

enum {
    BELOW_BYTES = 16 << 10,
    ABOVE_BYTES = 48 << 10,
    FUNCTION_BYTES = 4096, // the furthest that we take a return address to be from its function's start
    FRAME_BYTES = 8192,
    MOST_STEPS = 16,
};

void ps_early_stack_read(struct ps_early_stack *early, const struct ps_process *process, uint64_t sp)
{
    const struct ps_mapping *mapping = sp ? ps_space_at(&process->space, sp) : NULL;
    early->bytes.length = 0;
    if (!mapping)
        return;
    early->start = (sp - PS_MIN(BELOW_BYTES, sp - mapping->start)) / sizeof sp * sizeof sp;
    const size_t size = (size_t)(PS_MIN(sp + ABOVE_BYTES, mapping->end) - early->start);
    early->bytes.length =
        ps_memory_read(process->space.memory, early->start, ps_buffer_reserve(&early->bytes, size), size);
}

// Returns the pointer that an instruction such as `call [rip+N]` reads,
// given its end and its last four bytes.
static uint64_t read_pointer(const struct ps_process *process, uint64_t end, const uint8_t *operand)
{
    const uint64_t number = ps_word_at(operand, 32);
    uint64_t pointer = 0;
    ps_memory_read(process->space.memory, process->bits == 64 ? end + (uint64_t)(int32_t)number : number,
                   &pointer, process->bits / 8);
    return pointer;
}

// Returns the function that was called from before a return address, past any import stub, or 0.
static uint64_t find_callee(const struct ps_process *process, uint64_t return_address)
{
    enum { CALL_BYTES = 6, LANDING_BYTES = 4 };
    uint8_t code[16] = {0};
    ps_memory_read(process->space.memory, return_address - CALL_BYTES, code, CALL_BYTES);
    if (memcmp(code, "\xff\x15", 2) == 0)
        return read_pointer(process, return_address, code + 2);
    const uint64_t callee = return_address + (uint64_t)(int32_t)ps_word_at(code + 2, 32);
    if (code[1] != 0xe8 || !ps_space_is_code(&process->space, callee))
        return 0;
    ps_memory_read(process->space.memory, callee, code, sizeof code);
    size_t at = memcmp(code, "\xf3\x0f\x1e", 3) == 0 ? LANDING_BYTES : 0; // endbr
    at += code[at] == 0xf2;                                               // bnd
    return memcmp(code + at, "\xff\x25", 2) == 0
               ? read_pointer(process, callee + at + CALL_BYTES, code + at + 2)
               : callee;
}

static uint64_t early_word(const struct ps_early_stack *early, const struct ps_process *process,
                           uint64_t slot)
{
    return ps_stack_word(ps_buffer_text(&early->bytes), slot - early->start, process->bits);
}

// Returns the slot of the outermost return address that has changed, or 0. Where code pushes its arguments,
// the next call need not use the same slot.
static uint64_t find_left_call(const struct ps_early_stack *early, const struct ps_process *process,
                               uint64_t sp, struct ps_text stack)
{
    const size_t width = process->bits / 8;
    uint64_t overwritten = 0;
    for (size_t at = stack.length / width * width; at > 0;) {
        at -= width;
        const uint64_t before = early_word(early, process, sp + at),
                       after = ps_stack_word(stack, at, process->bits);
        if (before == after || !ps_space_is_code(&process->space, before) ||
            !ps_follows_call(process->space.memory, before))
            continue;
        if (ps_space_is_code(&process->space, after))
            return sp + at;
        overwritten = overwritten ? overwritten : sp + at;
    }
    return process->bits == 32 ? overwritten : 0;
}

// Returns the slot below `slot` in which `callee` left a return address, or 0.
static uint64_t find_inner_call(const struct ps_early_stack *early, const struct ps_process *process,
                                uint64_t slot, uint64_t callee)
{
    const size_t width = process->bits / 8;
    for (uint64_t inner = slot - width; inner >= early->start && slot - inner < FRAME_BYTES; inner -= width) {
        const uint64_t word = early_word(early, process, inner);
        if (word > callee && word - callee < FUNCTION_BYTES && ps_follows_call(process->space.memory, word))
            return inner;
    }
    return 0;
}

// A callee that makes a system call before any other has no frames below its own.
static bool is_call_wrapper(const struct ps_process *process, uint64_t callee)
{
    char code[48];
    const struct ps_text text = {code, ps_memory_read(process->space.memory, callee, code, sizeof code)};
    return ps_text_find(text, "\x0f\x05\x48\x3d") != NULL; // syscall; cmp rax, N
}

void ps_rewind(const struct ps_early_stack *early, const struct ps_process *process,
               struct ps_position *position, struct ps_text *stack)
{
    uint64_t slot = find_left_call(early, process, position->sp, *stack);
    if (!slot)
        return;
    for (int step = 0; slot && step < MOST_STEPS; step++) {
        const uint64_t return_address = early_word(early, process, slot),
                       callee = find_callee(process, return_address);
        if (!ps_space_is_code(&process->space, callee)) {
            *position = (struct ps_position){return_address, slot + process->bits / 8, 0};
            break;
        }
        *position = (struct ps_position){callee, slot, 0};
        slot = is_call_wrapper(process, callee) ? 0 : find_inner_call(early, process, slot, callee);
    }
    const size_t offset = (size_t)(position->sp - early->start);
    *stack = (struct ps_text){early->bytes.bytes + offset, early->bytes.length - offset};
}
