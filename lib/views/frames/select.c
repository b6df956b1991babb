// Passing on the samples of slow frames.
#include "model.h"

#include "profstream/stream/stream.h"

#include <math.h>

struct selection {
    const struct ps_frames *frames;
    struct ps_output *output;
    uint64_t ticks, us, count; // of the present capture
    bool has_any;
    struct ps_error reported_at_finish;
};

static void write_span(struct selection *selection)
{
    struct ps_note_draft span = ps_note_start(PS_NOTE_SPAN);
    ps_note_add_number(&span, "ticks", selection->ticks);
    ps_note_add_number(&span, "us", selection->us);
    ps_note_add_number(&span, "frames", selection->count);
    const struct ps_sink writer = ps_stream_writer(selection->output);
    ps_sink_send(&writer, &span, &selection->reported_at_finish);
    selection->ticks = selection->us = selection->count = 0;
}

static void visit_record(void *context, const struct ps_video_frame *frame, const struct ps_spooled *record)
{
    struct selection *selection = context;
    if (selection->output->failure)
        return;
    if (record->kind == PS_KEPT_NOTE ||
        (record->kind == PS_KEPT_LINE && ps_frames_is_slow(selection->frames, frame))) {
        ps_buffer_add(&selection->output->buffer, record->bytes);
        ps_buffer_add_byte(&selection->output->buffer, '\n');
    }
    if (record->kind == PS_KEPT_END_CAPTURE)
        write_span(selection);
    ps_output_drain(selection->output, &selection->reported_at_finish);
}

static void end_frame(void *context, const struct ps_video_frame *frame)
{
    struct selection *selection = context;
    if (!ps_frames_is_slow(selection->frames, frame))
        return;
    selection->ticks += frame->ticks;
    selection->us += frame->us;
    selection->count++;
    selection->has_any = true;
}

bool ps_frames_select(struct ps_frames *frames, struct ps_output *output, struct ps_error *error)
{
    struct selection selection = {.frames = frames, .output = output};
    if (!ps_frames_replay(frames, (struct ps_frames_visitor){&selection, visit_record, end_frame}, error))
        return false;
    if (!selection.has_any && frames->timing.captures > 0 && isfinite(frames->threshold_us))
        ps_warn(error, "no frame took longer than %.2f ms; see --slower-than", frames->threshold_us / 1000);
    return ps_output_flush(output, error);
}
