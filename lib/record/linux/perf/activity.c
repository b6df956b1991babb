// Perf events that count nothing, and are opened for their records of context switches, threads and mappings.
//
// A new thread inherits its creator's events, so nothing that it does is missed. The kernel allows that only
// for events that are bound to a processor, so there is one for each thread and processor, and all those of a
// processor write to one ring.
#include "activity.h"

#include "../process/proc.h"
#include "ring.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { RING_PAGES = 16, LONGEST_RECORD_BYTES = 4200 };

struct ps_activity {
    pid_t pid;
    struct processor {
        struct ps_ring ring; // not mapped if the processor is offline
        int owner;           // the event that the ring was mapped from
    } * processors;
    int processor_count;
    int *events;
    size_t event_count, event_capacity;
};

static int open_event(pid_t tid, int processor)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .context_switch = 1,
        .task = 1,
        .mmap = 1,
        .inherit = 1,
        .inherit_thread = 1,
        .exclude_kernel = 1,
    };
    const int event = ps_perf_open_unheeded(&attributes, tid, processor);
    if (event >= 0 || errno != EINVAL)
        return event;
    // Before Linux 5.13, child processes inherit the events too.
    attributes.inherit_thread = 0;
    return ps_perf_open_unheeded(&attributes, tid, processor);
}

static bool follow(struct ps_activity *activity, pid_t tid)
{
    for (int i = 0; i < activity->processor_count; i++) {
        const int event = open_event(tid, i);
        if (event < 0 && errno == ENODEV)
            continue;
        if (event < 0)
            return errno == ESRCH;
        activity->events =
            ps_grow(activity->events, &activity->event_capacity, activity->event_count + 1, sizeof event);
        activity->events[activity->event_count++] = event;
        struct processor *processor = &activity->processors[i];
        if (!processor->ring.control)
            processor->owner = event;
        if (processor->ring.control ? ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, processor->owner) != 0
                                    : !ps_ring_map(&processor->ring, event, RING_PAGES))
            return false;
    }
    return true;
}

// A thread that we have not reached yet may start another meanwhile, so the list is read again.
static bool follow_all(struct ps_activity *activity, DIR *tasks)
{
    enum { PASSES = 3 };
    pid_t *followed = NULL;
    size_t count = 0, capacity = 0;
    bool ok = true;
    for (int pass = 0; pass < PASSES; pass++, rewinddir(tasks)) {
        for (pid_t tid; ok && (tid = ps_proc_next_id(tasks));) {
            size_t at = 0;
            while (at < count && followed[at] != tid)
                at++;
            if (at < count)
                continue;
            followed = ps_grow(followed, &capacity, count + 1, sizeof tid);
            followed[count++] = tid;
            ok = follow(activity, tid);
        }
    }
    free(followed);
    return ok && activity->event_count > 0;
}

struct ps_activity *ps_activity_open(pid_t pid)
{
    DIR *tasks = ps_proc_open_tasks(pid);
    if (!tasks)
        return NULL;
    struct ps_activity *activity = ps_alloc(1, sizeof *activity);
    activity->pid = pid;
    activity->processor_count = (int)sysconf(_SC_NPROCESSORS_CONF);
    activity->processors = ps_alloc((size_t)activity->processor_count, sizeof *activity->processors);
    const bool ok = follow_all(activity, tasks);
    closedir(tasks);
    if (ok)
        return activity;
    ps_activity_close(activity);
    return NULL;
}

void ps_activity_close(struct ps_activity *activity)
{
    if (!activity)
        return;
    for (int i = 0; i < activity->processor_count; i++)
        ps_ring_unmap(&activity->processors[i].ring);
    for (size_t i = 0; i < activity->event_count; i++)
        close(activity->events[i]);
    free(activity->processors);
    free(activity->events);
    free(activity);
}

static struct ps_code_range read_mapping(const struct ps_ring *ring, uint64_t at)
{
    struct {
        struct perf_event_header header;
        uint64_t ids, start, size, offset;
        char name[8];
    } record;
    ps_ring_copy(ring, at, &record, sizeof record);
    const bool has_file = record.name[0] == '/' && memcmp(record.name, "//anon", sizeof "//anon") != 0;
    return (struct ps_code_range){record.start, record.start + record.size, .is_anonymous = !has_file};
}

static enum ps_activity_kind kind_of(struct perf_event_header header)
{
    switch (header.type) {
    case PERF_RECORD_SWITCH:
        if (!(header.misc & PERF_RECORD_MISC_SWITCH_OUT))
            return PS_ACTIVITY_SCHEDULED;
        return header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? PS_ACTIVITY_PREEMPTED
                                                                 : PS_ACTIVITY_BLOCKED;
    case PERF_RECORD_MMAP:
        return PS_ACTIVITY_CODE;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        return PS_ACTIVITY_START_OR_EXIT;
    default:
        return PS_ACTIVITY_UNKNOWN;
    }
}

void ps_activity_read(struct ps_activity *activity, enum ps_activity_reading reading,
                      void (*take)(void *context, const struct ps_activity_record *record), void *context)
{
    for (int i = 0; i < activity->processor_count; i++) {
        const struct ps_ring *ring = &activity->processors[i].ring;
        if (!ring->control)
            continue;
        const uint64_t tail = ps_ring_tail(ring), head = ps_ring_head(ring);
        struct perf_event_header header;
        for (uint64_t at = tail; at < head; at += PS_MAX(header.size, sizeof header)) {
            struct {
                pid_t pid, tid;
                uint64_t time_ns;
            } id;
            ps_ring_copy(ring, at, &header, sizeof header);
            ps_ring_copy(ring, at + header.size - sizeof id, &id, sizeof id);
            struct ps_activity_record record = {
                .kind = kind_of(header), .tid = id.tid, .time_ns = id.time_ns};
            if (record.kind == PS_ACTIVITY_CODE)
                record.code = read_mapping(ring, at);
            if (record.kind == PS_ACTIVITY_START_OR_EXIT || (id.pid == activity->pid && record.kind))
                take(context, &record);
        }
        // The kernel owns up to a record that found no room only with the next, which may never come.
        if (ps_ring_head(ring) - tail > ring->data_bytes - LONGEST_RECORD_BYTES)
            take(context, &(struct ps_activity_record){.kind = PS_ACTIVITY_UNKNOWN});
        if (reading == PS_ACTIVITY_CONSUME)
            ps_ring_release(ring, head);
    }
}
