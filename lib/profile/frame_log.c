// Reading a stream into the frame log.
#include "frame_log_store.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/waits.h"

#include <math.h>

enum { MOST_ADDRESSES = 1 << 16 };
enum ending { ENDS_IN_PROGRAM, ENDS_IN_SYSTEM, ENDS_IN_BLOCKING_CALL };

// Says whether a function of the system sleeps, does input or output, or asks the kernel or wineserver for
// something. No other thread of the program ends such a wait.
static bool is_blocking_call(struct ps_text label)
{
    static const char calls[] =
        "Sleep SleepEx NtDelayExecution sleep usleep nanosleep nanosleep64 clock_nanosleep "
        "clock_nanosleep_time64 ReadFile WriteFile read pread pread64 readv fread fgets _IO_file_underflow "
        "write pwrite pwrite64 writev fwrite _IO_file_write open open64 openat fopen fopen64 fsync fdatasync "
        "msync recv recvfrom connect";
    static const char *const waits[] = {PS_WINDOWS_WAITS};
    struct ps_text name = ps_label_parse(label).name;
    ps_text_skip(&name, "__");
    for (struct ps_text rest = ps_text_of(calls); rest.length > 0;)
        if (ps_text_equal(ps_text_word(&rest), name))
            return true;
    for (size_t i = 0; i < PS_COUNT(waits); i++)
        if (ps_text_starts(name, waits[i]))
            return false;
    // A window message may be for another thread.
    return ps_text_starts(name, "Nt") && !ps_text_starts(name, "NtUser");
}

static enum ending ending_of(const struct ps_frame_log *log, const struct ps_stack *stack)
{
    struct ps_system_code *system = ps_overview_system(log->overview);
    enum ending ending = ENDS_IN_PROGRAM;
    for (size_t i = stack->depth; i-- > 0;) {
        const enum ps_code_kind kind = ps_code_kind_at(system, log->labels, stack->frames[i]);
        // A static program has its own copy of these calls, so the leaf is always looked at.
        if (kind == PS_CODE_OWN && i + 1 < stack->depth)
            break;
        if (is_blocking_call(ps_label_table_text(log->labels, stack->frames[i])))
            return ENDS_IN_BLOCKING_CALL;
        if (kind == PS_CODE_OWN)
            break;
        ending = ENDS_IN_SYSTEM;
    }
    return ending;
}

// Spools a new stack, trimmed.
static void store_stack(struct ps_frame_log *log, uint32_t id)
{
    struct ps_frame_log_store *store = log->store;
    const struct ps_stack stack = ps_stack_table_stack(store->stacks, id);
    store->endings.length = id;
    ps_buffer_add_byte(&store->endings, (char)ending_of(log, &stack));
    uint32_t *kept = (void *)ps_buffer_reserve(&store->kept, stack.depth * sizeof *kept);
    const size_t depth =
        ps_stack_trim(ps_overview_system(log->overview), log->labels, stack.frames, stack.depth, kept);
    for (size_t i = 0; i < depth; i++)
        kept[i] = stack.frames[kept[i]];
    ps_stack_writer_add(&store->stack_writer, &store->records, id, stack.thread, kept, depth);
}

// An M2SAMPLE capture flags no waits. But a thread that waits is seen at the same address tick after tick,
// and one that computes is not, so the addresses are counted. Returns the id, or PS_NO_ID past the limit.
static uint32_t count_address(struct ps_frame_log_store *store, uint64_t ip, bool is_repeat)
{
    const uint32_t id = ps_map_count(store->addresses) < MOST_ADDRESSES
                            ? ps_map_add(store->addresses, PS_KEY(ip), NULL)
                            : ps_map_find(store->addresses, PS_KEY(ip));
    if (id != PS_NO_ID) {
        struct ps_address_count *count = ps_map_value(store->addresses, id);
        count->seen++;
        count->repeated += is_repeat;
    }
    return id;
}

static uint32_t owner_of(const struct ps_frame_log_store *store, const struct ps_sample *sample)
{
    if (sample->tick != store->owners_tick)
        return 0;
    const uint32_t *owner = ps_map_get(store->owners, PS_KEY(sample->tid));
    return owner ? *owner : 0;
}

static void store_sample(struct ps_frame_log *log, const struct ps_sample *sample, uint32_t index,
                         bool is_subject)
{
    struct ps_frame_log_store *store = log->store;
    bool is_new;
    struct ps_stored_sample stored = {
        .stack = ps_stack_table_add(store->stacks, is_subject ? PS_SUBJECT_THREAD : index, sample, &is_new)};
    if (is_new)
        store_stack(log, stored.stack);
    const enum ending ending = (enum ending)store->endings.bytes[stored.stack];
    unsigned kind = PS_RUNNING;
    if (sample->flags & PS_FLAG_QUEUED) {
        kind = PS_QUEUED;
    } else if (sample->flags & PS_FLAG_WAITING) {
        kind = ending == ENDS_IN_BLOCKING_CALL ? PS_BLOCKED : PS_WAITING;
        stored.detail = owner_of(store, sample);
        store->has_wait_flags = true;
    } else if (ending != ENDS_IN_PROGRAM && !store->has_wait_flags) {
        stored.detail = count_address(store, sample->ip, sample->ip == store->last_ip[index]);
        if (stored.detail != PS_NO_ID)
            kind = PS_STORED_IN_SYSTEM;
    }
    store->last_ip[index] = sample->ip;
    ps_spool_add(&store->records, kind, PS_KEY(stored));
}

static void visit_sample(void *context, const struct ps_sample *sample, const struct ps_thread_info *thread,
                         bool is_subject)
{
    struct ps_frame_log *log = context;
    struct ps_frame_log_store *store = log->store;
    if (!log->options.subject.is_chosen && log->timing.call_tid)
        is_subject = sample->tid == log->timing.call_tid;
    ps_frame_times_sample(&log->timing, sample, is_subject, store->records.count);
    if (is_subject)
        log->subject = thread;
    const size_t needed = (size_t)thread->index + 1;
    store->threads = ps_extend(store->threads, &store->thread_count, &store->thread_capacity, needed,
                               sizeof(const struct ps_thread_info *));
    store->last_ip =
        ps_extend(store->last_ip, &store->ip_count, &store->ip_capacity, needed, sizeof sample->ip);
    store->threads[thread->index] = thread;
    if (is_subject || !ps_is_left_out(sample))
        store_sample(log, sample, thread->index, is_subject);
}

static void end_tick(void *context)
{
    struct ps_frame_log *log = context;
    ps_spool_add(&log->store->records, PS_STORED_TICK, (struct ps_text){0});
    ps_frame_times_end_tick(&log->timing);
}

static void end_capture(struct ps_frame_log *log)
{
    ps_tick_tracker_end(log->store->ticks);
    ps_frame_times_end_capture(&log->timing, log->store->records.count);
    ps_map_clear(log->store->owners);
    log->timing.call_tid = 0;
}

static void note_wait(struct ps_frame_log_store *store, const struct ps_note *note)
{
    uint64_t tick, tid, owner;
    if (!ps_note_number(note, "tick", &tick) || !ps_note_number(note, "tid", &tid) ||
        !ps_note_number(note, "owner", &owner))
        return;
    if (tick != store->owners_tick || ps_map_count(store->owners) > store->thread_count)
        ps_map_clear(store->owners);
    store->owners_tick = tick;
    const uint32_t waiter = (uint32_t)tid;
    *(uint32_t *)ps_map_at(store->owners, PS_KEY(waiter)) = (uint32_t)owner;
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_frame_log *log = context;
    if (note->kind == PS_NOTE_START)
        end_capture(log);
    if (note->kind == PS_NOTE_WAIT)
        note_wait(log->store, note);
    ps_frame_times_note(&log->timing, note);
    return ps_tick_tracker_note(log->store->ticks, note, error);
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    const struct ps_frame_log *log = context;
    if (!ps_label_table_check(log->labels, 0, error) ||
        !ps_tick_tracker_sample(log->store->ticks, sample, error))
        return false;
    // ps_frame_log_finish gives the cause.
    if (log->store->records.file.failure || log->timing.frames.file.failure)
        return ps_fail(error, "stopped reading here");
    return true;
}

static bool expect(void *context, const struct ps_sample *sample)
{
    const struct ps_frame_log *log = context;
    const bool is_subject = log->subject && log->subject->tid == sample->tid;
    const uint32_t thread = is_subject ? PS_SUBJECT_THREAD : ps_overview_index(log->overview, sample->tid);
    return ps_stack_table_expect(log->store->stacks, thread, sample);
}

struct ps_sink ps_frame_log_sink(struct ps_frame_log *log)
{
    return (struct ps_sink){log, take_note, take_sample, .ignores_words = true, .expect = expect};
}

struct ps_frame_log *ps_frame_log_create(const struct ps_frame_log_options *options)
{
    struct ps_frame_log *log = ps_alloc(1, sizeof *log);
    log->options = *options;
    log->overview = ps_overview_create();
    log->labels = ps_label_table_create();
    log->ordinary.keeps_paths = true;
    struct ps_frame_log_store *store = log->store = ps_alloc(1, sizeof *store);
    store->ticks = ps_tick_tracker_create(log->overview, options->subject,
                                          (struct ps_tick_visitor){log, visit_sample, end_tick});
    store->stacks = ps_stack_table_create((struct ps_stack_options){log->labels, .is_bounded = true});
    store->addresses = ps_map_create(sizeof(struct ps_address_count));
    store->owners = ps_map_create(sizeof(uint32_t));
    return log;
}

void ps_frame_log_destroy(struct ps_frame_log *log)
{
    if (!log)
        return;
    struct ps_frame_log_store *store = log->store;
    ps_spool_free(&store->records);
    ps_map_destroy(store->addresses);
    ps_map_destroy(store->owners);
    ps_tick_tracker_destroy(store->ticks);
    ps_stack_table_destroy(store->stacks);
    ps_buffer_free(&store->endings);
    ps_buffer_free(&store->kept);
    ps_stack_writer_free(&store->stack_writer);
    free(store->threads);
    free(store->last_ip);
    free(store);
    ps_stack_counts_free(&log->ordinary);
    ps_stack_counts_free(&log->slow);
    ps_frame_times_free(&log->timing);
    ps_label_table_destroy(log->labels);
    ps_overview_destroy(log->overview);
    free(log);
}

const struct ps_thread_info *ps_frame_log_thread(const struct ps_frame_log *log, uint32_t thread)
{
    return thread == PS_SUBJECT_THREAD ? log->subject : log->store->threads[thread];
}

// Times that come from ticks are multiples of the tick, and so is their median: at 99 Hz, frames of 16.7 ms
// have a median of 20.2 ms. Their mean is right, once the frames that are slow by any measure are left out.
static double usual_us(const struct ps_frame_times *timing)
{
    uint64_t median_us;
    ps_frame_times_percentiles(timing, &(const double){50}, &median_us, 1);
    if (ps_frame_times_are_exact(timing))
        return (double)median_us;
    return ps_frame_times_mean_us(timing, ps_frame_times_slow_us(timing, (double)median_us));
}

static void judge(struct ps_frame_log *log)
{
    struct ps_frame_times *timing = &log->timing;
    const double us = usual_us(timing);
    double threshold_us = timing->whole ? ps_frame_times_slow_us(timing, us) : INFINITY;
    if (log->options.has_threshold)
        threshold_us = round(1000 * log->options.threshold_ms);
    log->has_frames = timing->frameless_captures < timing->captures && isfinite(threshold_us);
    log->ordinary_us = us <= threshold_us ? us : ps_frame_times_mean_us(timing, threshold_us);
    ps_frame_times_judge(timing, threshold_us);
}

bool ps_frame_log_finish(struct ps_frame_log *log, struct ps_error *error)
{
    end_capture(log);
    ps_overview_finish(log->overview);
    judge(log);
    return ps_spool_check(&log->store->records, error) && ps_spool_check(&log->timing.frames, error) &&
           ps_tick_tracker_check(log->store->ticks, error) && ps_frame_log_count(log, error);
}
