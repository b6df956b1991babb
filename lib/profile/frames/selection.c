// Writing a selection of slow frames, and reading one.
//
// Slow frames alone do not show what is ordinary, so notes carry that:
//
//     #selection tid=7 ordinary_frames=290 ordinary_us=16667 slower_than_us=33334
//     #slow number=30 start_us=500010 us=87170 ticks=9      before the samples of each frame
//     #ordinary activity=running samples=120 ns=1212000000 stack=main;Update
//
// The first has a tid only if the subject is not the main thread, and the last only if it is not the
// subject's.
#include "store.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/stream.h"

#include <math.h>

static const char *const activity_names[PS_ACTIVITIES] = {"running", "queued", "blocked", "waiting"};

// Reading

static uint64_t number_in(const struct ps_note *note, const char *key)
{
    uint64_t value = 0;
    ps_note_number(note, key, &value);
    return value;
}

void ps_selection_end_frame(struct ps_frame_log *log)
{
    struct ps_video_frame *frame = &log->store->selected;
    frame->end = log->timing.tick_count;
    frame->capture = log->timing.captures;
    const bool is_slow =
        !log->options.has_threshold || (double)frame->us > round(1000 * log->options.threshold_ms);
    if (frame->kind != PS_FRAME_NONE && is_slow && log->timing.is_open)
        ps_spool_add(&log->slow_frames, 0, PS_KEY(*frame));
    frame->kind = PS_FRAME_NONE;
}

static void read_slow(struct ps_frame_log *log, const struct ps_note *note)
{
    ps_tick_tracker_end(log->store->ticks);
    ps_selection_end_frame(log);
    log->store->selected =
        (struct ps_video_frame){.number = number_in(note, "number"),
                                .start_us = number_in(note, "start_us"),
                                .us = number_in(note, "us"),
                                .axis_us = log->timing.axis_us,
                                .ticks = number_in(note, "ticks"),
                                .first = log->timing.tick_count,
                                .kind = number_in(note, "partial") ? PS_FRAME_PARTIAL : PS_FRAME_WHOLE};
}

static bool read_ordinary(struct ps_frame_log *log, const struct ps_note *note, struct ps_error *error)
{
    enum ps_activity activity = 0;
    while (activity < PS_ACTIVITIES && !ps_text_is(ps_note_value(note, "activity"), activity_names[activity]))
        activity++;
    if (activity == PS_ACTIVITIES || ps_note_value(note, "stack").length == 0)
        return ps_fail(error, "#ordinary lacks its activity or its stack");
    uint64_t tid;
    const uint32_t thread = ps_note_number(note, "tid", &tid)
                                ? ps_overview_index(log->overview, (uint32_t)tid)
                                : PS_SUBJECT_THREAD;
    // A thread that is in no slow frame cannot be blamed for one.
    if (thread != PS_SUBJECT_THREAD &&
        (thread >= log->store->thread_count || !log->store->threads[thread].info))
        return true;
    struct ps_buffer text = {0}, labels = {0};
    ps_percent_decode(&text, ps_note_value(note, "stack"));
    for (struct ps_text rest = ps_buffer_text(&text), label; ps_text_split(&rest, ';', &label);) {
        const uint32_t id = ps_label_table_add(log->labels, label);
        ps_buffer_add(&labels, PS_KEY(id));
    }
    const struct ps_short_stack stack = {thread, (uint32_t)(labels.length / sizeof(uint32_t)),
                                         (const void *)labels.bytes, number_in(note, "outside") > 0};
    ps_call_tree_add(&log->tree, &stack, PS_ORDINARY, activity,
                     PS_MIN(number_in(note, "samples"), UINT32_MAX), (double)number_in(note, "ns") / 1000);
    ps_buffer_free(&text);
    ps_buffer_free(&labels);
    return ps_label_table_check(log->labels, ps_call_tree_bytes(&log->tree), error);
}

bool ps_selection_note(struct ps_frame_log *log, const struct ps_note *note, struct ps_error *error)
{
    // What an earlier selection said of its own frames no longer holds.
    const bool is_outdated = note->kind == PS_NOTE_SPAN || note->kind == PS_NOTE_SELECTION ||
                             note->kind == PS_NOTE_SLOW ||
                             (note->kind == PS_NOTE_ORDINARY && !log->is_selection);
    if (log->options.keeps_lines && !is_outdated)
        ps_spool_add(&log->store->lines, PS_KEPT_NOTE, note->line);
    if (note->kind == PS_NOTE_SELECTION && !log->boundary.query) {
        log->is_selection = log->store->capture.is_subject_given = true;
        log->ordinary.frames += number_in(note, "ordinary_frames");
        log->ordinary_us = (double)number_in(note, "ordinary_us");
        log->threshold_us = (double)number_in(note, "slower_than_us");
    }
    if (log->is_selection && note->kind == PS_NOTE_SLOW)
        read_slow(log, note);
    return !log->is_selection || note->kind != PS_NOTE_ORDINARY || read_ordinary(log, note, error);
}

// Writing

struct selection {
    struct ps_frame_log *log;
    struct ps_sink writer;
    struct ps_video_frame frame; // the next to be announced
    bool has_frame;
    uint64_t tick, end;        // the index of the tick to come, and of the one after the announced frames
    uint32_t capture;          // from 1
    bool is_introduced;        // the present capture has had its `#selection`
    uint64_t ticks, us, count; // of the present capture
};

static uint64_t rounded(double value)
{
    return value < 0x1p63 ? (uint64_t)llround(value) : UINT64_MAX;
}

static bool write_ordinary(void *context, const struct ps_stack_sum *sum, struct ps_error *error)
{
    const struct selection *selection = context;
    if (sum->is_slow)
        return true;
    struct ps_note_draft note = ps_note_start(PS_NOTE_ORDINARY);
    if (sum->stack.thread != PS_SUBJECT_THREAD)
        ps_note_add_number(&note, "tid", ps_frame_log_thread(selection->log, sum->stack.thread)->tid);
    ps_note_add_text(&note, "activity", ps_text_of(activity_names[sum->activity]));
    ps_note_add_number(&note, "samples", sum->samples);
    ps_note_add_number(&note, "ns", rounded(1000 * sum->us));
    if (sum->stack.ends_outside)
        ps_note_add_number(&note, "outside", 1);
    for (uint32_t i = 0; i < sum->stack.depth; i++) {
        ps_buffer_add_string(&note.line, i == 0 ? " stack=" : ";");
        ps_percent_encode(&note.line, ps_label_table_text(selection->log->labels, sum->stack.labels[i]));
    }
    return ps_sink_send(&selection->writer, &note, error);
}

static bool introduce(struct selection *selection, struct ps_error *error)
{
    const struct ps_frame_log *log = selection->log;
    const uint32_t subject = log->store->captures[selection->capture - 1].subject;
    struct ps_note_draft note = ps_note_start(PS_NOTE_SELECTION);
    if (subject != PS_NO_ID && !ps_frame_log_thread(log, subject)->is_main)
        ps_note_add_number(&note, "tid", ps_frame_log_thread(log, subject)->tid);
    ps_note_add_number(&note, "ordinary_frames", selection->capture == 1 ? log->ordinary.frames : 0);
    ps_note_add_number(&note, "ordinary_us", rounded(log->ordinary_us));
    ps_note_add_number(&note, "slower_than_us", rounded(log->threshold_us));
    selection->is_introduced = true;
    return ps_sink_send(&selection->writer, &note, error);
}

// Announces the slow frames of the present capture that begin before the coming tick, or with it.
static bool announce(struct selection *selection, struct ps_error *error)
{
    struct ps_video_frame *frame = &selection->frame;
    bool ok = selection->is_introduced || introduce(selection, error);
    while (ok && selection->has_frame && frame->capture == selection->capture &&
           frame->first <= selection->tick) {
        struct ps_note_draft note = ps_note_start(PS_NOTE_SLOW);
        ps_note_add_number(&note, "number", frame->number);
        ps_note_add_number(&note, "start_us", frame->start_us);
        ps_note_add_number(&note, "us", frame->us);
        ps_note_add_number(&note, "ticks", frame->ticks);
        if (frame->kind == PS_FRAME_PARTIAL)
            ps_note_add_number(&note, "partial", 1);
        ok = ps_sink_send(&selection->writer, &note, error);
        selection->ticks += frame->ticks;
        selection->us += frame->us;
        selection->count++;
        selection->end = frame->end;
        selection->has_frame = ps_spool_next_into(&selection->log->slow_frames, frame, sizeof *frame);
    }
    return ok;
}

// The ordinary counts come last, when the next tool knows the threads.
static bool end_capture(struct selection *selection, struct ps_error *error)
{
    struct ps_frame_log *log = selection->log;
    if (!announce(selection, error))
        return false;
    if (selection->capture == log->store->capture_count && log->slow.frames > 0 && log->has_frames &&
        !ps_frame_log_sum(log, write_ordinary, selection, error))
        return false;
    struct ps_note_draft span = ps_note_start(PS_NOTE_SPAN);
    ps_note_add_number(&span, "ticks", selection->ticks);
    ps_note_add_number(&span, "us", selection->us);
    ps_note_add_number(&span, "frames", selection->count);
    selection->ticks = selection->us = selection->count = 0;
    selection->capture++;
    selection->is_introduced = false;
    return ps_sink_send(&selection->writer, &span, error);
}

bool ps_frame_log_select(struct ps_frame_log *log, struct ps_output *output, struct ps_error *error)
{
    struct selection selection = {log, ps_stream_writer(output), .capture = 1};
    ps_spool_rewind(&log->store->lines);
    ps_spool_rewind(&log->slow_frames);
    selection.has_frame = ps_spool_next_into(&log->slow_frames, &selection.frame, sizeof selection.frame);
    bool ok = true;
    for (struct ps_spooled record; ok && ps_spool_next(&log->store->lines, &record);) {
        if (record.kind == PS_KEPT_TICK) {
            ok = announce(&selection, error);
            selection.tick++;
        } else if (record.kind == PS_KEPT_END_OF_CAPTURE) {
            ok = end_capture(&selection, error);
        } else if (record.kind == PS_KEPT_NOTE || selection.tick <= selection.end) {
            ps_buffer_add_fields(&output->buffer, record.bytes);
            ps_buffer_add_byte(&output->buffer, '\n');
            ok = ps_output_drain(output, error);
        }
    }
    if (ok && log->slow.frames == 0 && log->has_frames)
        ps_warn(error, "no frame took longer than %.2f ms; see --slower-than", log->threshold_us / 1000);
    return ok && ps_frame_log_check(log, error) && ps_output_flush(output, error);
}
