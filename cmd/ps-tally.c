// ps-tally: show where each thread spent its time. Its columns are in lib/views/tally/write.c.
#include "cli/table.h"

#include "profstream/profdata/profdata.h"
#include "profstream/views/tally/tally.h"

enum { MERGE_THREADS = 1, BY, CUTOFFS, COUNTS, DESCRIBE };

static const struct cli_option own_options[] = {
    {MERGE_THREADS, "merge-threads", NULL, "sum all threads into one set of tables", 0},
    {BY, "by", "function|address", "rank functions (the default), or exact addresses", 0},
    {CUTOFFS, "cutoffs", NULL, "show how few functions hold most of the time", 0},
    {COUNTS, "counts", "FILE", "add calls and time per call from an LLVM .profdata", 0},
    {DESCRIBE, "describe", NULL, "add the descriptions of unnamed functions to TSV", 0},
    {0},
};

static const struct cli_about about = {
    .name = "ps-tally",
    .operands = "[STREAM]...",
    .summary = "Show where each thread spent its time, by function and by module.",
    .example = "ps-record -- wine game.exe | ps-resolve | ps-tally --running",
    .options = {cli_table_options, own_options, cli_activity_options},
};

static bool reads_standard_input(const struct cli *cli)
{
    bool reads = cli->operand_count == 0;
    for (size_t i = 0; i < cli->operand_count; i++)
        reads |= strcmp(cli->operands[i], "-") == 0;
    return reads;
}

static bool read_counts(struct cli *cli, const char *path, struct ps_tally_options *options)
{
    if (options->by_address)
        cli_misuse(cli, "--counts needs --by function: an address has no calls");
    if (strcmp(path, "-") == 0 && reads_standard_input(cli))
        cli_misuse(cli, "--counts and the stream cannot both be standard input");
    struct ps_input input;
    struct ps_profdata profile = {0};
    const bool ok = cli_open_input(cli, path, &input) && ps_profdata_read(&profile, &input, &cli->error);
    if (ok) {
        options->counts = ps_call_counts_create(input.name);
        ps_profdata_add_counts(&profile, options->counts, &cli->error);
    }
    ps_profdata_free(&profile);
    cli_close_input(&input);
    return ok;
}

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    struct ps_tally_options options = {.style = cli_table_style()};
    const char *counts_path = NULL;
    for (int option; (option = cli_next_option(&cli)) != -1;) {
        cli_table_option(&cli, option, &options.style);
        options.merge_threads |= option == MERGE_THREADS;
        options.describes |= option == DESCRIBE;
        options.cutoffs |= option == CUTOFFS;
        if (option == COUNTS)
            counts_path = cli.value;
        if (option == BY)
            options.by_address = cli_choice(&cli) == 1;
    }
    if (counts_path && !read_counts(&cli, counts_path, &options))
        return cli_finish(&cli, false);

    struct ps_tally *tally = ps_tally_create(&options);
    const bool ok =
        cli_read_samples(&cli, ps_tally_sink(tally)) && ps_tally_write(tally, cli.out, &cli.error);
    ps_tally_destroy(tally);
    ps_call_counts_destroy(options.counts);
    return cli_finish(&cli, ok);
}
