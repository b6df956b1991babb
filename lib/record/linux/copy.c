// Finding the extent of a thread's stack, and copying it.
#include "copy.h"

#include "../contexts.h"

#include "profstream/base/alloc.h"

// A thread's stack that is newer than our mappings is seldom deep, and reading past its end is slow.
enum { NEW_STACK_BYTES = 32 << 10 };

static uint64_t native_stack_end(const struct ps_threads *threads, uint64_t sp)
{
    const struct ps_mapping *mapping = ps_space_above(threads->space, sp);
    if (!mapping)
        return sp;
    return sp <= threads->stack_start && threads->stack_start < mapping->end ? threads->stack_start
                                                                             : mapping->end;
}

// Adds the stack from `sp` up to `end` to the copy, and returns how many bytes that was.
static size_t read_stack(struct ps_thread_copy *copy, const struct ps_threads *threads, uint64_t sp,
                         uint64_t end)
{
    const bool is_new = copy->is_end_guessed && !copy->is_windows && end != threads->stack_start;
    const size_t size = (size_t)PS_MIN(end - sp, is_new ? NEW_STACK_BYTES : PS_MAX_STACK_BYTES);
    const size_t read =
        ps_memory_read(threads->space->memory, sp, ps_buffer_reserve(&copy->stack, size), size);
    copy->stack.length += read;
    copy->state.is_cut = end - sp > size;
    return read;
}

// Returns the stack pointer of the code that a signal interrupted, if its handler has a stack of its own.
static uint64_t interrupted_sp(const struct ps_thread_copy *copy, const struct ps_threads *threads)
{
    if (copy->is_windows || copy->is_end_guessed)
        return 0;
    const uint64_t sp =
        ps_interrupted_stack(ps_buffer_text(&copy->stack), copy->state.stack.sp, threads->bits);
    return sp && ps_space_at(threads->space, sp) ? sp : 0;
}

// Sets all but the stack's bytes, and returns the end of the stack.
static uint64_t locate(struct ps_thread_copy *copy, struct ps_threads *threads,
                       const struct ps_wine_thread *windows, struct ps_thread_position position)
{
    const uint64_t live_sp = position.sp;
    copy->is_windows = ps_wine_locate(&threads->wine, threads->space, windows, &position);
    const struct ps_mapping *mapping = ps_space_at(threads->space, position.sp);
    const struct ps_mapping *code = ps_space_at(threads->space, position.ip);
    copy->state = (struct ps_thread_state){
        .is_sampled = true,
        .serial = ++threads->copies,
        .ip = position.ip,
        .stack = {.sp = position.sp,
                  .fp = position.fp,
                  .keeps_anonymous_code = mapping && !mapping->is_executable},
    };
    copy->stack.length = 0;
    // The C library keeps a thread's own data just above its stack, which saves reading the mappings again
    // for each new thread.
    const bool is_below_own_data =
        !mapping && !threads->wine.bits && position.thread_pointer - position.sp <= NEW_STACK_BYTES;
    copy->is_end_guessed = !mapping && !is_below_own_data;
    copy->is_simple = mapping && position.sp == live_sp;
    threads->saw_unknown_address |= copy->is_end_guessed || !code || !code->is_executable;
    if (is_below_own_data)
        return position.thread_pointer;
    return copy->is_windows ? position.stack_end : native_stack_end(threads, position.sp);
}

void ps_thread_copy_read(struct ps_thread_copy *copy, struct ps_threads *threads,
                         const struct ps_wine_thread *windows, struct ps_thread_position position)
{
    const uint64_t end = locate(copy, threads, windows, position);
    read_stack(copy, threads, copy->state.stack.sp, end);
    const uint64_t sp = interrupted_sp(copy, threads);
    if (!sp)
        return;
    copy->is_simple = false;
    copy->state.stack.interrupted_sp = sp;
    copy->state.stack.interrupted_length = read_stack(copy, threads, sp, native_stack_end(threads, sp));
}

bool ps_thread_copy_adopt(struct ps_thread_copy *copy, struct ps_threads *threads,
                          const struct ps_wine_thread *windows, struct ps_thread_position position,
                          struct ps_text bytes)
{
    const uint64_t size = locate(copy, threads, windows, position) - position.sp;
    ps_buffer_add(&copy->stack, (struct ps_text){bytes.bytes, (size_t)PS_MIN(size, bytes.length)});
    copy->state.is_cut = size > bytes.length || interrupted_sp(copy, threads);
    return copy->is_simple && !copy->state.is_cut;
}

void ps_thread_copy_finish(struct ps_thread_copy *copy, const struct ps_threads *threads)
{
    // The copy of a stack that lay in no known mapping may have run past its end.
    if (copy->state.is_sampled && copy->is_end_guessed && !copy->is_windows) {
        const uint64_t sp = copy->state.stack.sp, size = native_stack_end(threads, sp) - sp;
        copy->state.is_cut = copy->state.is_cut && size > copy->stack.length;
        copy->stack.length = (size_t)PS_MIN(copy->stack.length, size);
    }
    copy->state.stack.bytes = ps_buffer_text(&copy->stack);
}
