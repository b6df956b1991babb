// ps-tally: show where each thread spent its time.
#include "cli_table.h"

#include "profstream/tally.h"

enum { MERGE_THREADS = 1, RUNNING, BY };

static const struct cli_option own_options[] = {
    {MERGE_THREADS, "merge-threads", NULL, "sum all threads into one set of tables", 0},
    {RUNNING, "running", NULL, "leave out the samples of waiting threads", 0},
    {BY, "by", "function|address", "rank functions (the default), or exact addresses", 0},
    {0},
};

static const struct cli_about about = {
    .name = "ps-tally",
    .operands = "[STREAM]...",
    .summary = "Show where each thread spent its time, by function and by module.",
    .example = "ps-decode game.samples | ps-resolve --image game.exe | ps-tally --top 10",
    .options = {cli_table_options, own_options},
};

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    struct ps_tally_options options = {.style = cli_table_style()};
    for (int option; (option = cli_next_option(&cli)) != -1;) {
        cli_table_option(&cli, option, &options.style);
        options.merge_threads |= option == MERGE_THREADS;
        options.running |= option == RUNNING;
        if (option == BY)
            options.by_address = cli_choice(&cli) == 1;
    }

    struct ps_tally *tally = ps_tally_create(&options);
    const bool ok =
        cli_read_samples(&cli, ps_tally_sink(tally)) && ps_tally_write(tally, cli.out, &cli.error);
    ps_tally_destroy(tally);
    return cli_finish(&cli, ok);
}
