// ps-report: the whole pipeline in one process, with the original analyser's command line.
#include "cli/resolve.h"
#include "cli/table.h"

#include "profstream/base/alloc.h"
#include "profstream/views/fold/fold.h"
#include "profstream/views/tally/tally.h"
#include "profstream/views/tick/tick.h"

enum { FOLDED = 1, PAIR };

static const struct cli_option own_options[] = {
    {CLI_TOP, "top", "N", "show the first N rows of each table", 0},
    CLI_SHOW_ALL_OPTION,
    {FOLDED, "folded", "FILE", "also write folded stacks to FILE", 0},
    {PAIR, "pair", "FUNCTION", "also show the ticks in this name or 0xADDRESS", 0},
    {0},
};

static const struct cli_about about = {
    .name = "ps-report",
    .operands = "[CAPTURE]...",
    .summary = "Print the tables of ps-tally and ps-tick straight from a capture.",
    .example = "ps-report game.samples --image game.exe --exports exports --top 10",
    .options = {own_options, cli_resolve_options, cli_activity_options},
};

struct options {
    struct ps_resolve_options resolve;
    struct ps_tick_options tick;
    const char *folded_path;
};

static bool read_captures(struct cli *cli, const struct options *options, struct ps_sink next)
{
    struct ps_resolver *resolver = ps_resolver_create(&options->resolve, next, &cli->error);
    bool ok = resolver && cli_read_captures(cli, ps_resolver_sink(resolver)) &&
              ps_resolver_finish(resolver, &cli->error);
    // Unlike ps-tick we have the whole list, so a function that was never sampled has 0 ticks.
    for (size_t i = 0; ok && i < options->tick.pair_count; i++)
        ok = ps_resolver_announce(resolver, options->tick.pairs[i], &cli->error);
    ps_resolver_destroy(resolver);
    if (ok && cli->sample_count == 0)
        cli_say("no samples in the input");
    return ok;
}

static bool write_tables(struct cli *cli, struct ps_tally *tally, struct ps_tick *tick)
{
    return ps_tally_write(tally, cli->out, &cli->error) && ps_tick_write(tick, cli->out, &cli->error);
}

static bool report(struct cli *cli, const struct options *options, struct ps_output *folded)
{
    struct ps_tally *tally = ps_tally_create(&(struct ps_tally_options){.style = options->tick.style});
    struct ps_tick *tick = ps_tick_create(&options->tick);
    struct ps_fold *fold = ps_fold_create(&(struct ps_fold_options){0});
    const struct ps_sink sinks[] = {ps_tally_sink(tally), ps_tick_sink(tick), ps_fold_sink(fold)};

    struct ps_tee tee = {sinks, folded ? 3 : 2};
    bool ok = read_captures(cli, options, ps_activity_filter_sink(&cli->activity, ps_tee_sink(&tee)));
    // The file comes first, so that `| head` on the tables cannot cost the user it.
    if (folded)
        ok = cli_finish_output(cli, folded, ok && ps_fold_write(fold, folded, &cli->error));
    ok = ok && write_tables(cli, tally, tick);
    ps_fold_destroy(fold);
    ps_tick_destroy(tick);
    ps_tally_destroy(tally);
    return ok;
}

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    const char **pairs = ps_alloc((size_t)argc, sizeof *pairs);
    struct options options = {cli_resolve_defaults(), {.style = cli_table_style(), .pairs = pairs}, NULL};
    for (int option; (option = cli_next_option(&cli)) != -1;) {
        if (option == PAIR)
            pairs[options.tick.pair_count++] = cli.value;
        else if (option == FOLDED)
            options.folded_path = cli.value;
        else if (!cli_table_option(&cli, option, &options.tick.style))
            cli_set_resolve_option(&cli, option, &options.resolve);
    }

    struct ps_output folded;
    const bool ok = (!options.folded_path || cli_open_output(&cli, FOLDED, options.folded_path, &folded)) &&
                    report(&cli, &options, options.folded_path ? &folded : NULL);
    free(pairs);
    return cli_finish(&cli, ok);
}
