// Passing on the whole ticks in which the subject thread was in a function.
#include "subject_thread.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/stream.h"

struct ps_tick_selection {
    struct ps_subject_thread subject_thread;
    struct ps_output *output;

    // Until the subject's sample decides the present tick, both outcomes are held.
    enum { BETWEEN_TICKS, UNDECIDED, KEPT, DROPPED } verdict;
    struct ps_buffer if_kept, if_dropped;

    uint64_t tick_count, frame_count, last_frame; // kept, of the present capture
};

static void add_line(struct ps_buffer *buffer, struct ps_text line)
{
    ps_buffer_add_fields(buffer, line);
    ps_buffer_add_byte(buffer, '\n');
}

static void decide(struct ps_tick_selection *selection, bool keep)
{
    ps_buffer_add(&selection->output->buffer,
                  ps_buffer_text(keep ? &selection->if_kept : &selection->if_dropped));
    selection->if_kept.length = selection->if_dropped.length = 0;
    selection->verdict = keep ? KEPT : DROPPED;
}

static void judge(struct ps_tick_selection *selection, const struct ps_sample *sample)
{
    bool keep = false;
    for (size_t i = 0; i < selection->subject_thread.pairs.count; i++) {
        struct ps_query *pair = selection->subject_thread.pairs.queries[i];
        keep |= ps_query_search(pair, sample->stack) && !ps_query_is_ambiguous(pair);
    }
    decide(selection, keep);
    if (!keep)
        return;
    selection->frame_count += selection->tick_count++ == 0 || sample->frame != selection->last_frame;
    selection->last_frame = sample->frame;
}

static void visit_sample(void *context, const struct ps_sample *sample, const struct ps_thread_info *thread,
                         bool is_subject)
{
    (void)thread;
    struct ps_tick_selection *selection = context;
    if (selection->verdict == BETWEEN_TICKS)
        selection->verdict = UNDECIDED;
    if (is_subject)
        judge(selection, sample);
    else
        ps_subject_thread_glance(&selection->subject_thread, sample->stack);
    if (selection->verdict != DROPPED && !ps_is_left_out(sample))
        add_line(selection->verdict == KEPT ? &selection->output->buffer : &selection->if_kept, sample->line);
}

static void end_tick(void *context)
{
    struct ps_tick_selection *selection = context;
    decide(selection, false);
    selection->verdict = BETWEEN_TICKS;
}

static bool end_capture(struct ps_tick_selection *selection, struct ps_error *error)
{
    ps_tick_tracker_end(selection->subject_thread.ticks);
    const struct ps_span whole = ps_overview_present_span(selection->subject_thread.overview);
    if (whole.ticks == 0)
        return true;
    const double us = ps_ratio((double)whole.us * (double)selection->tick_count, whole.ticks) + 0.5;
    struct ps_note_draft span = ps_note_start(PS_NOTE_SPAN);
    ps_note_add_number(&span, "ticks", selection->tick_count);
    ps_note_add_number(&span, "us", us < 0x1p64 ? (uint64_t)us : UINT64_MAX);
    ps_note_add_number(&span, "frames", whole.lacks_frames ? 0 : selection->frame_count);
    selection->tick_count = selection->frame_count = 0;
    const struct ps_sink writer = ps_stream_writer(selection->output);
    return ps_sink_send(&writer, &span, error);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_tick_selection *selection = context;
    if ((note->kind == PS_NOTE_START && !end_capture(selection, error)) ||
        !ps_subject_thread_note(&selection->subject_thread, note, error))
        return false;
    // An earlier selection's span no longer holds.
    if (note->kind == PS_NOTE_SPAN)
        return true;
    if (selection->verdict == UNDECIDED)
        add_line(&selection->if_dropped, note->line);
    add_line(selection->verdict == UNDECIDED ? &selection->if_kept : &selection->output->buffer, note->line);
    return ps_output_drain(selection->output, error);
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    const struct ps_tick_selection *selection = context;
    return ps_tick_tracker_sample(selection->subject_thread.ticks, sample, error) &&
           ps_output_drain(selection->output, error);
}

struct ps_sink ps_tick_selection_sink(struct ps_tick_selection *selection)
{
    return (struct ps_sink){selection, take_note, take_sample, .ignores_words = true};
}

struct ps_tick_selection *ps_tick_selection_create(const struct ps_tick_options *options,
                                                   struct ps_output *output)
{
    struct ps_tick_selection *selection = ps_alloc(1, sizeof *selection);
    selection->subject_thread =
        ps_subject_thread_start(options, (struct ps_tick_visitor){selection, visit_sample, end_tick});
    selection->output = output;
    return selection;
}

void ps_tick_selection_destroy(struct ps_tick_selection *selection)
{
    if (!selection)
        return;
    ps_subject_thread_free(&selection->subject_thread);
    ps_buffer_free(&selection->if_kept);
    ps_buffer_free(&selection->if_dropped);
    free(selection);
}

bool ps_tick_selection_finish(struct ps_tick_selection *selection, struct ps_error *error)
{
    const bool ok = end_capture(selection, error);
    ps_overview_finish(selection->subject_thread.overview);
    return ok && ps_subject_thread_check(&selection->subject_thread, error);
}
