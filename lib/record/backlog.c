// A queue of the ticks that may still gain samples.
#include "backlog.h"

#include "profstream/base/alloc.h"

static void free_tick(struct ps_open_tick *tick)
{
    if (!tick)
        return;
    ps_buffer_free(&tick->notes);
    ps_buffer_free(&tick->samples);
    free(tick);
}

void ps_backlog_free(struct ps_backlog *backlog)
{
    while (backlog->oldest)
        ps_backlog_pop(backlog);
    free_tick(backlog->spare);
}

void ps_backlog_push(struct ps_backlog *backlog, struct ps_open_tick *tick)
{
    struct ps_open_tick *held = backlog->spare ? backlog->spare : ps_alloc(1, sizeof *held);
    backlog->spare = NULL;
    const struct ps_buffer notes = held->notes, samples = held->samples;
    *held = *tick;
    held->next = NULL;
    tick->notes = notes;
    tick->samples = samples;
    tick->notes.length = tick->samples.length = 0;
    if (backlog->oldest)
        backlog->newest->next = held;
    else
        backlog->oldest = held;
    backlog->newest = held;
}

void ps_backlog_pop(struct ps_backlog *backlog)
{
    free_tick(backlog->spare);
    backlog->spare = backlog->oldest;
    backlog->oldest = backlog->oldest->next;
}
