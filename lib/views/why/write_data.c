// The report as TSV or JSON: one row for each cause, then for each steady path, and then for each part of a
// trend.
#include "purposes.h"
#include "steady.h"
#include "trend.h"
#include "write.h"

#include "profstream/base/alloc.h"

enum column {
    KIND,
    TID,
    FRAMES,
    LOST_MS,
    MS_PER_FRAME,
    PERCENT,
    PERIOD_MS,
    PERIOD_FRAMES,
    EVIDENCE,
    OTHER_TID,
    FUNCTION,
    STACK,
    OTHER_STACK,
    OTHER_FUNCTION,
    PURPOSE,
    OUTSIDE,
    OUTSIDE_NAME,
    MINOR_FAULTS,
    MAJOR_FAULTS,
    START_MS, // this and the next only with --follow
    CAUSE,
    COLUMNS,
};

static const struct ps_column columns[COLUMNS] = {
    {"kind", NULL},         {"tid", NULL},
    {"frames", NULL},       {"lost_ms", NULL},
    {"ms_per_frame", NULL}, {"percent", NULL},
    {"period_ms", NULL},    {"period_frames", NULL},
    {"evidence", NULL},     {"other_tid", NULL},
    {"function", NULL},     {"stack", NULL},
    {"other_stack", NULL},  {"other_function", NULL},
    {"purpose", NULL},      {"outside", NULL},
    {"outside_name", NULL}, {"minor_faults", NULL},
    {"major_faults", NULL}, {"start_ms", NULL},
    {"cause", NULL},
};

static const char *const cause_kinds[] = {
    [PS_CAUSE_WORK] = "work", [PS_CAUSE_WAIT] = "wait", [PS_CAUSE_NO_CPU] = "no-cpu"};

static struct ps_cell cell_ms(double us)
{
    return ps_cell_real(us / 1000);
}

static struct ps_cell cell_tid(const struct ps_why *why, uint32_t thread)
{
    const struct ps_thread_info *info = ps_frame_log_thread(why->log, thread);
    return info ? ps_cell_count(info->tid) : (struct ps_cell){0};
}

static struct ps_cell cell_function(const struct ps_why *why, uint32_t label)
{
    return label == PS_NO_ID ? (struct ps_cell){0}
                             : ps_cell_text(ps_label_table_text(why->log->labels, label));
}

static struct ps_cell cell_purpose(enum ps_purpose purpose)
{
    return ps_cell_if(purpose != PS_PURPOSE_NONE, ps_cell_text(ps_text_of(ps_purpose_key(purpose))));
}

// The cell borrows `text`.
static struct ps_cell cell_path(const struct ps_why *why, const struct ps_path *path, struct ps_buffer *text)
{
    for (size_t i = 0; i < path->depth; i++) {
        if (i > 0)
            ps_buffer_add_byte(text, ';');
        ps_buffer_add(text, ps_label_table_text(why->log->labels, path->labels[i]));
    }
    return ps_cell_text(ps_buffer_text(text));
}

static void describe(const struct ps_why *why, struct ps_text label, const char *key, struct ps_table *table)
{
    ps_table_text_member(table, key, ps_overview_description(why->log->overview, label));
}

// JSON also gets the descriptions. `place` is NULL unless the row is a cause.
static void write_row(const struct ps_why *why, const struct ps_cell *cells, const struct ps_place *place,
                      struct ps_table *table)
{
    ps_table_open_row(table, cells);
    describe(why, cells[FUNCTION].text, "description", table);
    describe(why, cells[OTHER_FUNCTION].text, "other_description", table);
    if (place && place->described_caller != PS_NO_ID) {
        const struct ps_text caller = ps_label_table_text(why->log->labels, place->described_caller);
        ps_table_text_member(table, "caller", caller);
        describe(why, caller, "caller_description", table);
    }
    ps_table_close_object(table);
}

static void write_cause(const struct ps_why *why, const struct ps_cause *cause, struct ps_table *table)
{
    struct ps_buffer stack = {0}, other_stack = {0};
    struct ps_cell cells[COLUMNS] = {
        [KIND] = ps_cell_text(ps_text_of(cause_kinds[cause->kind])),
        [TID] = cell_tid(why, PS_SUBJECT_THREAD),
        [FRAMES] = ps_cell_count(cause->frames),
        [LOST_MS] = cell_ms(cause->lost_us),
        [MS_PER_FRAME] = cell_ms(ps_ratio(cause->extra_us, cause->frames)),
        [PERCENT] = ps_cell_real(cause->lost_us > 0 ? 100 * cause->lost_us / why->lost_us : 0),
        [PERIOD_MS] = ps_cell_if(cause->rhythm.period_us > 0, cell_ms(cause->rhythm.period_us)),
        [PERIOD_FRAMES] =
            ps_cell_if(cause->rhythm.period_frames > 0, ps_cell_real(cause->rhythm.period_frames)),
        [STACK] = cell_path(why, &cause->subject.path, &stack),
        [PURPOSE] = cell_purpose(ps_cause_purpose(why, cause, ps_cause_end(cause))),
        [OTHER_STACK] = cell_path(why, &cause->culprit.path, &other_stack),
    };
    const struct ps_outside_verdict outside = ps_outside_judge(&cause->outside, why->log);
    if (outside.kind != PS_OUTSIDE_NONE) {
        cells[OUTSIDE] = ps_cell_text(ps_text_of(ps_outside_kind_name(&outside)));
        const struct ps_text name =
            outside.kind == PS_OUTSIDE_FILE ? outside.obstacle.file : outside.obstacle.process;
        cells[OUTSIDE_NAME] = ps_cell_if(name.length > 0, ps_cell_text(name));
        cells[MINOR_FAULTS] = ps_cell_count(outside.minor_faults);
        cells[MAJOR_FAULTS] = ps_cell_count(outside.major_faults);
    }
    cells[FUNCTION] = cell_function(why, cause->subject.function);
    cells[OTHER_FUNCTION] = cell_function(why, cause->culprit.function);
    if (cause->evidence != PS_EVIDENCE_NONE) {
        cells[EVIDENCE] =
            ps_cell_text(ps_text_of(cause->evidence == PS_EVIDENCE_OWNER ? "owner" : "inferred"));
        cells[OTHER_TID] = cell_tid(why, cause->thread);
    }
    write_row(why, cells, ps_cause_end_place(cause), table);
    ps_buffer_free(&stack);
    ps_buffer_free(&other_stack);
}

static void write_steady(const struct ps_why *why, struct ps_steady *rows, size_t count,
                         struct ps_table *table)
{
    static const char *const kinds[] = {
        [PS_RUNNING] = "hot", [PS_QUEUED] = "queued", [PS_WAITING] = "blocked"};
    for (size_t i = 0; i < count; i++) {
        const struct ps_steady *row = &rows[i];
        const uint64_t all =
            ps_all_samples(ps_call_tree_count(&why->log->tree, PS_ORDINARY, row->thread, PS_NO_ID));
        struct ps_text function = {0};
        if (row->path.depth > 0) {
            const bool is_part = why->log->has_frames && row->activity == PS_RUNNING;
            function =
                ps_label_table_text(why->log->labels, row->path.labels[is_part ? 0 : row->path.depth - 1]);
        }
        struct ps_buffer stack = {0};
        const struct ps_cell cells[COLUMNS] = {
            [KIND] = ps_cell_text(ps_text_of(kinds[row->activity])),
            [TID] = cell_tid(why, row->thread),
            [MS_PER_FRAME] = ps_cell_if(why->log->has_frames, cell_ms(ps_why_ordinary_us(why, row->samples))),
            [PERCENT] = ps_cell_real(ps_percent(row->samples, all)),
            [FUNCTION] = ps_cell_text(function),
            [PURPOSE] = cell_purpose(row->purpose),
            [STACK] = cell_path(why, &row->path, &stack),
        };
        write_row(why, cells, NULL, table);
        ps_buffer_free(&stack);
    }
    free(rows);
}

static const char *const trend_names[PS_TREND_KINDS] = {"pacing", "slow-down", "start-up", "load"};

// A trend without parts has one row all the same.
static void write_trend(const struct ps_why *why, enum ps_trend_kind kind, struct ps_table *table)
{
    const struct ps_trend *trend = &why->trends[kind];
    const bool is_load = kind >= PS_TREND_START_UP;
    const double us = is_load ? (double)(trend->stretch.end_us - trend->stretch.start_us)
                              : trend->slow_us - trend->usual_us;
    for (size_t i = 0; trend->is_found && i < PS_MAX(trend->part_count, 1); i++) {
        const struct ps_trend_part *part = &trend->parts[i];
        struct ps_buffer stack = {0};
        struct ps_cell cells[COLUMNS] = {
            [KIND] = ps_cell_text(ps_text_of(trend_names[kind])),
            [TID] = ps_cell_if(!part->is_elsewhere, cell_tid(why, PS_SUBJECT_THREAD)),
            [FRAMES] = ps_cell_if(trend->slow_frames > 0, ps_cell_count(trend->slow_frames)),
            [EVIDENCE] = ps_cell_if(part->is_elsewhere && !is_load, ps_cell_text(ps_text_of("inferred"))),
            [STACK] = cell_path(why, &part->path, &stack),
            [PURPOSE] = trend->lacks_cpu ? ps_cell_text(ps_text_of("no-cpu")) : cell_purpose(part->purpose),
        };
        if (i < trend->part_count) {
            cells[is_load ? LOST_MS : MS_PER_FRAME] = cell_ms(us * part->path.percent / 100);
            cells[PERCENT] = ps_cell_real(part->path.percent);
            cells[FUNCTION] =
                ps_cell_text(ps_label_table_text(why->log->labels, ps_why_last_own(why, &part->path)));
        }
        write_row(why, cells, NULL, table);
        ps_buffer_free(&stack);
    }
}

static void write_trend_figures(const struct ps_why *why, struct ps_table *table)
{
    ps_table_open_list(table, "trends");
    for (enum ps_trend_kind kind = 0; kind < PS_TREND_KINDS; kind++) {
        const struct ps_trend *trend = &why->trends[kind];
        if (!trend->is_found)
            continue;
        ps_table_open_object(table, NULL);
        ps_table_member(table, "kind", ps_cell_text(ps_text_of(trend_names[kind])));
        ps_table_member(table, "start_ms", cell_ms((double)trend->stretch.start_us));
        ps_table_member(table, "end_ms", cell_ms((double)trend->stretch.end_us));
        ps_table_member(table, "short_frame_ms", ps_cell_if(trend->slow_us > 0, cell_ms(trend->usual_us)));
        ps_table_member(table, "long_frame_ms", ps_cell_if(trend->slow_us > 0, cell_ms(trend->slow_us)));
        ps_table_close_object(table);
    }
    ps_table_close_list(table);
}

static void write_summary(const struct ps_why *why, struct ps_table *table)
{
    const struct ps_frame_log *log = why->log;
    const double rate = ps_ratio(1e6 * (double)log->drawn_frames, log->drawn_us);
    ps_table_member(table, "whole_frames", ps_cell_count(log->drawn_frames));
    ps_table_member(table, "frames_per_second", ps_cell_if(rate > 0, ps_cell_real(rate)));
    ps_table_member(table, "ordinary_ms", ps_cell_if(log->ordinary_us > 0, cell_ms(log->ordinary_us)));
    ps_table_member(table, "slower_than_ms", cell_ms(log->threshold_us));
    ps_table_member(table, "slow_frames", ps_cell_count(why->log->slow.frames));
    ps_table_member(table, "worst_ms", ps_cell_if(why->log->slow.frames > 0, cell_ms(why->worst_us)));
    ps_table_member(table, "lost_ms", cell_ms(why->lost_us));
    ps_table_member(table, "unexplained_ms", cell_ms(why->unexplained_us));
    ps_table_member(table, "start_up_ms", cell_ms((double)log->start_up_us));
    ps_table_member(table, "exit_ms", cell_ms((double)log->exit_us));
    ps_table_member(table, "idle_ms", cell_ms((double)log->idle_us));
    const uint64_t first_frame_us = why->trends[PS_TREND_START_UP].first_frame_us;
    ps_table_member(table, "first_frame_ms", ps_cell_if(first_frame_us > 0, cell_ms((double)first_frame_us)));
    ps_table_member(table, "low_frames_per_second",
                    ps_cell_if(why->low_rate > 0, ps_cell_real(why->low_rate)));
    write_trend_figures(why, table);
}

void ps_why_write_follow_heading(const struct ps_why_options *options)
{
    if (options->style.format == PS_TABLE_TSV)
        ps_table_finish(ps_table_start(options->follow, &options->style, columns, COLUMNS),
                        &(struct ps_error){0});
}

void ps_why_write_stutter_data(const struct ps_why *why, const struct ps_video_frame *frame,
                               const struct ps_cause *cause, struct ps_output *output)
{
    struct ps_cell cells[COLUMNS] = {
        [KIND] = ps_cell_text(ps_text_of("stutter")),
        [TID] = cell_tid(why, PS_SUBJECT_THREAD),
        [MS_PER_FRAME] = cell_ms((double)frame->us),
        [START_MS] = cell_ms((double)frame->start_us),
    };
    if (cause) {
        cells[CAUSE] = ps_cell_text(ps_text_of(cause_kinds[cause->kind]));
        cells[FUNCTION] = cell_function(why, cause->subject.function);
        cells[OTHER_FUNCTION] = cell_function(why, cause->culprit.function);
        cells[OTHER_TID] = ps_cell_if(cause->evidence != PS_EVIDENCE_NONE, cell_tid(why, cause->thread));
    }
    ps_table_lone_row(output, &why->options.style, columns, COLUMNS, cells);
}

struct ps_table *ps_why_write_data(const struct ps_why *why, struct ps_output *output,
                                   const struct ps_error *error)
{
    struct ps_table_style style = why->options.style;
    style.has_heading_already = why->options.follow != NULL;
    struct ps_table *table =
        ps_table_start(output, &style, columns, why->options.follow ? COLUMNS : START_MS);
    const size_t top = (size_t)PS_MIN(ps_table_top(&why->options.style, 0), SIZE_MAX);
    ps_overview_write(why->log->overview, table, error);
    write_summary(why, table);
    for (size_t i = 0; i < why->cause_count && i < top; i++)
        write_cause(why, &why->causes[i], table);
    size_t count;
    struct ps_steady *rows =
        why->log->has_frames ? ps_why_frame_parts(why, top, &count) : ps_why_hot_paths(why, top, &count);
    write_steady(why, rows, count, table);
    for (enum ps_trend_kind kind = 0; kind < PS_TREND_KINDS; kind++)
        write_trend(why, kind, table);
    if (!why->log->has_frames) {
        rows = ps_why_blocked_paths(why, top, &count);
        write_steady(why, rows, count, table);
        if (ps_overview_sample_count(why->log->overview) > 0)
            ps_warn(error, "there are no whole frames, so any stalls were found from the samples alone");
    } else if (why->log->boundary.query) {
        char *caveat = ps_frame_log_describe_boundary(why->log);
        ps_warn(error, "%s", caveat);
        free(caveat);
    }
    return table;
}
