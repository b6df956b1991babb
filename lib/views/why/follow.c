// The log of the whole stream says when a long frame has ended. The last seconds of the stream, which are
// kept in a window, then go through a log and a search for causes of their own. Only the stream's clock is
// used, so a saved stream gives the same lines as a live one.
#include "follow.h"

#include "causes.h"
#include "write.h"

#include "profstream/base/alloc.h"

// A frame is judged at the second step after its end, when what followed it is known too.
enum { STEP_US = 250000, WINDOW_US = 15000000, MOST_WINDOW_BYTES = 32 << 20 };
enum { LEAST_FRAMES = 20 }; // to tell what is ordinary, and where start-up ends

// A note or a sample. Its line or its stack follows it.
struct record {
    uint64_t tick, time_us, frame, flags, ip, stack_hash;
    uint32_t tid, length;
    enum ps_note_kind kind;
    bool is_note;
};

struct ps_why_follower {
    struct ps_why *why;
    struct ps_sink log_sink;
    struct ps_time_filter time_filter;
    struct ps_buffer lasting; // the records of the notes that hold for the whole capture
    struct ps_buffer window;  // the other records, from `window_start` on
    size_t window_start;
    double threshold_us;
    uint64_t threshold_frames; // that it was chosen from
    bool has_lines;

    struct progress {
        uint64_t tick, time_us, step_us; // the last is the time of the latest step
        uint64_t judged_us, due_us;      // the frames that start between these are judged next
        uint64_t longest_due_us;
        uint64_t written_us; // the end of the latest stutter
    } capture;
};

// The window

static void keep(struct ps_buffer *records, struct record record, struct ps_text text)
{
    record.length = (uint32_t)text.length;
    ps_buffer_add(records, PS_KEY(record));
    ps_buffer_add(records, text);
}

static void forget_before(struct ps_why_follower *follower, uint64_t us)
{
    struct ps_buffer *window = &follower->window;
    for (struct record record; follower->window_start < window->length;
         follower->window_start += sizeof record + record.length) {
        memcpy(&record, window->bytes + follower->window_start, sizeof record);
        if (record.time_us >= us && window->length - follower->window_start <= MOST_WINDOW_BYTES)
            break;
    }
    if (follower->window_start > window->length / 2) {
        window->length -= follower->window_start;
        memmove(window->bytes, window->bytes + follower->window_start, window->length);
        follower->window_start = 0;
    }
}

// Threads may come and go for hours, so their notes are not kept, but made anew for those in the window.
static bool introduce(const struct ps_frame_log *whole, struct ps_frame_log *log, uint32_t tid,
                      struct ps_error *error)
{
    if (ps_overview_index(log->overview, tid) != UINT32_MAX)
        return true;
    const struct ps_thread_info *thread = ps_frame_log_thread(whole, ps_overview_index(whole->overview, tid));
    const struct ps_sink sink = ps_frame_log_sink(log);
    struct ps_note_draft note = ps_note_start(PS_NOTE_THREAD);
    ps_note_add_number(&note, "tid", tid);
    ps_note_add_text(&note, "name", ps_text_of(thread->name));
    return ps_sink_send(&sink, &note, error);
}

static bool replay(const struct ps_frame_log *whole, const struct ps_buffer *records, size_t at,
                   struct ps_frame_log *log, struct ps_error *error)
{
    const struct ps_sink sink = ps_frame_log_sink(log);
    bool ok = true;
    for (struct record record; ok && at < records->length; at += sizeof record + record.length) {
        memcpy(&record, records->bytes + at, sizeof record);
        const struct ps_text text = {records->bytes + at + sizeof record, record.length};
        const struct ps_sample sample = {
            record.tick, record.time_us, record.frame,  record.flags,
            record.ip,   record.tid,     .stack = text, .stack_hash = record.stack_hash};
        ok = record.is_note
                 ? ps_sink_note(&sink, &(struct ps_note){record.kind, text}, error)
                 : introduce(whole, log, record.tid, error) && ps_sink_sample(&sink, &sample, error);
    }
    return ok;
}

// Judging

// Says whether the capture has frames, or its recorder has announced some. If not, stalls stand for them.
static bool expects_frames(const struct ps_frame_log *log)
{
    return log->timing.has_advanced || log->timing.frameless_captures + 1 < log->timing.captures ||
           log->call || log->is_from_display || log->boundary.query || log->is_selection;
}

// Each frame is given the cause that it lost most to.
static void write_due(struct ps_why_follower *follower, struct ps_why *recent)
{
    struct progress *capture = &follower->capture;
    struct ps_blame blame;
    ps_spool_rewind(&recent->blames);
    ps_spool_rewind(&recent->log->slow_frames);
    bool has_blame = ps_why_next_blame(recent, &blame);
    double *lost_us = ps_alloc(recent->cause_count + 1, sizeof *lost_us);
    for (struct ps_video_frame frame; ps_spool_next_into(&recent->log->slow_frames, &frame, sizeof frame);) {
        const struct ps_cause *cause = NULL;
        memset(lost_us, 0, recent->cause_count * sizeof *lost_us);
        for (; has_blame && blame.frame.start_us == frame.start_us;
             has_blame = ps_why_next_blame(recent, &blame)) {
            lost_us[blame.cause] += blame.lost_us;
            if (!cause || lost_us[blame.cause] > lost_us[cause - recent->causes])
                cause = &recent->causes[blame.cause];
        }
        // Only its end shows that a stall is over, and two windows may place that a little apart.
        const bool is_stall = !recent->log->has_frames;
        const uint64_t us = frame.start_us + (is_stall ? frame.us : 0);
        if (us < capture->judged_us || us >= capture->due_us ||
            (is_stall && frame.start_us < capture->written_us))
            continue;
        (recent->options.style.format == PS_TABLE_TEXT
             ? ps_why_write_stutter_text
             : ps_why_write_stutter_data)(recent, &frame, cause, follower->why->options.follow);
        capture->written_us = frame.start_us + frame.us;
        follower->has_lines = true;
    }
    free(lost_us);
}

static bool judge(struct ps_why_follower *follower, struct ps_error *error)
{
    const struct ps_frame_log *whole = follower->why->log;
    struct ps_why_options options = follower->why->options;
    options.frames.finds_stalls = !expects_frames(whole);
    if (!options.frames.finds_stalls) {
        options.frames.has_threshold = true;
        options.frames.threshold_ms = follower->threshold_us / 1000;
    }
    // A window may lack the thread or the function that an option names. It then has no lines. The report on
    // the whole stream gives any warning or error that matters.
    struct ps_error quiet = {0};
    struct ps_why recent = {options, ps_frame_log_create(&options.frames), .follower = NULL};
    if (replay(whole, &follower->lasting, 0, recent.log, &quiet) &&
        replay(whole, &follower->window, follower->window_start, recent.log, &quiet) &&
        ps_frame_log_finish(recent.log, &quiet) && ps_why_find_causes(&recent, &quiet))
        write_due(follower, &recent);
    ps_why_free_causes(&recent);
    ps_frame_log_destroy(recent.log);
    return ps_output_flush(options.follow, error);
}

static bool step(struct ps_why_follower *follower, struct ps_error *error)
{
    struct ps_frame_log *log = follower->why->log;
    struct progress *capture = &follower->capture;
    const bool has_frames = expects_frames(log);
    // The threshold takes a sort, and hardly moves once there are many frames.
    if (log->timing.whole >= follower->threshold_frames + follower->threshold_frames / 64) {
        follower->threshold_us = ps_frame_log_threshold_so_far(log);
        follower->threshold_frames = log->timing.whole;
    }
    if (!has_frames || log->timing.whole >= LEAST_FRAMES || log->is_selection) {
        const bool may_be_slow =
            !has_frames || log->is_selection || (double)capture->longest_due_us > follower->threshold_us;
        if (may_be_slow && !judge(follower, error))
            return false;
        capture->judged_us = capture->due_us;
        capture->longest_due_us = 0;
    }
    capture->longest_due_us = PS_MAX(capture->longest_due_us, log->timing.longest_us);
    log->timing.longest_us = 0;
    capture->due_us = has_frames ? log->timing.frame.start_us : capture->time_us;
    capture->step_us = capture->time_us;
    forget_before(follower, capture->judged_us - PS_MIN(capture->judged_us, WINDOW_US));
    return true;
}

static bool end_capture(struct ps_why_follower *follower, struct ps_error *error)
{
    follower->threshold_us = ps_frame_log_threshold_so_far(follower->why->log);
    follower->capture.due_us = UINT64_MAX;
    const bool ok = follower->window.length == 0 || judge(follower, error);
    follower->lasting.length = follower->window.length = follower->window_start = 0;
    follower->capture = (struct progress){0};
    return ok;
}

// Reading

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_why_follower *follower = context;
    if (note->kind == PS_NOTE_START && !end_capture(follower, error))
        return false;
    const struct record record = {.time_us = follower->capture.time_us, .kind = note->kind, .is_note = true};
    switch (note->kind) {
    case PS_NOTE_CAPTURE:
    case PS_NOTE_PROCESS:
    case PS_NOTE_MODULE:
    case PS_NOTE_IMAGE:
    case PS_NOTE_FUNCTION:
    case PS_NOTE_FRAMES:
    case PS_NOTE_SELECTION:
        keep(&follower->lasting, record, note->line);
        break;
    case PS_NOTE_THREAD:
        break;
    default:
        keep(&follower->window, record, note->line);
        forget_before(follower, 0);
    }
    return ps_sink_note(&follower->log_sink, note, error);
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_why_follower *follower = context;
    struct progress *capture = &follower->capture;
    if (!ps_sink_sample(&follower->log_sink, sample, error))
        return false;
    if (sample->tick != capture->tick) {
        capture->tick = sample->tick;
        capture->time_us = sample->time_us;
        if (capture->time_us >= capture->step_us + STEP_US && !step(follower, error))
            return false;
    }
    keep(&follower->window,
         (struct record){sample->tick, sample->time_us, sample->frame, sample->flags, sample->ip,
                         ps_sample_stack_hash(sample), .tid = sample->tid},
         sample->stack);
    forget_before(follower, 0);
    return true;
}

struct ps_sink ps_why_follower_sink(struct ps_why_follower *follower)
{
    return ps_time_filter_sink(&follower->time_filter,
                               (struct ps_sink){follower, take_note, take_sample, .ignores_words = true});
}

bool ps_why_follower_finish(struct ps_why_follower *follower, struct ps_error *error)
{
    if (!ps_time_filter_check(&follower->time_filter, error) || !end_capture(follower, error))
        return false;
    const struct ps_why_options *options = &follower->why->options;
    if (follower->has_lines && options->style.format == PS_TABLE_TEXT)
        ps_buffer_add_byte(&options->follow->buffer, '\n');
    return true;
}

struct ps_why_follower *ps_why_follower_create(struct ps_why *why)
{
    struct ps_why_follower *follower = ps_alloc(1, sizeof *follower);
    follower->why = why;
    follower->log_sink = ps_frame_log_sink(why->log);
    follower->time_filter.range = why->options.frames.range;
    ps_why_write_follow_heading(&why->options);
    return follower;
}

void ps_why_follower_destroy(struct ps_why_follower *follower)
{
    if (!follower)
        return;
    ps_buffer_free(&follower->lasting);
    ps_buffer_free(&follower->window);
    free(follower);
}
