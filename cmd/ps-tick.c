// ps-tick: show what the other threads did at the same tick.
#include "cli/frames.h"

#include "profstream/base/alloc.h"
#include "profstream/views/tick/tick.h"

enum { PAIR = 1, SELECT, SLOW };

static const struct cli_option own_options[] = {
    {PAIR, "pair", "FUNCTION", "also show the ticks in this name or 0xADDRESS", 0},
    {SELECT, "select", NULL, "write the ticks of --pair instead of tables", 0},
    {SLOW, "slow", NULL, "rank what is more common in slow frames", 0},
    {0},
};

static const struct cli_about about = {
    .name = "ps-tick",
    .operands = "[STREAM]...",
    .summary = "Show what the other threads did while the main thread waited or worked.",
    .example = "ps-tick --pair Render_BindTextures game.stream",
    .options = {own_options, cli_frame_options, cli_table_options, cli_activity_options},
};

static bool read_range(struct cli *cli, struct ps_time_range range, struct ps_sink sink)
{
    struct ps_time_filter filter = {.range = range};
    return cli_read_samples(cli, ps_time_filter_sink(&filter, sink)) &&
           ps_time_filter_check(&filter, &cli->error);
}

static bool write_views(struct cli *cli, const struct ps_tick_options *options, struct ps_time_range range)
{
    struct ps_tick *tick = ps_tick_create(options);
    const bool ok = read_range(cli, range, ps_tick_sink(tick)) && ps_tick_write(tick, cli->out, &cli->error);
    ps_tick_destroy(tick);
    return ok;
}

static bool write_slow(struct cli *cli, const struct ps_tick_options *options,
                       const struct ps_frame_log_options *frames)
{
    struct ps_frame_log *log = ps_frame_log_create(frames);
    const bool ok = cli_read_samples(cli, ps_frame_log_sink(log)) &&
                    ps_tick_write_slow(log, &options->style, cli->out, &cli->error);
    ps_frame_log_destroy(log);
    return ok;
}

static bool select_ticks(struct cli *cli, const struct ps_tick_options *options, struct ps_time_range range)
{
    if (options->pair_count == 0)
        cli_misuse(cli, "--select needs --pair FUNCTION, to know which ticks to pass on");
    if (options->style.format != PS_TABLE_TEXT || options->style.has_top)
        cli_misuse(cli, "--select writes a stream; give --format and --top to the tool that reads it");
    struct ps_tick_selection *selection = ps_tick_selection_create(options, cli->out);
    const bool ok = read_range(cli, range, ps_tick_selection_sink(selection)) &&
                    ps_tick_selection_finish(selection, &cli->error);
    ps_tick_selection_destroy(selection);
    return ok;
}

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    const char **pairs = ps_alloc((size_t)argc, sizeof *pairs);
    struct ps_tick_options options = {.style = cli_table_style(), .pairs = pairs};
    struct ps_frame_log_options frames = {0};
    bool selects = false, ranks_slow = false;
    for (int option; (option = cli_next_option(&cli)) != -1;) {
        if (option == PAIR)
            pairs[options.pair_count++] = cli.value;
        else if (option == SELECT)
            selects = true;
        else if (option == SLOW)
            ranks_slow = true;
        else if (!cli_frame_option(&cli, option, &frames))
            cli_table_option(&cli, option, &options.style);
    }
    options.subject = frames.subject;
    ranks_slow |= frames.has_threshold || frames.boundary;
    if (ranks_slow && (selects || options.pair_count > 0))
        cli_misuse(&cli, "--slow ranks every function, and takes neither --pair nor --select");
    bool ok;
    if (ranks_slow)
        ok = write_slow(&cli, &options, &frames);
    else if (selects)
        ok = select_ticks(&cli, &options, frames.range);
    else
        ok = write_views(&cli, &options, frames.range);
    free(pairs);
    return cli_finish(&cli, ok);
}
