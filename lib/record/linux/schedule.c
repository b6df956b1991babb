// Reading the scheduler's accounts.
#include "schedule.h"

#include "proc.h"

enum {
    // On a busy machine the recorder wakes on a processor that it takes from somebody. A thread that lost its
    // own so shortly before the tick would still be running but for us.
    DISPLACED_US = 100,
    STOPPING_US = 200, // the most that a thread runs on its way to stop, unless it is in a long system call
};

struct ps_schedule ps_schedule_read(int schedstat, struct ps_buffer *scratch)
{
    struct ps_text line = ps_proc_reread(schedstat, scratch);
    line.length -= ps_text_ends(line, "\n");
    uint64_t ran_ns = 0, queued_ns = 0, turns = 0;
    ps_text_decimal(ps_text_word(&line), &ran_ns);
    ps_text_decimal(ps_text_word(&line), &queued_ns);
    ps_text_decimal(ps_text_word(&line), &turns);
    return (struct ps_schedule){ran_ns / 1000, queued_ns / 1000, turns};
}

struct ps_time_range ps_schedule_queued_since(uint64_t since_us)
{
    return (struct ps_time_range){since_us + DISPLACED_US, UINT64_MAX};
}

struct ps_time_range ps_schedule_queued_between(struct ps_schedule before, struct ps_schedule after,
                                                uint64_t stopped_us)
{
    // A thread that needed no new turn to stop had a processor all along.
    if (after.turns <= before.turns)
        return (struct ps_time_range){0};
    const uint64_t ran_us = after.ran_us - before.ran_us, started_us = stopped_us - ran_us;
    struct ps_time_range queued = ps_schedule_queued_since(started_us - (after.queued_us - before.queued_us));
    if (ran_us > STOPPING_US)
        queued.end_us = started_us;
    return queued;
}

struct ps_time_range ps_schedule_queued_until(struct ps_schedule before, struct ps_schedule after,
                                              uint64_t ready_us)
{
    struct ps_time_range queued = ps_schedule_queued_since(ready_us - (after.queued_us - before.queued_us));
    queued.end_us = ready_us;
    return queued;
}
