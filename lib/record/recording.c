// Turning what a back end sees of a process into stream lines, and keeping the summary.
#include "recording.h"

#include "backlog.h"
#include "dump/watch.h"
#include "history.h"
#include "system.h"
#include "words.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"
#include "profstream/stream/frame_counter.h"

enum { MOST_LATE_US = 1000000 };

struct thread {
    uint64_t tid;
    uint64_t last_tick; // in which it was present
    uint64_t first_late_tick;
    bool was_sampled, is_late;
    char *name;

    // The words of its last stack, ready to be written again.
    uint64_t serial; // or 0
    struct ps_buffer words;
    bool has_too_many;
};

struct ps_recording {
    const struct ps_record_options *options;
    struct ps_queue *queue;
    struct ps_history *history; // with --last, ticks wait here on their way to the queue
    struct ps_record_summary *summary;
    struct ps_watch *watch;
    bool has_begun;

    // Of the present capture.
    struct ps_recorded_program program;
    struct ps_modules *modules;
    struct ps_word_filter filter;
    struct ps_frame_counter counter;
    struct thread *threads; // by id
    size_t thread_count, thread_capacity;
    uint64_t first_us;

    struct ps_backlog backlog;
    struct ps_open_tick now;
};

static bool keep_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    (void)error;
    struct ps_recording *recording = context;
    // A late sample may be the first to show a module, so the news goes before the ticks that are held back.
    struct ps_open_tick *oldest = recording->backlog.oldest;
    const bool is_of_module = note->kind == PS_NOTE_MODULE || note->kind == PS_NOTE_BUILD;
    struct ps_open_tick *tick = is_of_module && oldest ? oldest : &recording->now;
    ps_buffer_add(&tick->notes, note->line);
    ps_buffer_add_byte(&tick->notes, '\n');
    return true;
}

struct ps_recording *ps_recording_create(const struct ps_record_options *options, struct ps_queue *queue,
                                         struct ps_record_summary *summary)
{
    struct ps_recording *recording = ps_alloc(1, sizeof *recording);
    *recording = (struct ps_recording){
        .options = options, .queue = queue, .summary = summary, .modules = ps_modules_create()};
    recording->watch =
        ps_watch_create(options->dump_folder, (struct ps_sink){.context = recording, .note = keep_note});
    if (options->last_us)
        recording->history = ps_history_create(options->last_us, options->buffer_bytes);
    return recording;
}

static void free_thread(struct thread *thread)
{
    free(thread->name);
    ps_buffer_free(&thread->words);
}

static void forget_threads(struct ps_recording *recording)
{
    while (recording->thread_count > 0)
        free_thread(&recording->threads[--recording->thread_count]);
}

void ps_recording_destroy(struct ps_recording *recording)
{
    forget_threads(recording);
    free(recording->threads);
    ps_watch_destroy(recording->watch);
    ps_history_destroy(recording->history);
    ps_modules_destroy(recording->modules);
    ps_word_filter_free(&recording->filter);
    ps_backlog_free(&recording->backlog);
    ps_buffer_free(&recording->now.notes);
    ps_buffer_free(&recording->now.samples);
    free(recording);
}

static void send_note(struct ps_recording *recording, struct ps_note_draft *note)
{
    ps_sink_send(&(struct ps_sink){.context = recording, .note = keep_note}, note, NULL);
}

// Sends on the ticks before `end`, and those that have waited for too long.
static void send_ticks(struct ps_recording *recording, uint64_t end)
{
    for (const struct ps_open_tick *tick; (tick = recording->backlog.oldest);
         ps_backlog_pop(&recording->backlog)) {
        if (tick->tick >= end && recording->now.time_us - tick->time_us < MOST_LATE_US)
            return;
        const struct ps_tick_lines lines = {recording->first_us + tick->time_us, ps_buffer_text(&tick->notes),
                                            ps_buffer_text(&tick->samples), tick->sample_count};
        if (recording->history)
            ps_history_add(recording->history, &lines);
        else if (ps_queue_put(recording->queue, lines.notes, lines.samples))
            recording->summary->kept += tick->sample_count;
        else
            recording->summary->dropped += tick->sample_count;
    }
}

void ps_recording_begin(struct ps_recording *recording, const struct ps_recorded_program *program)
{
    send_ticks(recording, UINT64_MAX);
    forget_threads(recording);
    ps_modules_clear(recording->modules);
    ps_word_filter_set(&recording->filter, NULL, 0);
    ps_watch_begin(recording->watch, program->memory, program->base);
    recording->has_begun = true;
    recording->program = *program;
    recording->counter = (struct ps_frame_counter){0};
    recording->now.tick = 0;
    recording->now.frame = PS_NO_FRAME;

    struct ps_note_draft note = ps_note_start(PS_NOTE_START);
    send_note(recording, &note);
    note = ps_note_start(PS_NOTE_CAPTURE);
    ps_note_add_text(&note, "sha256", ps_text_of(program->sha256));
    ps_note_add_hex(&note, "base", program->base);
    ps_note_add_number(&note, "bits", program->bits);
    ps_note_add_number(&note, "period_us", 1000000 / recording->options->hz);
    if (program->main_tid)
        ps_note_add_number(&note, "main", program->main_tid);
    ps_note_add_number(&note, "started_us", ps_clock_unix_us());
    send_note(recording, &note);
    if (!program->pid)
        return;
    note = ps_note_start(PS_NOTE_PROCESS);
    ps_note_add_number(&note, "pid", program->pid);
    send_note(recording, &note);
}

bool ps_recording_module(struct ps_recording *recording, const struct ps_module *module, bool is_new,
                         struct ps_error *error)
{
    const struct ps_module *known = ps_modules_at(recording->modules, module->base);
    if (!is_new && known && known->base == module->base && known->size == module->size &&
        strcmp(known->name, module->name) == 0 &&
        ps_text_equal(ps_text_of(known->path), ps_text_of(module->path)))
        return true;
    return ps_modules_add(recording->modules, module, true, error) &&
           ps_watch_module(recording->watch, module, error);
}

void ps_recording_set_code(struct ps_recording *recording, const struct ps_code_range *ranges, size_t count)
{
    ps_word_filter_set(&recording->filter, ranges, count);
    for (size_t i = 0; i < recording->thread_count; i++)
        recording->threads[i].serial = 0;
}

static void announce(struct ps_recording *recording, struct thread *thread,
                     const struct ps_thread_state *state)
{
    free(thread->name);
    thread->name = ps_text_copy(ps_text_of(state->name));
    struct ps_note_draft note = ps_note_start(PS_NOTE_THREAD);
    ps_note_add_number(&note, "tid", state->tid);
    if (state->start)
        ps_note_add_hex(&note, "start", state->start);
    ps_note_add_text(&note, "name", ps_text_of(state->name));
    send_note(recording, &note);
}

static struct thread *find_thread(const struct ps_recording *recording, uint32_t tid)
{
    const size_t at = PS_RANK(recording->threads, recording->thread_count, tid, tid);
    return at > 0 && recording->threads[at - 1].tid == tid ? &recording->threads[at - 1] : NULL;
}

static struct thread *thread_of(struct ps_recording *recording, uint32_t tid)
{
    struct thread *known = find_thread(recording, tid);
    if (known)
        return known;
    const size_t at = PS_RANK(recording->threads, recording->thread_count, tid, tid);
    recording->threads = ps_grow(recording->threads, &recording->thread_capacity, recording->thread_count + 1,
                                 sizeof *recording->threads);
    struct thread *thread = &recording->threads[at];
    memmove(thread + 1, thread, (recording->thread_count++ - at) * sizeof *thread);
    *thread = (struct thread){.tid = tid};
    recording->summary->threads_present++;
    return thread;
}

static uint64_t activity_flag(const struct ps_thread_state *state, uint64_t clock_us)
{
    if (clock_us >= state->queued.start_us && clock_us < state->queued.end_us)
        return PS_FLAG_QUEUED;
    return state->is_waiting ? PS_FLAG_WAITING : 0;
}

// A note that stands among the samples is dropped with them.
static void add_among_samples(struct ps_open_tick *tick, struct ps_note_draft *note)
{
    ps_buffer_add(&tick->samples, ps_buffer_text(&note->line));
    ps_buffer_add_byte(&tick->samples, '\n');
    ps_buffer_free(&note->line);
}

static void note_wait(struct ps_open_tick *tick, const struct ps_thread_state *state)
{
    struct ps_note_draft note = ps_note_start(PS_NOTE_WAIT);
    ps_note_add_number(&note, "tick", tick->tick);
    ps_note_add_number(&note, "tid", state->tid);
    ps_note_add_number(&note, "owner", state->wait.owner);
    ps_note_add_hex(&note, "lock", state->wait.lock);
    add_among_samples(tick, &note);
}

static void set_words(struct ps_recording *recording, struct thread *thread,
                      const struct ps_thread_state *state, struct ps_sample *sample)
{
    if (!state->serial || state->serial != thread->serial) {
        ps_word_filter_scan(&recording->filter, &state->stack, &recording->program, sample);
        thread->serial = state->serial;
        thread->has_too_many = (sample->flags & PS_FLAG_SCAN_LIMIT) != 0;
        thread->words.length = 0;
        ps_words_format(sample, &thread->words);
    }
    sample->words_text = ps_buffer_text(&thread->words);
    sample->flags |= thread->has_too_many ? PS_FLAG_SCAN_LIMIT : 0;
}

static void add_sample(struct ps_recording *recording, struct ps_open_tick *tick, struct thread *thread,
                       const struct ps_thread_state *state)
{
    const uint64_t activity = activity_flag(state, recording->first_us + tick->time_us);
    if (activity == PS_FLAG_WAITING && state->wait.owner)
        note_wait(tick, state);
    recording->summary->running += activity != PS_FLAG_WAITING;
    struct ps_sample sample = {
        .tick = tick->tick,
        .time_us = tick->time_us,
        .frame = tick->frame,
        .tid = state->tid,
        .ip = state->ip,
        .flags = (state->tid == recording->program.main_tid ? PS_FLAG_MAIN : 0) | activity |
                 (state->is_cut ? PS_FLAG_SCAN_LIMIT : 0),
    };
    if (activity == PS_FLAG_WAITING && state->has_run)
        sample.flags |= PS_FLAG_RAN;
    ps_modules_locate(recording->modules, &sample);
    set_words(recording, thread, state, &sample);
    ps_watch_sample(recording->watch, &sample);
    ps_sample_format(&sample, &tick->samples);
    tick->sample_count++;
}

static void count_thread(struct ps_record_summary *summary, struct thread *thread,
                         const struct ps_thread_state *state)
{
    summary->refused += state->is_refused;
    summary->held_us += state->held_us;
    summary->longest_hold_us = PS_MAX(summary->longest_hold_us, state->held_us);
    summary->threads_seen += state->is_sampled && !thread->was_sampled;
    thread->was_sampled |= state->is_sampled;
}

void ps_recording_thread(struct ps_recording *recording, const struct ps_thread_state *state)
{
    struct thread *thread = thread_of(recording, state->tid);
    if (!thread->name || (state->name && strcmp(state->name, thread->name) != 0))
        announce(recording, thread, state);
    thread->last_tick = recording->now.tick;
    if (!thread->is_late)
        thread->first_late_tick = recording->now.tick;
    thread->is_late = state->is_late;
    count_thread(recording->summary, thread, state);
    if (state->is_sampled)
        add_sample(recording, &recording->now, thread, state);
}

void ps_recording_late_thread(struct ps_recording *recording, const struct ps_thread_state *state)
{
    struct thread *thread = find_thread(recording, state->tid);
    if (!thread || !thread->is_late)
        return;
    thread->is_late = false;
    count_thread(recording->summary, thread, state);
    for (struct ps_open_tick *tick = recording->backlog.oldest; tick; tick = tick->next)
        if (tick->tick >= thread->first_late_tick)
            add_sample(recording, tick, thread, state);
}

uint64_t ps_recording_tick_us(const struct ps_recording *recording)
{
    return recording->first_us + recording->now.time_us;
}

void ps_recording_frame_source(struct ps_recording *recording, const char *label, uint32_t tid)
{
    struct ps_note_draft note = ps_note_start(PS_NOTE_FRAMES);
    ps_note_add_text(&note, "source", ps_text_of(label ? "call" : "display"));
    ps_note_add_text(&note, "call", ps_text_of(label));
    if (tid)
        ps_note_add_number(&note, "tid", tid);
    send_note(recording, &note);
}

void ps_recording_frame(struct ps_recording *recording, const struct ps_frame_start *frame, bool is_in_tick)
{
    if ((!is_in_tick && recording->now.tick == 0) || frame->clock_us < recording->first_us)
        return;
    recording->now.frame = frame->number;
    struct ps_note_draft note = ps_note_start(PS_NOTE_FRAME);
    ps_note_add_number(&note, "number", frame->number);
    ps_note_add_number(&note, "us", frame->clock_us - recording->first_us);
    if (frame->was_hidden)
        ps_note_add_number(&note, "hidden", 1);
    if (is_in_tick)
        add_among_samples(&recording->now, &note);
    else
        send_note(recording, &note);
}

uint64_t ps_recording_counter_address(const struct ps_recording *recording)
{
    return recording->options->frame_counter - recording->program.preferred_base + recording->program.base;
}

void ps_recording_start_tick(struct ps_recording *recording, uint64_t now_us, const uint32_t *counter)
{
    if (recording->now.tick == 0)
        recording->first_us = now_us;
    recording->now.time_us = now_us - recording->first_us;
    if (recording->options->has_frame_counter)
        recording->now.frame = counter ? ps_frame_counter_read(&recording->counter, *counter) : PS_NO_FRAME;
    recording->now.samples.length = 0;
    recording->now.sample_count = 0;
}

static void note_exits(struct ps_recording *recording, bool of_all)
{
    size_t kept = 0;
    for (size_t i = 0; i < recording->thread_count; i++) {
        struct thread thread = recording->threads[i];
        if (!of_all && thread.last_tick == recording->now.tick) {
            recording->threads[kept++] = thread;
            continue;
        }
        struct ps_note_draft note = ps_note_start(PS_NOTE_EXIT);
        ps_note_add_number(&note, "tid", thread.tid);
        ps_note_add_number(&note, "tick", recording->now.tick);
        send_note(recording, &note);
        free_thread(&thread);
    }
    recording->thread_count = kept;
}

void ps_recording_end_tick(struct ps_recording *recording)
{
    note_exits(recording, false);
    ps_backlog_push(&recording->backlog, &recording->now);
    uint64_t first_late_tick = UINT64_MAX;
    for (size_t i = 0; i < recording->thread_count; i++)
        if (recording->threads[i].is_late)
            first_late_tick = PS_MIN(first_late_tick, recording->threads[i].first_late_tick);
    send_ticks(recording, first_late_tick);
    recording->summary->ticks++;
    recording->now.tick++;
}

uint64_t ps_recording_save(struct ps_recording *recording)
{
    return recording->history ? ps_history_save(recording->history, recording->queue, recording->summary) : 0;
}

bool ps_recording_finish_dump(struct ps_recording *recording, struct ps_error *error)
{
    return ps_watch_finish(recording->watch, error);
}

void ps_recording_finish(struct ps_recording *recording, bool has_ended)
{
    if (!recording->has_begun)
        return;
    send_ticks(recording, UINT64_MAX);
    ps_recording_save(recording);
    if (has_ended)
        note_exits(recording, true);
    const struct ps_record_summary *summary = recording->summary;
    struct ps_note_draft note = ps_note_start(PS_NOTE_RECORDED);
    ps_note_add_number(&note, "ticks", summary->ticks);
    ps_note_add_number(&note, "us", summary->elapsed_us);
    ps_note_add_number(&note, "kept", summary->kept);
    ps_note_add_number(&note, "dropped", summary->dropped);
    ps_note_add_number(&note, "threads_seen", summary->threads_seen);
    ps_note_add_number(&note, "threads_present", summary->threads_present);
    ps_note_add_number(&note, "held_us", summary->held_us);
    ps_note_add_number(&note, "longest_hold_us", summary->longest_hold_us);
    if (summary->refused)
        ps_note_add_number(&note, "refused", summary->refused);
    if (recording->history)
        ps_note_add_number(&note, "last_us", recording->options->last_us);
    ps_note_add_text(&note, "clamped", ps_text_of(recording->options->clamped));
    send_note(recording, &note);
    ps_queue_put(recording->queue, ps_buffer_text(&recording->now.notes), (struct ps_text){0});
}
