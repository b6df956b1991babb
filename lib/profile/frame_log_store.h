// What the frame log spools, for the code that writes it and the code that reads it back.
#ifndef PROFSTREAM_PROFILE_FRAME_LOG_STORE_H
#define PROFSTREAM_PROFILE_FRAME_LOG_STORE_H

#include "profstream/profile/frame_log.h"
#include "profstream/profile/stack_spool.h"
#include "profstream/profile/stack_table.h"

// The kinds of record, besides PS_SPOOLED_STACK. Those below PS_ACTIVITIES are a struct ps_stored_sample with
// that activity.
enum {
    PS_STORED_IN_SYSTEM = PS_ACTIVITIES, // a sample in the system's code, in a stream that flags no waits
    PS_STORED_TICK,                      // a tick has ended
};

struct ps_stored_sample {
    uint32_t stack;
    uint32_t detail; // for a wait, the lock's owner or 0; for PS_STORED_IN_SYSTEM, an id in `addresses`
};

// How often threads were seen at one address in the system's code, and how often twice in a row.
struct ps_address_count {
    uint64_t seen, repeated;
};

struct ps_frame_log_store {
    struct ps_spool records;
    struct ps_map *addresses; // to a struct ps_address_count
    const struct ps_thread_info **threads;
    size_t thread_count, thread_capacity;

    // While reading.
    struct ps_tick_tracker *ticks;
    struct ps_stack_table *stacks;
    struct ps_buffer endings; // by stack id: how the stack ends, in one byte
    struct ps_buffer kept;
    struct ps_stack_writer stack_writer;
    uint64_t *last_ip; // by thread
    size_t ip_count, ip_capacity;
    struct ps_map *owners; // from a waiting thread's id, at `owners_tick`
    uint64_t owners_tick;
    bool has_wait_flags;
};

// Fills `ordinary` and `slow`.
bool ps_frame_log_count(struct ps_frame_log *log, struct ps_error *error);

#endif
