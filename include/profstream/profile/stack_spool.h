// Stacks in a spool of samples, for the views that must read their input twice.
//
// A sample is spooled as the id that a bounded stack table gave it, and the stack itself once, before its
// first sample. When the table starts again from id 0, so does the reader, which bounds its memory too.
#ifndef PROFSTREAM_PROFILE_STACK_SPOOL_H
#define PROFSTREAM_PROFILE_STACK_SPOOL_H

#include "profstream/base/spool.h"

// The kind of record that holds a stack. The kinds below it are the caller's.
enum { PS_SPOOLED_STACK = 15 };

// Zeroed, it is ready.
struct ps_stack_writer {
    struct ps_buffer record;
    bool *is_pending; // by label: it is in the present stack, and not yet in its record
    size_t label_count, label_capacity;
};

// Spools a stack whose `id` is 0 or follows the last. Its `labels` come outermost first.
void ps_stack_writer_add(struct ps_stack_writer *writer, struct ps_spool *spool, uint32_t id, uint32_t thread,
                         const uint32_t *labels, size_t depth);
void ps_stack_writer_free(struct ps_stack_writer *writer);

// A stack that was read back has each function once, at its innermost occurrence.
struct ps_spooled_stack {
    uint32_t thread, count;
    const uint32_t *labels; // outermost first
    const uint32_t *depths; // of each in the stack as it was written, from 1
};

// Zeroed, it is ready.
struct ps_stack_reader {
    struct ps_buffer records;
    size_t *starts; // in `records`, by id
    size_t count, capacity;
};

// Says whether `record` is a stack that will make the reader forget all before it.
bool ps_stack_reader_restarts_at(const struct ps_spooled *record);

// Takes any record, and keeps it if it is a stack.
void ps_stack_reader_take(struct ps_stack_reader *reader, const struct ps_spooled *record);

// `id` is below the reader's `count`. The result is valid until the next record is taken.
struct ps_spooled_stack ps_stack_reader_stack(const struct ps_stack_reader *reader, size_t id);
void ps_stack_reader_free(struct ps_stack_reader *reader);

#endif
