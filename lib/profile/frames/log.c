// Reading a stream into the frame log.
#include "store.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/waits.h"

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

// Keeps each function only at its innermost place, so that recursion counts once. Returns the new depth.
static size_t drop_repeats(struct ps_frame_log *log, uint32_t *labels, size_t depth)
{
    struct ps_frame_store *store = log->store;
    store->last_stored = ps_extend(store->last_stored, &store->label_count, &store->label_capacity,
                                   ps_label_table_count(log->labels), sizeof *store->last_stored);
    store->stacks_stored++;
    size_t first = depth;
    for (size_t i = depth; i-- > 0;) {
        if (store->last_stored[labels[i]] == store->stacks_stored)
            continue;
        store->last_stored[labels[i]] = store->stacks_stored;
        labels[--first] = labels[i];
    }
    memmove(labels, labels + first, (depth - first) * sizeof *labels);
    return depth - first;
}

// Spools a new stack, trimmed.
static void store_stack(struct ps_frame_log *log, uint32_t id, bool is_outside)
{
    struct ps_frame_store *store = log->store;
    struct ps_system_code *system = ps_overview_system(log->overview);
    const struct ps_stack stack = ps_stack_table_stack(store->stacks, id);
    ps_buffer_add_byte(&store->endings, (char)ending_of(log, &stack));
    struct ps_stored_stack *head =
        (void *)ps_buffer_reserve(&store->stack, sizeof *head + stack.depth * sizeof(uint32_t));
    uint32_t *labels = (void *)(head + 1);
    size_t depth = ps_stack_trim(system, log->labels, stack.frames, stack.depth, labels);
    for (size_t i = 0; i < depth; i++)
        labels[i] = stack.frames[labels[i]];
    depth = drop_repeats(log, labels, depth);
    is_outside |= ps_code_kind_at(system, log->labels, labels[depth - 1]) >= PS_CODE_SYSTEM;
    *head = (struct ps_stored_stack){stack.thread, (uint32_t)depth, is_outside};
    ps_spool_add(&store->records, PS_STORED_STACK,
                 (struct ps_text){(const char *)head, sizeof *head + depth * sizeof *labels});
}

// An M2SAMPLE capture flags no waits. But a thread that waits is seen at the same address tick after tick,
// and one that computes is not, so the addresses are counted. Returns the id, or PS_NO_ID past the limit.
static uint32_t count_address(struct ps_frame_store *store, uint64_t ip, bool is_repeat)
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

// Most threads are where they were at the last tick, which spares them the table.
static uint32_t stack_id_of(struct ps_frame_log *log, const struct ps_sample *sample, uint32_t index)
{
    struct ps_logged_thread *thread = &log->store->threads[index];
    const uint64_t hash = ps_sample_stack_hash(sample);
    if (hash == thread->last_hash && hash != 0)
        return thread->last_stack;
    struct ps_sample hashed = *sample;
    hashed.stack_hash = thread->last_hash = hash;
    bool is_new;
    thread->last_stack = ps_stack_table_add(log->store->stacks, index, &hashed, &is_new);
    if (is_new)
        store_stack(log, thread->last_stack, (sample->flags & PS_FLAG_OUTSIDE) != 0);
    return thread->last_stack;
}

static void store_sample(struct ps_frame_log *log, const struct ps_sample *sample, uint32_t thread)
{
    struct ps_frame_store *store = log->store;
    const uint32_t id = stack_id_of(log, sample, thread);
    const enum ending ending = (enum ending)store->endings.bytes[id];
    struct ps_stored_sample stored = {.stack = id & PS_STORED_STACK_MASK,
                                      .activity = PS_RUNNING,
                                      .has_run = (sample->flags & PS_FLAG_RAN) != 0,
                                      .is_left_out = ps_is_left_out(sample)};
    struct ps_outside_facts facts;
    uint32_t owner_tid = 0;
    stored.has_facts = ps_outside_notes_match(log->outside, sample, &facts, &owner_tid);
    if (sample->flags & PS_FLAG_QUEUED) {
        stored.activity = PS_QUEUED;
    } else if (sample->flags & PS_FLAG_WAITING) {
        stored.activity = ending == ENDS_IN_BLOCKING_CALL ? PS_BLOCKED : PS_WAITING;
        stored.detail = owner_tid;
        store->has_wait_flags = true;
    } else if (ending != ENDS_IN_PROGRAM && !store->has_wait_flags) {
        stored.detail = count_address(store, sample->ip, sample->ip == store->threads[thread].last_ip);
        if (stored.detail != PS_NO_ID)
            stored.activity = PS_STORED_IN_SYSTEM;
    }
    store->threads[thread].last_ip = sample->ip;
    ps_buffer_add(&store->tick, PS_KEY(stored));
    if (stored.has_facts)
        ps_buffer_add(&store->tick, PS_KEY(facts));
}

static void keep_line(struct ps_frame_log *log, const struct ps_sample *sample)
{
    if (!log->timing.is_in_tick)
        ps_spool_add(&log->store->lines, PS_KEPT_TICK, (struct ps_text){0});
    if (!ps_is_left_out(sample))
        ps_spool_add(&log->store->lines, PS_KEPT_SAMPLE, sample->line);
}

// `is_subject` is true of the thread that an option or a note gave, or else of the main one.
static void visit_sample(void *context, const struct ps_sample *sample, const struct ps_thread_info *thread,
                         bool is_subject)
{
    struct ps_frame_log *log = context;
    struct ps_frame_store *store = log->store;
    if (log->options.keeps_lines)
        keep_line(log, sample);
    ps_frame_times_sample(&log->timing, sample, is_subject);
    if (log->boundary.query && is_subject)
        ps_boundary_update(&log->boundary, sample->stack, &log->timing.tick);
    else if (log->boundary.query)
        ps_query_peek(log->boundary.query, sample->stack);
    if (is_subject)
        store->capture.subject = thread->index;
    if (thread->index >= store->thread_count)
        store->threads = ps_extend(store->threads, &store->thread_count, &store->thread_capacity,
                                   (size_t)thread->index + 1, sizeof *store->threads);
    store->threads[thread->index].info = thread;
    store_sample(log, sample, thread->index);
}

static void start_tick(struct ps_frame_store *store)
{
    store->tick.length = 0;
    ps_buffer_add(&store->tick, PS_KEY((struct ps_stored_tick){0}));
}

static void end_tick(void *context)
{
    struct ps_frame_log *log = context;
    struct ps_frame_store *store = log->store;
    ps_frame_times_end_tick(&log->timing);
    const struct ps_stored_tick head = {log->timing.last.time_us, log->timing.axis_us};
    memcpy(store->tick.bytes, &head, sizeof head);
    ps_spool_add(&store->records, PS_STORED_TICK, ps_buffer_text(&store->tick));
    start_tick(store);
    if (store->selected.first == log->timing.last.index)
        store->selected.axis_us = head.axis_us;
    if (!ps_stack_table_is_full(store->stacks))
        return;
    ps_stack_table_flush(store->stacks);
    store->endings.length = 0;
    for (size_t i = 0; i < store->thread_count; i++)
        store->threads[i].last_hash = 0;
    ps_spool_add(&store->records, PS_STORED_RESTART, (struct ps_text){0});
}

void ps_frame_log_end_capture(struct ps_frame_log *log)
{
    struct ps_frame_store *store = log->store;
    ps_tick_tracker_end(store->ticks);
    ps_selection_end_frame(log);
    if (log->timing.is_open) {
        store->capture.end = log->timing.tick_count;
        store->capture.has_exited = log->timing.has_exited;
        store->capture.is_subject_given |=
            ps_tick_tracker_subject(store->ticks).is_chosen || log->boundary.query;
        store->captures = ps_grow(store->captures, &store->capture_capacity, store->capture_count + 1,
                                  sizeof *store->captures);
        store->captures[store->capture_count++] = store->capture;
        ps_spool_add(&store->lines, PS_KEPT_END_OF_CAPTURE, (struct ps_text){0});
    }
    store->capture = (struct ps_logged_capture){.subject = PS_NO_ID};
    ps_frame_times_end_capture(&log->timing);
    ps_boundary_end_capture(&log->boundary);
}

static void note_source(struct ps_frame_log *log, const struct ps_note *note)
{
    uint64_t tid = 0;
    ps_note_number(note, "tid", &tid);
    log->store->capture.presenter_tid = (uint32_t)tid;
    log->is_from_display = ps_text_is(ps_note_value(note, "source"), "display");
    free(log->call);
    log->call = ps_note_string(note, "call");
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_frame_log *log = context;
    uint64_t dropped = 0;
    if (note->kind == PS_NOTE_START)
        ps_frame_log_end_capture(log);
    if (note->kind == PS_NOTE_CAPTURE)
        log->store->capture.is_attached = ps_text_is(ps_note_value(note, "attached"), "1");
    ps_outside_notes_add(log->outside, note);
    if (note->kind == PS_NOTE_FRAMES && !log->boundary.query)
        note_source(log, note);
    if (note->kind == PS_NOTE_RECORDED && ps_note_number(note, "dropped", &dropped))
        log->has_dropped |= dropped > 0;
    ps_frame_times_note(&log->timing, note);
    if (!ps_tick_tracker_note(log->store->ticks, note, error) || !ps_selection_note(log, note, error))
        return false;
    if (log->boundary.query)
        ps_query_note(log->boundary.query, note);
    return true;
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    const struct ps_frame_log *log = context;
    if (!ps_label_table_check(log->labels, 0, error) ||
        !ps_tick_tracker_sample(log->store->ticks, sample, error))
        return false;
    // ps_frame_log_finish gives the cause.
    if (log->store->records.file.failure || log->store->lines.file.failure || log->timing.frames.file.failure)
        return ps_fail(error, "stopped reading here");
    return true;
}

struct ps_sink ps_frame_log_sink(struct ps_frame_log *log)
{
    return ps_time_filter_sink(&log->store->time_filter,
                               (struct ps_sink){log, take_note, take_sample, .ignores_words = true});
}

struct ps_frame_log *ps_frame_log_create(const struct ps_frame_log_options *options)
{
    struct ps_frame_log *log = ps_alloc(1, sizeof *log);
    log->options = *options;
    log->overview = ps_overview_create();
    log->labels = ps_label_table_create();
    log->boundary.query = options->boundary ? ps_query_create(options->boundary, log->overview) : NULL;
    log->timing.counts_boundaries = options->boundary != NULL;
    struct ps_frame_store *store = log->store = ps_alloc(1, sizeof *store);
    store->time_filter.range = options->range;
    store->ticks = ps_tick_tracker_create(log->overview, options->subject,
                                          (struct ps_tick_visitor){log, visit_sample, end_tick});
    store->stacks = ps_stack_table_create((struct ps_stack_options){.labels = log->labels});
    store->addresses = ps_map_create(sizeof(struct ps_address_count));
    log->outside = ps_outside_notes_create();
    store->capture.subject = PS_NO_ID;
    start_tick(store);
    return log;
}

void ps_frame_log_destroy(struct ps_frame_log *log)
{
    if (!log)
        return;
    struct ps_frame_store *store = log->store;
    ps_spool_free(&store->records);
    ps_map_destroy(store->addresses);
    ps_outside_notes_destroy(log->outside);
    ps_tick_tracker_destroy(store->ticks);
    ps_stack_table_destroy(store->stacks);
    ps_buffer_free(&store->endings);
    ps_buffer_free(&store->tick);
    ps_buffer_free(&store->stack);
    ps_spool_free(&store->lines);
    free(store->last_stored);
    free(store->threads);
    free(store->captures);
    free(store);
    free(log->call);
    ps_query_destroy(log->boundary.query);
    ps_call_tree_free(&log->tree);
    ps_spool_free(&log->slow_frames);
    ps_frame_times_free(&log->timing);
    ps_label_table_destroy(log->labels);
    ps_overview_destroy(log->overview);
    free(log);
}
