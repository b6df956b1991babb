// Turning what a back end sees of a process into stream lines, and keeping the summary.
#include "recording.h"

#include "contexts.h"
#include "generated.h"
#include "module_table.h"
#include "system.h"
#include "ticks.h"
#include "words.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/frame_counter.h"

enum { MOST_LATE_US = 1000000 };

// Even a program that is running may take a few tries to open. So many take a tenth of a second.
enum { FEW_ABSENCES = 20 };

struct ps_recording {
    const struct ps_record_options *options;
    struct ps_record_summary *summary;
    struct ps_ticks *ticks;
    struct ps_module_table *modules;
    uint64_t absences; // tries that found no program
    bool has_begun;

    // Of the present capture.
    struct ps_recorded_program program;
    struct ps_word_filter filter;
    struct ps_generated_code *generated;
    struct ps_frame_counter counter;
    uint64_t code_version; // rises when the filter changes
    uint64_t first_us;

    struct ps_tick_lines now;
    uint64_t first_late_tick; // of any thread that is late now
    struct ps_buffer exits;   // the notes of the threads that have left since the last tick

    // The notes of the modules at these addresses come only at this tick,
    // so earlier samples of them are doubtful.
    struct ps_code_range replaced;
    uint64_t replaced_tick;
    bool is_replacing; // the module that is being added takes the place of another
};

static void add_line(struct ps_buffer *lines, struct ps_text line)
{
    ps_buffer_add(lines, line);
    ps_buffer_add_byte(lines, '\n');
}

static void add_note(struct ps_buffer *lines, struct ps_note_draft *note)
{
    add_line(lines, ps_buffer_text(&note->line));
    ps_buffer_free(&note->line);
}

// A late sample may be the first to show a module, so the news goes before the open ticks. That would give
// their samples the wrong name if the module takes the place of another.
static bool add_module_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    (void)error;
    struct ps_recording *recording = context;
    struct ps_tick_lines *open = ps_ticks_first_open(recording->ticks);
    if (!open || open->number >= recording->replaced_tick) {
        recording->replaced = (struct ps_code_range){.start = UINT64_MAX};
        if (!open || !recording->is_replacing) {
            add_line(open ? &open->notes : &recording->now.notes, note->line);
            return true;
        }
    }
    uint64_t base = 0, size = 0;
    ps_note_number(note, "base", &base);
    ps_note_number(note, "size", &size);
    recording->replaced.start = PS_MIN(recording->replaced.start, base);
    recording->replaced.end = PS_MAX(recording->replaced.end, base + size);
    recording->replaced_tick = recording->now.number;
    add_line(&recording->now.notes, note->line);
    return true;
}

struct ps_recording *ps_recording_create(const struct ps_record_options *options, struct ps_ticks *ticks,
                                         struct ps_record_summary *summary)
{
    struct ps_recording *recording = ps_alloc(1, sizeof *recording);
    *recording = (struct ps_recording){.options = options, .ticks = ticks, .summary = summary};
    const struct ps_sink notes = {.context = recording, .note = add_module_note};
    recording->modules = ps_module_table_create(options->dump_folder, notes);
    return recording;
}

void ps_recording_destroy(struct ps_recording *recording)
{
    ps_buffer_free(&recording->exits);
    ps_module_table_destroy(recording->modules);
    ps_generated_code_destroy(recording->generated);
    ps_word_filter_free(&recording->filter);
    ps_buffer_free(&recording->now.notes);
    ps_buffer_free(&recording->now.samples);
    free(recording);
}

void ps_recording_note(struct ps_recording *recording, struct ps_note_draft *note)
{
    add_note(&recording->now.notes, note);
}

// Seals the ticks before `end`, and those that have been open for too long.
static void seal_ticks(struct ps_recording *recording, uint64_t end)
{
    for (const struct ps_tick_lines *tick; (tick = ps_ticks_first_open(recording->ticks));) {
        if (tick->number >= end && recording->now.clock_us - tick->clock_us < MOST_LATE_US)
            return;
        ps_ticks_seal(recording->ticks);
    }
}

void ps_recording_begin(struct ps_recording *recording, const struct ps_recorded_program *program)
{
    const struct ps_record_options *options = recording->options;
    const bool was_running =
        !recording->has_begun && !options->command && (options->pid || recording->absences <= FEW_ABSENCES);
    seal_ticks(recording, UINT64_MAX);
    recording->exits.length = 0;
    ps_word_filter_set(&recording->filter, NULL, 0);
    ps_module_table_begin(recording->modules, program->memory, program->base);
    ps_generated_code_destroy(recording->generated);
    recording->generated = ps_generated_code_create(program, &recording->filter);
    recording->has_begun = true;
    recording->program = *program;
    recording->counter = (struct ps_frame_counter){0};
    recording->now.number = recording->replaced_tick = 0;
    recording->now.frame = PS_NO_FRAME;

    struct ps_note_draft note = ps_note_start(PS_NOTE_START);
    ps_recording_note(recording, &note);
    note = ps_note_start(PS_NOTE_CAPTURE);
    ps_note_add_text(&note, "sha256", ps_text_of(program->sha256));
    ps_note_add_hex(&note, "base", program->base);
    ps_note_add_number(&note, "bits", program->bits);
    ps_note_add_number(&note, "period_us", 1000000 / options->hz);
    if (program->main_tid)
        ps_note_add_number(&note, "main", program->main_tid);
    ps_note_add_number(&note, "started_us", ps_clock_unix_us());
    if (was_running)
        ps_note_add_number(&note, "attached", 1);
    ps_recording_note(recording, &note);
    if (!program->pid)
        return;
    note = ps_note_start(PS_NOTE_PROCESS);
    ps_note_add_number(&note, "pid", program->pid);
    ps_recording_note(recording, &note);
}

bool ps_recording_module(struct ps_recording *recording, const struct ps_module *module, bool is_new,
                         struct ps_error *error)
{
    recording->is_replacing = ps_module_table_overlaps(recording->modules, module->base, module->size);
    const bool ok = ps_module_table_add(recording->modules, module, is_new, error);
    recording->is_replacing = false;
    return ok;
}

void ps_recording_set_code(struct ps_recording *recording, const struct ps_code_range *ranges, size_t count)
{
    ps_word_filter_set(&recording->filter, ranges, count);
    recording->code_version++;
}

void ps_thread_record_close(struct ps_thread_record *thread)
{
    if (thread->recording) {
        struct ps_note_draft note = ps_note_start(PS_NOTE_EXIT);
        ps_note_add_number(&note, "tid", thread->tid);
        ps_note_add_number(&note, "tick", thread->recording->now.number);
        add_note(&thread->recording->exits, &note);
    }
    free(thread->name);
    ps_buffer_free(&thread->words);
    *thread = (struct ps_thread_record){0};
}

static void send_exits(struct ps_recording *recording)
{
    ps_buffer_add(&recording->now.notes, ps_buffer_text(&recording->exits));
    recording->exits.length = 0;
}

static void announce(struct ps_recording *recording, struct ps_thread_record *thread,
                     const struct ps_thread_state *state)
{
    // It may have the id of one that has just left.
    send_exits(recording);
    free(thread->name);
    thread->name = ps_text_copy(ps_text_of(state->name));
    struct ps_note_draft note = ps_note_start(PS_NOTE_THREAD);
    ps_note_add_number(&note, "tid", state->tid);
    if (state->start)
        ps_note_add_hex(&note, "start", state->start);
    ps_note_add_text(&note, "name", ps_text_of(state->name));
    ps_recording_note(recording, &note);
}

static uint64_t activity_flag(const struct ps_thread_state *state, uint64_t clock_us)
{
    if (clock_us >= state->queued.start_us && clock_us < state->queued.end_us)
        return PS_FLAG_QUEUED;
    return state->is_waiting ? PS_FLAG_WAITING : 0;
}

static void note_wait(struct ps_tick_lines *tick, const struct ps_thread_state *state)
{
    struct ps_note_draft note = ps_note_start(PS_NOTE_WAIT);
    ps_note_add_number(&note, "tick", tick->number);
    ps_note_add_number(&note, "tid", state->tid);
    ps_note_add_number(&note, "owner", state->wait.owner);
    ps_note_add_hex(&note, "lock", state->wait.lock);
    add_note(&tick->samples, &note);
}

// The stream has no note for a module that leaves, so code that is generated in its place gets its name.
static bool is_misnamed(const struct ps_recording *recording, uint64_t address)
{
    return ps_word_filter_is_anonymous(&recording->filter, address) &&
           ps_module_table_overlaps(recording->modules, address, 1);
}

static bool has_misnamed_code(const struct ps_recording *recording, const struct ps_sample *sample)
{
    for (size_t i = 0; i < sample->word_count; i++)
        if ((sample->offsets[i] & PS_WORD_KIND_MASK) == PS_WORD_CODE &&
            is_misnamed(recording, sample->words[i]))
            return true;
    return is_misnamed(recording, sample->ip);
}

static void set_words(struct ps_recording *recording, struct ps_thread_record *thread,
                      const struct ps_thread_state *state, struct ps_sample *sample)
{
    if (!state->serial || state->serial != thread->serial ||
        thread->code_version != recording->code_version) {
        ps_word_filter_scan(&recording->filter, &state->stack, &recording->program, sample);
        thread->serial = state->serial;
        thread->code_version = recording->code_version;
        thread->word_flags = (sample->flags & PS_FLAG_SCAN_LIMIT) |
                             (has_misnamed_code(recording, sample) ? PS_FLAG_DOUBTFUL : 0);
        thread->words.length = 0;
        ps_words_format(sample, &thread->words);
        ps_module_table_check_code(recording->modules, sample);
        struct ps_tick_lines *open = ps_ticks_first_open(recording->ticks);
        if (!ps_generated_code_emit(recording->generated, sample,
                                    open ? &open->notes : &recording->now.notes))
            thread->word_flags |= PS_FLAG_DOUBTFUL;
    }
    sample->words_text = ps_buffer_text(&thread->words);
    sample->flags |= thread->word_flags;
}

static void add_sample(struct ps_recording *recording, struct ps_tick_lines *tick,
                       struct ps_thread_record *thread, const struct ps_thread_state *state)
{
    const uint64_t activity = activity_flag(state, tick->clock_us);
    if (activity == PS_FLAG_WAITING && state->wait.owner)
        note_wait(tick, state);
    recording->summary->running += activity != PS_FLAG_WAITING;
    struct ps_sample sample = {
        .tick = tick->number,
        .time_us = tick->clock_us - recording->first_us,
        .frame = tick->frame,
        .tid = state->tid,
        .ip = state->ip,
        .flags = (state->tid == recording->program.main_tid ? PS_FLAG_MAIN : 0) | activity |
                 (state->is_cut ? PS_FLAG_SCAN_LIMIT : 0) | (state->is_doubtful ? PS_FLAG_DOUBTFUL : 0),
    };
    if (activity == PS_FLAG_WAITING && state->has_run)
        sample.flags |= PS_FLAG_RAN;
    ps_module_table_locate(recording->modules, &sample);
    set_words(recording, thread, state, &sample);
    ps_sample_format(&sample, &tick->samples);
    tick->sample_count++;
}

static void count_thread(struct ps_record_summary *summary, struct ps_thread_record *thread,
                         const struct ps_thread_state *state)
{
    summary->refused += state->is_refused;
    summary->held_us += state->held_us;
    summary->longest_hold_us = PS_MAX(summary->longest_hold_us, state->held_us);
    summary->threads_seen += state->is_sampled && !thread->was_sampled;
    thread->was_sampled |= state->is_sampled;
}

void ps_recording_thread(struct ps_recording *recording, struct ps_thread_record *thread,
                         const struct ps_thread_state *state)
{
    if (thread->tid != state->tid) {
        ps_thread_record_close(thread);
        *thread = (struct ps_thread_record){recording, .tid = state->tid};
        recording->summary->threads_present++;
    }
    if (!thread->name || (state->name && strcmp(state->name, thread->name) != 0))
        announce(recording, thread, state);
    if (!thread->is_late)
        thread->first_late_tick = recording->now.number;
    thread->is_late = state->is_late;
    if (thread->is_late)
        recording->first_late_tick = PS_MIN(recording->first_late_tick, thread->first_late_tick);
    count_thread(recording->summary, thread, state);
    if (state->is_sampled)
        add_sample(recording, &recording->now, thread, state);
}

static bool points_into(const struct ps_thread_state *state, uint32_t bits, struct ps_code_range range)
{
    bool is_in = state->ip >= range.start && state->ip < range.end;
    for (size_t offset = 0; !is_in && offset < state->stack.bytes.length; offset += bits / 8) {
        const uint64_t word = ps_stack_word(state->stack.bytes, offset, bits);
        is_in = word >= range.start && word < range.end;
    }
    return is_in;
}

void ps_recording_late_thread(struct ps_recording *recording, struct ps_thread_record *thread,
                              const struct ps_thread_state *state)
{
    if (!thread->is_late || thread->tid != state->tid)
        return;
    thread->is_late = false;
    count_thread(recording->summary, thread, state);
    struct ps_thread_state early = *state;
    if (thread->first_late_tick < recording->replaced_tick)
        early.is_doubtful |= points_into(state, recording->program.bits, recording->replaced);
    for (struct ps_tick_lines *tick = ps_ticks_first_open(recording->ticks); tick; tick = tick->next)
        if (tick->number >= thread->first_late_tick)
            add_sample(recording, tick, thread, tick->number < recording->replaced_tick ? &early : state);
}

uint64_t ps_recording_tick_us(const struct ps_recording *recording)
{
    return recording->now.clock_us;
}

uint64_t ps_recording_tick_number(const struct ps_recording *recording)
{
    return recording->now.number;
}

void ps_recording_keep_open(struct ps_recording *recording, uint64_t tick)
{
    recording->first_late_tick = PS_MIN(recording->first_late_tick, tick);
}

void ps_recording_thread_note(struct ps_recording *recording, uint32_t tid, uint64_t tick,
                              const struct ps_note_draft *keys)
{
    struct ps_tick_lines *open =
        tick == recording->now.number ? &recording->now : ps_ticks_first_open(recording->ticks);
    while (open && open->number != tick)
        open = open->next;
    if (!open)
        return;
    struct ps_note_draft note = ps_note_start(keys->kind);
    ps_note_add_number(&note, "tick", tick);
    ps_note_add_number(&note, "tid", tid);
    add_line(&note.line, ps_buffer_text(&keys->line));
    struct ps_buffer *samples = &open->samples;
    ps_buffer_reserve(samples, note.line.length);
    memmove(samples->bytes + note.line.length, samples->bytes, samples->length);
    memcpy(samples->bytes, note.line.bytes, note.line.length);
    samples->length += note.line.length;
    ps_buffer_free(&note.line);
}

void ps_recording_frame_source(struct ps_recording *recording, const char *label, uint32_t tid)
{
    struct ps_note_draft note = ps_note_start(PS_NOTE_FRAMES);
    ps_note_add_text(&note, "source", ps_text_of(label ? "call" : "display"));
    ps_note_add_text(&note, "call", ps_text_of(label));
    if (tid)
        ps_note_add_number(&note, "tid", tid);
    ps_recording_note(recording, &note);
}

void ps_recording_frame(struct ps_recording *recording, const struct ps_frame_start *frame, bool is_in_tick)
{
    if ((!is_in_tick && recording->now.number == 0) || frame->clock_us < recording->first_us)
        return;
    recording->now.frame = frame->number;
    struct ps_note_draft note = ps_note_start(PS_NOTE_FRAME);
    ps_note_add_number(&note, "number", frame->number);
    ps_note_add_number(&note, "us", frame->clock_us - recording->first_us);
    if (frame->was_hidden)
        ps_note_add_number(&note, "hidden", 1);
    add_note(is_in_tick ? &recording->now.samples : &recording->now.notes, &note);
}

void ps_recording_count_absence(struct ps_recording *recording)
{
    recording->absences++;
}

uint64_t ps_recording_counter_address(const struct ps_recording *recording)
{
    return recording->options->frame_counter - recording->program.preferred_base + recording->program.base;
}

void ps_recording_start_tick(struct ps_recording *recording, uint64_t now_us, const uint32_t *counter)
{
    if (recording->now.number == 0)
        recording->first_us = now_us;
    recording->now.clock_us = now_us;
    recording->first_late_tick = UINT64_MAX;
    if (recording->options->has_frame_counter)
        recording->now.frame = counter ? ps_frame_counter_read(&recording->counter, *counter) : PS_NO_FRAME;
    recording->now.samples.length = 0;
    recording->now.sample_count = 0;
}

void ps_recording_end_tick(struct ps_recording *recording)
{
    send_exits(recording);
    ps_module_table_tick(recording->modules, recording->now.clock_us);
    ps_ticks_add(recording->ticks, &recording->now);
    seal_ticks(recording, recording->first_late_tick);
    recording->summary->ticks++;
    recording->now.number++;
}

bool ps_recording_finish_dump(struct ps_recording *recording, struct ps_error *error)
{
    return ps_module_table_finish(recording->modules, error);
}

void ps_recording_finish(struct ps_recording *recording, bool has_ended)
{
    if (!recording->has_begun)
        return;
    seal_ticks(recording, UINT64_MAX);
    ps_ticks_release(recording->ticks);
    if (has_ended)
        send_exits(recording);
    struct ps_note_draft note = ps_record_summary_note(recording->summary, recording->options);
    ps_recording_note(recording, &note);
    recording->now.samples.length = 0;
    recording->now.sample_count = 0;
    ps_ticks_add(recording->ticks, &recording->now);
    ps_ticks_seal(recording->ticks);
    ps_ticks_release(recording->ticks);
}
