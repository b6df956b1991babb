// Finding the extent of a thread's stack, and copying it.
#include "copy.h"

#include "../../contexts.h"
#include "../../system.h"
#include "proc.h"

#include "profstream/base/alloc.h"

enum {
    NEW_STACK_BYTES = 32 << 10, // a stack that is newer than our mappings is seldom deeper
    GROWTH_BYTES = 32 << 10,    // for which we allow in a deep stack, from one sample to the next
    CALL_GROWTH_BYTES = 1 << 10,
};

// Where the bytes come from. With no `outer`, the thread is at rest and all are read now.
struct source {
    struct ps_process *process;
    struct ps_memory sample;
    struct ps_outer_stack *outer;
};

// Adds what a copy that begins at `start` has of the memory from `address` on, and returns its size.
static size_t add_from(struct ps_buffer *stack, uint64_t start, struct ps_text bytes, uint64_t address,
                       size_t size)
{
    if (address - start >= bytes.length)
        return 0;
    size = PS_MIN(size, bytes.length - (address - start));
    ps_buffer_add(stack, (struct ps_text){bytes.bytes + (address - start), size});
    return size;
}

static size_t add_memory(struct ps_buffer *stack, int memory, uint64_t address, size_t size)
{
    size = size ? ps_memory_read(memory, address, ps_buffer_reserve(stack, size), size) : 0;
    stack->length += size;
    return size;
}

// Adds the stack from `sp` up to `end` to the copy, and returns how many bytes that was.
static size_t add_stack(struct ps_thread_copy *copy, const struct source *source, uint64_t sp, uint64_t end)
{
    const size_t size = (size_t)PS_MIN(end - sp, PS_MAX_STACK_BYTES);
    copy->state.is_cut = end - sp > size;
    size_t done = add_from(&copy->stack, source->sample.start, source->sample.copy, sp, size);
    struct ps_outer_stack *outer = source->outer;
    if (outer && (done == size || copy->is_end_guessed))
        return done;
    if (outer) {
        outer->wanted_start = sp + done;
        outer->wanted_end = end;
        copy->is_inexact |= sp + done < outer->steady_start;
        done += add_from(&copy->stack, outer->start, ps_buffer_text(&outer->bytes), sp + done, size - done);
    }
    const size_t rest = add_memory(&copy->stack, source->sample.file, sp + done, size - done);
    copy->is_inexact |= outer && rest > 0;
    return done + rest;
}

// Returns 0 if the stack is newer than our mappings. The main thread's may have grown since.
static uint64_t native_stack_end(struct ps_process *process, uint64_t sp)
{
    enum { MOST_GROWTH_BYTES = 8 << 20 };
    const struct ps_mapping mapping = ps_space_above(&process->space, sp);
    if (sp <= process->stack_start && process->stack_start < mapping.end)
        return sp + MOST_GROWTH_BYTES > mapping.start ? process->stack_start : 0;
    return mapping.start <= sp ? mapping.end : 0;
}

// The C library keeps a thread's control block just above its stack, and two of its first three words point
// to the block itself. That saves reading the mappings again for each new thread.
static void end_at_control_block(struct ps_thread_copy *copy, uint32_t bits)
{
    enum { ALIGNMENT = 64 };
    const uint64_t sp = copy->state.stack.sp;
    const struct ps_text bytes = ps_buffer_text(&copy->stack);
    for (size_t at = ALIGNMENT - sp % ALIGNMENT; at < bytes.length; at += ALIGNMENT) {
        if (ps_stack_word(bytes, at, bits) == sp + at &&
            ps_stack_word(bytes, at + bits / 4, bits) == sp + at) {
            copy->stack.length = at;
            copy->is_end_guessed = false;
            return;
        }
    }
}

static void add_native_stack(struct ps_thread_copy *copy, const struct source *source)
{
    struct ps_process *process = source->process;
    const uint64_t sp = copy->state.stack.sp, end = native_stack_end(process, sp);
    const uint32_t bits = ps_process_unix_bits(process);
    copy->is_end_guessed = !end;
    add_stack(copy, source, sp, end ? end : sp + NEW_STACK_BYTES);
    if (!end) {
        end_at_control_block(copy, bits);
        return;
    }
    // A signal's handler may have a stack of its own.
    const uint64_t outer_sp = ps_interrupted_stack(ps_buffer_text(&copy->stack), sp, process->bits);
    const uint64_t outer_end = outer_sp ? native_stack_end(process, outer_sp) : 0;
    if (!outer_end)
        return;
    copy->state.stack.interrupted_sp = outer_sp;
    copy->state.stack.interrupted_length = add_stack(copy, source, outer_sp, outer_end);
}

// Wine's record of a thread's last call is in the sample, but the Windows stack is not. The one that we read
// belongs with it only if the thread was in the same call then.
static bool is_in_same_call(const struct source *source, uint64_t teb, struct ps_position *position)
{
    const struct ps_wine *wine = &source->process->wine;
    const struct ps_outer_stack *outer = source->outer;
    const bool is_same = outer->call_hash == ps_wine_call_hash(wine, &source->sample, teb);
    // The new WoW64 keeps the 32-bit registers elsewhere, so we have none but those that we read.
    if (outer->last_call.sp && (is_same || wine->program_bits < wine->bits))
        *position = outer->last_call;
    return is_same && outer->last_call.sp;
}

static void make_copy(struct ps_thread_copy *copy, const struct source *source, uint64_t teb,
                      struct ps_position position)
{
    struct ps_process *process = source->process;
    uint64_t end = 0;
    const enum ps_wine_side side = ps_wine_locate(&process->wine, &source->sample, teb, &position, &end);
    const bool is_inexact =
        source->outer && side == PS_WINE_IN_CALL && !is_in_same_call(source, teb, &position);
    // A new stack is as executable as the main thread's.
    struct ps_mapping mapping = ps_space_above(&process->space, position.sp);
    if (!mapping.end || mapping.start > position.sp)
        mapping = ps_space_above(&process->space, process->stack_start);
    *copy = (struct ps_thread_copy){
        .state = {.is_sampled = true,
                  .ip = position.ip,
                  .stack = {.sp = position.sp,
                            .fp = position.fp,
                            .keeps_anonymous_code = !mapping.is_executable}},
        .stack = {.bytes = copy->stack.bytes, .capacity = copy->stack.capacity},
        .taken_us = ps_clock_us(),
        .is_windows = side != PS_WINE_NO_SIDE,
        .is_inexact = is_inexact,
    };
    if (copy->is_windows)
        add_stack(copy, source, position.sp, PS_MAX(end, position.sp));
    else
        add_native_stack(copy, source);
    if (source->outer && side == PS_WINE_IN_CALL)
        source->outer->wanted_end = 0;
}

void ps_thread_copy_read(struct ps_thread_copy *copy, struct ps_process *process, uint64_t teb,
                         struct ps_position position)
{
    make_copy(copy, &(struct source){process, {.file = process->space.memory}, NULL}, teb, position);
    for (size_t i = 0; i < PS_REUSED_BASES && (copy->headers[i].base = process->reused_bases[i]); i++)
        copy->headers[i].hash = ps_space_hash_header(&process->space, copy->headers[i].base);
}

void ps_thread_copy_adopt(struct ps_thread_copy *copy, struct ps_process *process, uint64_t teb,
                          struct ps_position position, struct ps_text bytes, struct ps_outer_stack *outer)
{
    outer->wanted_end = 0;
    make_copy(copy, &(struct source){process, {process->space.memory, position.sp, bytes}, outer}, teb,
              position);
}

// Reads the bytes a second time, and finds the outermost return address that has changed.
static uint64_t find_steady_start(struct ps_outer_stack *outer, const struct ps_process *process)
{
    const size_t length = outer->bytes.length, width = process->bits / 8;
    char *again = ps_buffer_reserve(&outer->bytes, length);
    if (ps_memory_read(process->space.memory, outer->start, again, length) != length)
        return UINT64_MAX;
    for (size_t at = memcmp(again, outer->bytes.bytes, length) ? length : 0; at >= width; at -= width) {
        const uint64_t before = ps_word_at(outer->bytes.bytes + at - width, process->bits),
                       after = ps_word_at(again + at - width, process->bits);
        if (before != after &&
            (ps_space_is_code(&process->space, before) || ps_space_is_code(&process->space, after)))
            return outer->start + at;
    }
    return 0;
}

void ps_outer_stack_read(struct ps_outer_stack *outer, struct ps_process *process, uint64_t teb)
{
    const struct ps_memory memory = {.file = process->space.memory};
    uint64_t known = outer->wanted_start, growth = GROWTH_BYTES, end = outer->wanted_end;
    outer->last_call = (struct ps_position){0};
    outer->bytes.length = 0;
    outer->call_hash = ps_wine_call_hash(&process->wine, &memory, teb);
    if (ps_wine_locate(&process->wine, &memory, teb, &outer->last_call, &end) == PS_WINE_IN_CALL &&
        (!outer->wanted_end || outer->last_call.sp < known)) {
        known = outer->last_call.sp;
        growth = outer->wanted_end ? growth : CALL_GROWTH_BYTES;
    } else if (!outer->wanted_end) {
        return;
    }
    const struct ps_mapping *mapping = ps_space_at(&process->space, known);
    outer->start = mapping ? known - PS_MIN(growth, known - mapping->start) : known;
    const size_t size = (size_t)PS_MIN(end - outer->start, PS_MAX_STACK_BYTES + 2 * growth);
    add_memory(&outer->bytes, memory.file, outer->start, size);
    outer->steady_start = find_steady_start(outer, process);
}

void ps_thread_copy_finish(struct ps_thread_copy *copy, struct ps_process *process)
{
    const uint64_t sp = copy->state.stack.sp, end = copy->is_end_guessed ? native_stack_end(process, sp) : 0;
    if (end) {
        copy->state.is_cut = end - sp > copy->stack.length;
        copy->stack.length = (size_t)PS_MIN(copy->stack.length, end - sp);
    }
    copy->is_inexact |= copy->is_end_guessed && !end;
    copy->state.stack.bytes = ps_buffer_text(&copy->stack);
}
