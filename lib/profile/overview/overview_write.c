// Printing the overview, as text or JSON.
#include "profstream/profile/overview/captures.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

static struct ps_note note_of(const char *line)
{
    return (struct ps_note){PS_NOTE_OTHER, ps_text_of(line ? line : "#")};
}

static double seconds_of(const struct ps_span *span)
{
    return (double)span->us / 1e6;
}

static double rate_hz(const struct ps_span *span)
{
    return ps_ratio((double)span->ticks * 1e6, span->us);
}

// Text

// Adds `, WORDS VALUE` if the note has the key.
static void add_fact(struct ps_buffer *line, const struct ps_note *note, const char *key, const char *words)
{
    char *value = ps_note_string(note, key);
    if (value)
        ps_buffer_format(line, "%s%s%s", line->length ? ", " : "", words, value);
    free(value);
}

// Writes the line, unless it is empty, and empties it.
static void write_fact(struct ps_table *table, const char *topic, struct ps_buffer *line)
{
    if (line->length)
        ps_table_fact(table, topic, "%s", ps_buffer_string(line));
    ps_buffer_free(line);
}

static bool is_system_image(const struct ps_overview *overview, const struct ps_note *image)
{
    char *module = ps_note_string(image, "module"), *label = ps_format("[%s]", module ? module : "");
    const bool is_system = ps_code_kind_of(ps_overview_system(overview), ps_text_of(label)) != PS_CODE_OWN;
    free(label);
    free(module);
    return is_system;
}

static void write_program(const struct ps_overview *overview, struct ps_table *table,
                          const struct ps_capture_facts *capture)
{
    size_t left_out = 0;
    struct ps_buffer line = {0};
    const struct ps_note header = note_of(capture->header);
    add_fact(&line, &header, "sha256", "sha256 ");
    write_fact(table, "Program", &line);
    for (size_t i = 0; i < capture->image_count; i++) {
        const struct ps_note image = note_of(capture->images[i]);
        if (i > 0 && ps_table_is_brief(ps_table_style_of(table)) && is_system_image(overview, &image)) {
            left_out++;
            continue;
        }
        add_fact(&line, &image, "build", "");
        add_fact(&line, &image, "version", "code version ");
        add_fact(&line, &image, "layout", "layout ");
        write_fact(table, "Build", &line);
        add_fact(&line, &image, ps_note_value(&image, "path").bytes ? "path" : "module", "");
        add_fact(&line, &image, "id", "id ");
        write_fact(table, "Image", &line);
    }
    if (left_out)
        ps_table_fact(table, "", "and %zu of the system's (see --show-all)", left_out);
}

static void add_covered(struct ps_buffer *line, uint64_t count, bool is_selected,
                        const struct ps_interval *bounds)
{
    ps_buffer_format(line, "%" PRIu64 "%s", count, is_selected ? " selected" : "");
    if (bounds && bounds->known)
        ps_buffer_format(line, " (%" PRIu64 " to %" PRIu64 ")", bounds->first, bounds->last);
}

// `capture` is NULL for the sum of several.
static void write_span(struct ps_table *table, const struct ps_span *span,
                       const struct ps_capture_facts *capture)
{
    struct ps_buffer line = {0};
    add_covered(&line, span->ticks, span->is_selected, capture ? &capture->extent.ticks : NULL);
    if (span->us)
        ps_buffer_format(&line, " in %.2f s, at %.0f Hz", seconds_of(span), rate_hz(span));
    const struct ps_note header = note_of(capture ? capture->header : NULL);
    uint64_t period_us = 0;
    if (ps_note_number(&header, "period_us", &period_us) && period_us)
        ps_buffer_format(&line, "; asked for %.0f Hz", ps_ratio(1e6, period_us));
    write_fact(table, "Ticks", &line);

    if (span->frames)
        add_covered(&line, span->frames, span->is_selected, capture ? &capture->extent.frames : NULL);
    else
        ps_buffer_add_string(&line, "none; to get them, use ps-record --frame-call or ps-frames --boundary");
    if (span->frames && !span->lacks_frames && !span->is_merged)
        ps_buffer_format(&line, span->is_selected ? ", with %.2f ms of each" : ", %.2f ms each",
                         ps_ratio((double)span->us / 1000, span->frames));
    write_fact(table, "Frames", &line);
}

// The figures of a `#recorded` note, each with no value if the note does not give it.
struct recording_summary {
    struct ps_cell ticks, seconds, rate_hz, kept, dropped, fidelity, threads_seen, threads_present, coverage,
        held_us, overhead, longest_hold_us;
};

static struct ps_cell count_of(const struct ps_note *note, const char *key)
{
    uint64_t count = 0;
    const bool known = ps_note_number(note, key, &count);
    return ps_cell_if(known, ps_cell_count(count));
}

static struct ps_cell share_of(struct ps_cell part, double whole, double scale)
{
    return ps_cell_if(part.kind && whole > 0, ps_cell_real((double)part.count * scale / PS_MAX(whole, 1)));
}

static struct recording_summary summary_of(const struct ps_note *note)
{
    const struct ps_cell us = count_of(note, "us");
    struct recording_summary summary = {
        .ticks = count_of(note, "ticks"),
        .seconds = share_of(us, 1e6, 1),
        .kept = count_of(note, "kept"),
        .dropped = count_of(note, "dropped"),
        .threads_seen = count_of(note, "threads_seen"),
        .threads_present = count_of(note, "threads_present"),
        .held_us = count_of(note, "held_us"),
        .longest_hold_us = count_of(note, "longest_hold_us"),
    };
    const double taken =
        summary.dropped.kind ? (double)summary.kept.count + (double)summary.dropped.count : 0;
    summary.rate_hz = share_of(summary.ticks, (double)us.count, 1e6);
    summary.fidelity = share_of(summary.kept, taken, 100);
    summary.coverage = share_of(summary.threads_seen, (double)summary.threads_present.count, 100);
    // A recorder's cost may be more than the time for which it held threads.
    const struct ps_cell cost_us = count_of(note, "cost_us");
    summary.overhead = share_of(cost_us.kind ? cost_us : summary.held_us, (double)us.count, 100);
    return summary;
}

static void write_recording_summary(struct ps_table *table, const struct ps_capture_facts *capture)
{
    const struct ps_note note = note_of(capture->recorded);
    const struct recording_summary summary = summary_of(&note);
    struct ps_buffer line = {0};
    if (summary.ticks.kind)
        ps_buffer_format(&line, "%" PRIu64 " tick%s", summary.ticks.count, ps_plural(summary.ticks.count));
    // Unless some were left out, the Ticks line has given their rate.
    if (summary.rate_hz.kind && (summary.ticks.count != capture->span.ticks || !capture->span.us))
        ps_buffer_format(&line, " in %.2f s, at %.1f Hz", summary.seconds.real, summary.rate_hz.real);
    add_fact(&line, &note, "clamped", "after clamping ");
    write_fact(table, "Recorded", &line);
    if (summary.fidelity.kind)
        ps_table_fact(table, "Fidelity", "%.1f%%: %" PRIu64 " samples kept, %" PRIu64 " dropped",
                      summary.fidelity.real, summary.kept.count, summary.dropped.count);
    if (summary.coverage.kind)
        ps_table_fact(table, "Coverage", "%.1f%%: %" PRIu64 " of %" PRIu64 " threads seen",
                      summary.coverage.real, summary.threads_seen.count, summary.threads_present.count);
    if (summary.overhead.kind)
        ps_buffer_format(&line, "%.2f%%: ", summary.overhead.real);
    if (summary.held_us.kind)
        ps_buffer_format(&line, "threads held for %.1f ms in all", (double)summary.held_us.count / 1000);
    if (summary.longest_hold_us.kind)
        ps_buffer_format(&line, "%slongest hold %" PRIu64 " us", line.length ? ", " : "",
                         summary.longest_hold_us.count);
    write_fact(table, "Overhead", &line);
}

void ps_overview_write_details(const struct ps_overview *overview, struct ps_table *table)
{
    if (ps_table_format_of(table) != PS_TABLE_TEXT || ps_overview_sample_count(overview) == 0)
        return;
    const size_t count = ps_overview_capture_count(overview);
    for (size_t i = 0; i < count; i++) {
        const struct ps_capture_facts *capture = ps_overview_capture(overview, i);
        ps_table_gap(table);
        if (count > 1)
            ps_table_title(table, "Capture %zu of %zu", i + 1, count);
        else
            ps_table_title(table, "Capture");
        write_program(overview, table, capture);
        if (count > 1 && capture->extent.samples)
            write_span(table, &capture->span, capture);
        else if (count > 1)
            ps_table_fact(table, "Ticks", "none");
        write_recording_summary(table, capture);
    }
    ps_threads_write(overview, table);
}

// JSON

static void put_strings(struct ps_table *table, const struct ps_note *note, const char *const *keys)
{
    for (; *keys; keys++) {
        char *value = ps_note_string(note, *keys);
        ps_table_member(table, *keys, ps_cell_text(ps_text_of(value)));
        free(value);
    }
}

static void put_span(struct ps_table *table, const struct ps_span *span)
{
    ps_table_member(table, "ticks", ps_cell_count(span->ticks));
    ps_table_member(table, "ticks_present", ps_cell_count(span->ticks_present));
    ps_table_member(table, "us", ps_cell_count(span->us));
    ps_table_member(table, "seconds", ps_cell_real(seconds_of(span)));
    ps_table_member(table, "rate_hz", ps_cell_if(span->us > 0, ps_cell_real(rate_hz(span))));
    ps_table_member(table, "frames", ps_cell_count(span->frames));
}

static void put_bounds(struct ps_table *table, const char *first, const char *last,
                       const struct ps_interval *bounds)
{
    ps_table_member(table, first, ps_cell_if(bounds->known, ps_cell_count(bounds->first)));
    ps_table_member(table, last, ps_cell_if(bounds->known, ps_cell_count(bounds->last)));
}

static void put_recording_summary(struct ps_table *table, const struct ps_capture_facts *capture)
{
    static const char *const text_keys[] = {"clamped", NULL};
    if (!capture->recorded) {
        ps_table_member(table, "recorded", (struct ps_cell){0});
        return;
    }
    const struct ps_note note = note_of(capture->recorded);
    const struct recording_summary summary = summary_of(&note);
    ps_table_open_object(table, "recorded");
    ps_table_member(table, "ticks", summary.ticks);
    ps_table_member(table, "seconds", summary.seconds);
    ps_table_member(table, "rate_hz", summary.rate_hz);
    ps_table_member(table, "kept", summary.kept);
    ps_table_member(table, "dropped", summary.dropped);
    ps_table_member(table, "fidelity_percent", summary.fidelity);
    ps_table_member(table, "threads_seen", summary.threads_seen);
    ps_table_member(table, "threads_present", summary.threads_present);
    ps_table_member(table, "coverage_percent", summary.coverage);
    ps_table_member(table, "held_us", summary.held_us);
    ps_table_member(table, "overhead_percent", summary.overhead);
    ps_table_member(table, "longest_hold_us", summary.longest_hold_us);
    put_strings(table, &note, text_keys);
    ps_table_close_object(table);
}

static void put_capture(struct ps_table *table, const struct ps_capture_facts *capture)
{
    static const char *const header_keys[] = {"sha256", NULL};
    static const char *const image_keys[] = {"module", "sha256",  "build_id", "base", "id",
                                             "build",  "version", "layout",   "path", NULL};
    const struct ps_note header = note_of(capture->header);
    uint64_t period_us = 0;
    const bool has_period = ps_note_number(&header, "period_us", &period_us);
    ps_table_open_object(table, NULL);
    put_strings(table, &header, header_keys);
    ps_table_member(table, "period_us", ps_cell_if(has_period, ps_cell_count(period_us)));
    put_span(table, &capture->span);
    put_bounds(table, "first_tick", "last_tick", &capture->extent.ticks);
    put_bounds(table, "first_frame", "last_frame", &capture->extent.frames);
    put_recording_summary(table, capture);
    ps_table_open_list(table, "images");
    for (size_t i = 0; i < capture->image_count; i++) {
        const struct ps_note image = note_of(capture->images[i]);
        ps_table_open_object(table, NULL);
        put_strings(table, &image, image_keys);
        ps_table_close_object(table);
    }
    ps_table_close_list(table);
    ps_table_close_object(table);
}

static void put_thread(struct ps_table *table, const struct ps_thread_info *thread)
{
    ps_table_open_object(table, NULL);
    ps_table_member(table, "tid", ps_cell_count(thread->tid));
    ps_table_member(table, "main", ps_cell_truth(thread->is_main));
    ps_table_member(table, "samples", ps_cell_count(thread->samples));
    ps_table_member(table, "outside", ps_cell_count(thread->outside));
    ps_table_member(table, "broken", ps_cell_count(thread->broken));
    ps_table_member(table, "by_rule", ps_cell_count(thread->by_rule));
    ps_table_member(table, "searched", ps_cell_count(thread->samples - thread->by_rule - thread->broken));
    ps_table_member(table, "waiting", ps_cell_count(thread->waiting));
    ps_table_member(table, "queued", ps_cell_count(thread->queued));
    ps_table_member(table, "exit_tick", ps_cell_if(thread->has_exited, ps_cell_count(thread->exit_tick)));
    ps_table_member(table, "name", ps_cell_text(ps_text_of(thread->name)));
    ps_table_member(table, "start", ps_cell_text(ps_text_of(thread->start)));
    ps_table_close_object(table);
}

static void put_overview(const struct ps_overview *overview, struct ps_table *table)
{
    const struct ps_span span = ps_overview_span(overview);
    ps_table_member(table, "samples", ps_cell_count(ps_overview_sample_count(overview)));
    put_span(table, &span);
    ps_table_member(table, "ms_per_frame", ps_overview_per_frame(overview, (double)span.us / 1000));
    ps_table_open_list(table, "captures");
    for (size_t i = 0; i < ps_overview_capture_count(overview); i++)
        put_capture(table, ps_overview_capture(overview, i));
    ps_table_close_list(table);
    ps_table_open_list(table, "threads");
    for (uint32_t rank = 0; rank < ps_overview_thread_count(overview); rank++)
        put_thread(table, ps_overview_thread(overview, rank));
    ps_table_close_list(table);
}

// Every format

// Returns what limits the figures, for the caller to free, or NULL.
static char *find_caveat(const struct ps_span *span)
{
    if (span->is_merged)
        return ps_format("a thread has more samples than there are ticks, so there is no ms per frame; "
                         "keep the # lines when you join captures");
    if (span->frames && span->lacks_frames)
        return ps_format(
            "the frame count advances in only some of the captures, so there is no ms per frame");
    return NULL;
}

static void write_caveat(struct ps_table *table, char *caveat, const struct ps_error *error)
{
    if (caveat && ps_table_format_of(table) == PS_TABLE_TEXT)
        ps_table_fact(table, "Note", "%s", caveat);
    else if (caveat)
        ps_warn(error, "%s", caveat);
    free(caveat);
}

void ps_overview_write(const struct ps_overview *overview, struct ps_table *table,
                       const struct ps_error *error)
{
    const struct ps_span span = ps_overview_span(overview);
    const bool has_text =
        ps_table_format_of(table) == PS_TABLE_TEXT && ps_overview_sample_count(overview) > 0;
    put_overview(overview, table);
    if (has_text)
        write_span(table, &span,
                   ps_overview_capture_count(overview) == 1 ? ps_overview_capture(overview, 0) : NULL);
    if (has_text && ps_overview_capture_count(overview) > 1)
        ps_table_fact(table, "Captures", "%zu, taken together", ps_overview_capture_count(overview));
    if (span.ticks_present < span.ticks)
        write_caveat(table,
                     ps_format("%" PRIu64 " of %" PRIu64 " ticks are present: percentages are of those, "
                               "and ms per frame is over the whole span",
                               span.ticks_present, span.ticks),
                     error);
    write_caveat(table, find_caveat(&span), error);
}
