// Fuzzes the sinks of the table tools with streams. Counts must be conserved, and each format well formed.
#include "fuzz.h"

#include "profstream/views/calls/calls.h"
#include "profstream/views/diff/diff.h"
#include "profstream/views/export/export.h"
#include "profstream/views/fold/fold.h"
#include "profstream/views/frames/frames.h"
#include "profstream/views/tally/tally.h"
#include "profstream/views/tick/tick.h"
#include "profstream/views/why/why.h"

struct run {
    struct ps_text stream;
    unsigned knobs;
    struct ps_table_style style;
    struct ps_subject_choice subject;
    const char *const *function;
    struct ps_output output;
    struct ps_error error;
    uint64_t samples;
    // Requires what must hold of the output.
    void (*check)(const struct run *run, struct ps_text output);
};

static bool flip(struct run *run)
{
    return fuzz_choose(&run->knobs, 2);
}

// As in the tools, a report covers the samples before the first damaged line.
static bool feed(struct run *run, struct ps_sink sink)
{
    bool ok = false;
    run->samples = fuzz_feed(run->stream, PS_STAGE_RESOLVED, sink, &ok);
    return ok || run->samples > 0;
}

static uint64_t count_in(struct ps_text text)
{
    uint64_t count = 0;
    REQUIRE(ps_text_decimal(text, &count));
    return count;
}

static void check_table(const struct run *run, struct ps_text output)
{
    fuzz_check_table(output, run->style.format);
}

static void check_gzip(const struct run *run, struct ps_text output)
{
    (void)run;
    REQUIRE(ps_text_starts(output, "\x1f\x8b"));
}

static void check_self_times(const struct run *run, struct ps_text output)
{
    check_table(run, output);
    uint64_t sum = 0;
    for (struct ps_text line, tid, table, samples; ps_text_split(&output, '\n', &line);)
        if (ps_text_split(&line, '\t', &tid) && ps_text_split(&line, '\t', &table) &&
            ps_text_split(&line, '\t', &samples) && ps_text_is(table, "self"))
            sum += count_in(samples);
    REQUIRE(sum == run->samples);
}

static void check_folded(const struct run *run, struct ps_text output)
{
    fuzz_check_table(output, PS_TABLE_TEXT);
    uint64_t sum = 0;
    for (struct ps_text line; ps_text_split(&output, '\n', &line) && output.bytes;) {
        const char *space = ps_text_find_last(line, " ");
        REQUIRE(space);
        sum += count_in(ps_text_between(space + 1, line.bytes + line.length));
    }
    REQUIRE(sum == run->samples);
}

static void check_selection(const struct run *run, struct ps_text output)
{
    const struct ps_sink nowhere = {.ignores_words = true};
    REQUIRE(fuzz_feed(output, PS_STAGE_RESOLVED, nowhere, NULL) <= run->samples);
}

static bool run_tally(struct run *run)
{
    struct ps_tally_options options = {run->style, .merge_threads = flip(run)};
    options.by_address = flip(run);
    options.cutoffs = flip(run);
    if (run->style.format == PS_TABLE_TSV && !run->style.has_top)
        run->check = check_self_times;
    struct ps_tally *tally = ps_tally_create(&options);
    const bool ok = feed(run, ps_tally_sink(tally)) && ps_tally_write(tally, &run->output, &run->error);
    ps_tally_destroy(tally);
    return ok;
}

static bool run_fold(struct run *run)
{
    run->check = check_folded;
    struct ps_fold_options options = {.merge_threads = flip(run)};
    options.order = flip(run) ? PS_FOLD_BY_COUNT : PS_FOLD_BY_STACK;
    struct ps_fold *fold = ps_fold_create(&options);
    const bool ok = feed(run, ps_fold_sink(fold)) && ps_fold_write(fold, &run->output, &run->error);
    ps_fold_destroy(fold);
    return ok;
}

static bool run_tick(struct run *run)
{
    const struct ps_tick_options options = {run->style, run->subject, run->function, flip(run)};
    struct ps_tick *tick = ps_tick_create(&options);
    const bool ok = feed(run, ps_tick_sink(tick)) && ps_tick_write(tick, &run->output, &run->error);
    ps_tick_destroy(tick);
    return ok;
}

static bool run_tick_selection(struct run *run)
{
    run->check = check_selection;
    const struct ps_tick_options options = {.subject = run->subject, .pairs = run->function, .pair_count = 1};
    struct ps_tick_selection *selection = ps_tick_selection_create(&options, &run->output);
    const bool ok =
        feed(run, ps_tick_selection_sink(selection)) && ps_tick_selection_finish(selection, &run->error);
    ps_tick_selection_destroy(selection);
    return ok;
}

static bool run_calls(struct run *run)
{
    struct ps_calls_options options = {run->style, run->function, flip(run), .callers = true,
                                       .callees = true};
    options.exact = flip(run);
    options.leaves = flip(run);
    struct ps_calls *calls = ps_calls_create(&options);
    const bool ok = feed(run, ps_calls_sink(calls)) && ps_calls_write(calls, &run->output, &run->error);
    ps_calls_destroy(calls);
    return ok;
}

static bool run_traces(struct run *run)
{
    struct ps_calls_options options = {
        {.format = run->style.format}, run->function, .function_count = flip(run)};
    options.exact = flip(run);
    options.last = flip(run) ? 3 : 0;
    struct ps_traces *traces = ps_traces_create(&options, &run->output);
    const bool ok = feed(run, ps_traces_sink(traces)) && ps_traces_finish(traces, &run->error);
    ps_traces_destroy(traces);
    return ok;
}

static bool run_frames(struct run *run)
{
    const unsigned mode = fuzz_choose(&run->knobs, 3);
    struct ps_frame_log_options options = {run->subject, .keeps_lines = mode == 1};
    options.boundary = flip(run) ? *run->function : NULL;
    options.has_threshold = flip(run);
    run->check = options.keeps_lines ? check_selection : check_table;
    if (mode == 2)
        run->style.format = PS_TABLE_TEXT;
    struct ps_frame_log *log = ps_frame_log_create(&options);
    bool ok = feed(run, ps_frame_log_sink(log)) && ps_frames_finish(log, &run->style, &run->error);
    if (ok && mode == 0)
        ok = ps_frames_write(log, &run->style, &run->output, &run->error);
    else if (ok)
        ok = (options.keeps_lines ? ps_frame_log_select : ps_frames_draw)(log, &run->output, &run->error);
    ps_frame_log_destroy(log);
    return ok;
}

static bool run_why(struct run *run)
{
    const struct ps_why_options options = {
        run->style, {run->subject, .has_threshold = flip(run), .threshold_ms = 10}, .files = NULL};
    struct ps_why *why = ps_why_create(&options);
    const bool ok = feed(run, ps_why_sink(why)) && ps_why_write(why, &run->output, &run->error);
    ps_why_destroy(why);
    return ok;
}

static bool run_tick_slow(struct run *run)
{
    const struct ps_frame_log_options options = {run->subject, .has_threshold = flip(run),
                                                 .threshold_ms = 10};
    struct ps_frame_log *log = ps_frame_log_create(&options);
    const bool ok =
        feed(run, ps_frame_log_sink(log)) && ps_tick_write_slow(log, &run->style, &run->output, &run->error);
    ps_frame_log_destroy(log);
    return ok;
}

static bool run_diff(struct run *run)
{
    struct ps_diff_options options = {run->style, {"before", "after"}, .merge_threads = flip(run)};
    options.folded = flip(run);
    if (options.folded)
        run->style.format = PS_TABLE_TEXT;
    struct ps_diff *diff = ps_diff_create(&options);
    struct ps_text rest = run->stream;
    run->stream = fuzz_part(&rest);
    bool ok = feed(run, ps_diff_sink(diff, PS_DIFF_BEFORE));
    run->stream = rest.length > 0 ? rest : run->stream;
    ok = ok && feed(run, ps_diff_sink(diff, PS_DIFF_AFTER)) && ps_diff_write(diff, &run->output, &run->error);
    ps_diff_destroy(diff);
    return ok;
}

static bool run_export(struct run *run)
{
    const enum ps_export_format format = (enum ps_export_format)run->style.format;
    const bool gzipped = ps_export_is_gzipped(format, "-");
    run->check = gzipped ? check_gzip : check_table;
    run->style.format = PS_TABLE_JSON;
    struct ps_exporter *export = ps_export_create(format);
    const bool ok =
        feed(run, ps_export_sink(export)) && ps_export_write(export, gzipped, &run->output, &run->error);
    ps_export_destroy(export);
    return ok;
}

void fuzz(struct ps_text bytes, unsigned knobs)
{
    static bool (*const tools[])(struct run *) = {run_tally,  run_fold,   run_tick,     run_tick_selection,
                                                  run_calls,  run_traces, run_frames,   run_diff,
                                                  run_export, run_why,    run_tick_slow};
    static const char *const functions[] = {"main", "0x401010"};
    const unsigned tool = fuzz_choose(&knobs, PS_COUNT(tools));
    struct run run = {.stream = bytes, .knobs = knobs, .output = fuzz_output(), .check = check_table};
    run.style = (struct ps_table_style){(enum ps_table_format)fuzz_choose(&run.knobs, 3), .top = 1};
    run.style.has_top = flip(&run);
    run.subject = (struct ps_subject_choice){flip(&run), 1};
    run.function = &functions[flip(&run)];
    const bool ok = tools[tool](&run);
    struct ps_buffer output = fuzz_output_close(&run.output);
    if (ok)
        run.check(&run, ps_buffer_text(&output));
    ps_buffer_free(&output);
}
