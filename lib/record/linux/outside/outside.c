// Deciding, at each tick, which threads are worth a look, and writing the notes.
#include "outside.h"

#include "blocked.h"
#include "probes.h"

#include "profstream/base/alloc.h"

enum {
    REPEAT_TICKS = 64,   // between the notes of one long wait
    STATS_PER_TICK = 3,  // on average at most, since each takes about 10 microseconds
    TURN_US = 500,       // a thread that gets a processor more often than this is in a run of requests
    LEAST_FAULTS = 64,   // that are worth a note
    QUEUED_US = 3000,    // that are worth a look for a rival
    KERNEL_US = 10000,   // in one stretch of running, that are worth a look for a file
    RIVAL_US = 40000,    // for so long a rival is taken to stay
    TRANSFER_US = 20000, // and a transfer to go on
};

// What we keep of a thread.
struct watch {
    uint64_t wait_ticks, note_hash; // of its present wait
    uint64_t serial;                // of its copy
    uint64_t turns, turns_us;       // as last read, and when
    uint64_t queued_us;             // as last read

    // Of its present stretch of running.
    uint64_t busy_ticks, kernel_us;

    int stat_file; // 0 until it is opened
    struct ps_thread_stat stat;
    uint64_t stat_us;
};

// A probe, the job that runs it, and the ticks that its result is about.
struct probe_run {
    struct ps_job job;
    struct ps_probe probe;
    uint32_t stream_tid; // or 0 if no thread is being probed
    uint64_t first_tick; // that has no note yet
    uint64_t until_us;   // 0 until the job is done
};

struct ps_outside {
    struct ps_map *watches; // by Unix id
    struct ps_peers *peers;
    struct probe_run rival, transfer;
    size_t busy_count; // at the last tick
    struct ps_buffer scratch;

    // Of the present tick.
    const struct ps_threads *threads;
    struct ps_recording *recording;
    uint64_t tick;
};

static void set_up(struct probe_run *run, pid_t pid, void (*work)(void *), enum ps_note_kind kind)
{
    run->job.run = work;
    run->job.context = &run->probe;
    run->probe.pid = pid;
    run->probe.note.kind = kind;
}

struct ps_outside *ps_outside_create(pid_t pid)
{
    struct ps_outside *outside = ps_alloc(1, sizeof *outside);
    outside->watches = ps_map_create(sizeof(struct watch));
    outside->peers = ps_peers_create(pid);
    set_up(&outside->rival, pid, ps_probe_rival, PS_NOTE_RIVAL);
    set_up(&outside->transfer, pid, ps_probe_transfer, PS_NOTE_IO);
    return outside;
}

static void forget_watches(struct ps_outside *outside)
{
    for (uint32_t id = 0; id < ps_map_count(outside->watches); id++) {
        const struct watch *watch = ps_map_value(outside->watches, id);
        if (watch->stat_file)
            ps_proc_close(watch->stat_file);
    }
    ps_map_clear(outside->watches);
}

static void close_probe(struct probe_run *run)
{
    run->probe.is_wanted = false;
    ps_job_close(&run->job);
    ps_buffer_free(&run->probe.note.line);
}

void ps_outside_destroy(struct ps_outside *outside)
{
    close_probe(&outside->rival);
    close_probe(&outside->transfer);
    ps_peers_destroy(outside->peers);
    forget_watches(outside);
    ps_map_destroy(outside->watches);
    ps_buffer_free(&outside->scratch);
    free(outside);
}

static void send(const struct ps_outside *outside, const struct ps_live_thread *thread,
                 const struct ps_note_draft *note)
{
    ps_recording_thread_note(outside->recording, ps_threads_stream_tid(outside->threads, (pid_t)thread->tid),
                             outside->tick, note);
}

// Probes

static void start_probe(const struct ps_outside *outside, struct probe_run *run,
                        const struct ps_live_thread *thread, uint64_t first_tick)
{
    if (run->stream_tid || !ps_job_is_ready(&run->job))
        return;
    run->stream_tid = ps_threads_stream_tid(outside->threads, (pid_t)thread->tid);
    if (run->probe.tid != (pid_t)thread->tid || run->first_tick < first_tick)
        run->first_tick = first_tick;
    run->until_us = 0;
    run->probe.tid = (pid_t)thread->tid;
    run->probe.is_wanted = true;
    run->probe.note.line.length = 0;
    ps_job_start(&run->job);
}

// The ticks stay open while the job runs, so that its note can still go before their samples.
static void follow_up(const struct ps_outside *outside, struct probe_run *run, uint64_t lasting_us)
{
    if (!run->stream_tid)
        return;
    const struct ps_live_thread *thread = ps_threads_find(outside->threads, run->probe.tid);
    const bool is_blocked = !thread || thread->phase == PS_THREAD_ASLEEP;
    if (run->job.is_busy) {
        run->probe.is_wanted = run->probe.is_wanted && !is_blocked;
        ps_recording_keep_open(outside->recording, run->first_tick);
        return;
    }
    if (!run->until_us)
        run->until_us = outside->threads->tick_us + lasting_us;
    for (; run->first_tick + is_blocked <= outside->tick; run->first_tick++)
        if (run->probe.note.line.length > 0)
            ps_recording_thread_note(outside->recording, run->stream_tid, run->first_tick, &run->probe.note);
    if (is_blocked || outside->threads->tick_us >= run->until_us)
        run->stream_tid = 0;
}

// Threads

static bool read_stat(const struct ps_outside *outside, const struct ps_live_thread *thread,
                      struct watch *watch, struct ps_thread_stat *stat)
{
    if (!watch->stat_file)
        watch->stat_file = ps_threads_open_file(outside->threads, thread, "stat");
    return ps_thread_stat_read(watch->stat_file, stat);
}

// A thread that is blocked in no call is in a page fault, unless it has been stopped.
static bool describe_wait(struct ps_outside *outside, const struct ps_live_thread *thread,
                          struct watch *watch, struct ps_note_draft *note)
{
    if (thread->call.number >= 0)
        return ps_blocked_describe(outside->threads->process, thread, watch->wait_ticks > 1, outside->peers,
                                   &outside->scratch, note);
    struct ps_thread_stat stat;
    ps_note_add_text(note, "call", ps_text_of("fault"));
    return read_stat(outside, thread, watch, &stat) && ps_ascii_lower(stat.state) != 't';
}

// A long wait is looked at ever less often, and noted again only if more is known, or now and then.
static void note_wait(struct ps_outside *outside, const struct ps_live_thread *thread, struct watch *watch)
{
    if (thread->now.state.serial != watch->serial)
        watch->wait_ticks = watch->note_hash = 0;
    watch->serial = thread->now.state.serial;
    const uint64_t age = watch->wait_ticks++;
    if (age % REPEAT_TICKS != 0 && (age > REPEAT_TICKS || (age > 4 && (age & (age - 1)) != 0)))
        return;
    struct ps_note_draft note = {.kind = PS_NOTE_IO};
    if (describe_wait(outside, thread, watch, &note)) {
        ps_note_add_number(&note, "ticks", REPEAT_TICKS);
        const uint64_t hash = ps_hash(ps_buffer_text(&note.line));
        if (hash != watch->note_hash || age % REPEAT_TICKS == 0)
            send(outside, thread, &note);
        watch->note_hash = hash;
    }
    ps_buffer_free(&note.line);
}

static void note_kernel(const struct ps_outside *outside, const struct ps_live_thread *thread,
                        struct watch *watch, bool has_base)
{
    const struct ps_thread_stat before = watch->stat;
    const uint64_t us = outside->threads->tick_us - watch->stat_us;
    watch->stat_us = outside->threads->tick_us;
    if (!read_stat(outside, thread, watch, &watch->stat) || !has_base)
        return;
    const uint64_t minor = watch->stat.minor_faults - before.minor_faults;
    const uint64_t major = watch->stat.major_faults - before.major_faults;
    const uint64_t kernel_us = watch->stat.kernel_us - before.kernel_us;
    if (minor < LEAST_FAULTS && major == 0 && kernel_us == 0)
        return;
    watch->kernel_us += kernel_us;
    struct ps_note_draft note = {.kind = PS_NOTE_KERNEL};
    ps_note_add_number(&note, "us", us);
    ps_note_add_number(&note, "kernel_us", kernel_us);
    ps_note_add_number(&note, "minor_faults", minor);
    ps_note_add_number(&note, "major_faults", major);
    send(outside, thread, &note);
    ps_buffer_free(&note.line);
}

// In a run of quick requests, a thread is seldom caught blocked. It gives its processor up all the time, and
// its peer is busy.
static void note_requests(const struct ps_outside *outside, const struct ps_live_thread *thread,
                          struct watch *watch)
{
    struct ps_schedule schedule = thread->schedule;
    if (outside->threads->activity)
        ps_schedule_read(thread->schedstat, &schedule);
    const bool is_frequent =
        schedule.turns > watch->turns + (outside->threads->tick_us - watch->turns_us) / TURN_US + 4;
    watch->turns = schedule.turns;
    watch->turns_us = outside->threads->tick_us;
    const struct ps_peer *peer = is_frequent ? ps_peers_working(outside->peers) : NULL;
    if (!peer)
        return;
    struct ps_note_draft note = {.kind = PS_NOTE_IO};
    ps_note_add_text(&note, "peer", ps_text_of(peer->name.text));
    ps_note_add_number(&note, "inferred", 1);
    send(outside, thread, &note);
    ps_buffer_free(&note.line);
}

static bool was_queued(const struct ps_threads *threads, const struct ps_live_thread *thread,
                       const struct watch *watch)
{
    if (thread->last_switch.kind == PS_ACTIVITY_PREEMPTED)
        return threads->tick_us > thread->last_switch.time_ns / 1000 + QUEUED_US;
    return thread->phase == PS_THREAD_WOKEN || thread->schedule.queued_us > watch->queued_us + QUEUED_US ||
           (thread->ran_us != threads->tick_us && thread->last_switch.kind != PS_ACTIVITY_SCHEDULED);
}

// Only a thread that is busy at two ticks in a row costs a stutter's worth of time.
static void watch_busy(struct ps_outside *outside, const struct ps_live_thread *thread, struct watch *watch)
{
    const uint64_t age = watch->busy_ticks++, stride = outside->busy_count / (STATS_PER_TICK + 1) + 1;
    if (age == 0) {
        watch->kernel_us = watch->stat_us = 0;
    }
    if ((outside->tick + thread->tid) % stride == 0) {
        note_kernel(outside, thread, watch, watch->stat_us != 0);
        note_requests(outside, thread, watch);
    }
    if (age > 0 && thread->phase != PS_THREAD_ASLEEP && was_queued(outside->threads, thread, watch))
        start_probe(outside, &outside->rival, thread, outside->tick - 1);
    if (watch->kernel_us >= KERNEL_US) {
        start_probe(outside, &outside->transfer, thread, outside->tick - 1);
        watch->kernel_us = 0;
    }
    // A probe may begin at the next tick.
    ps_recording_keep_open(outside->recording, outside->tick);
}

void ps_outside_note(struct ps_outside *outside, const struct ps_threads *threads,
                     struct ps_recording *recording)
{
    outside->threads = threads;
    outside->recording = recording;
    outside->tick = ps_recording_tick_number(recording);
    if (ps_map_count(outside->watches) > 2 * threads->count + 64)
        forget_watches(outside);
    ps_peers_tick(outside->peers);
    size_t busy_count = 0;
    for (const struct ps_live_thread *thread = threads->items; thread < threads->items + threads->count;
         thread++) {
        if (thread->phase == PS_THREAD_NEW || thread->phase == PS_THREAD_GONE ||
            !ps_threads_stream_tid(threads, (pid_t)thread->tid))
            continue;
        struct watch *watch = ps_map_at(outside->watches, PS_KEY(thread->tid));
        const bool is_waiting = thread->phase == PS_THREAD_ASLEEP;
        if (is_waiting)
            note_wait(outside, thread, watch);
        // Page faults that block do not end a stretch of running.
        if (is_waiting && (thread->call.number >= 0 || thread->ran_us != threads->tick_us)) {
            watch->busy_ticks = 0;
        } else {
            watch_busy(outside, thread, watch);
            busy_count++;
        }
        watch->queued_us = thread->schedule.queued_us;
    }
    outside->busy_count = busy_count;
    follow_up(outside, &outside->rival, RIVAL_US);
    follow_up(outside, &outside->transfer, TRANSFER_US);
    ps_peers_tick(outside->peers);
}
