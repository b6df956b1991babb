// ps-diff: compare two resolved streams.
#include "cli/table.h"

#include "profstream/views/diff/diff.h"

enum { FOLDED = 1, MERGE_THREADS };

static const struct cli_option own_options[] = {
    {FOLDED, "folded", NULL, "write STACK BEFORE AFTER, for flamegraph.pl", 0},
    {MERGE_THREADS, "merge-threads", NULL, "sum all threads, and compare the sums", 0},
    {0},
};

static const struct cli_about about = {
    .name = "ps-diff",
    .operands = "BEFORE AFTER",
    .summary = "Show which functions cost more or less than before, beyond sampling noise.",
    .example = "ps-diff original.stream patched.stream",
    .options = {own_options, cli_table_options, cli_activity_options},
};

static bool is_stdin(const char *operand)
{
    return strcmp(operand, "-") == 0;
}

static void check_usage(const struct cli *cli, const struct ps_diff_options *options)
{
    if (cli->operand_count != PS_DIFF_SIDES)
        cli_misuse(cli, "name two resolved streams, as in: %s", about.example);
    if (is_stdin(cli->operands[PS_DIFF_BEFORE]) && is_stdin(cli->operands[PS_DIFF_AFTER]))
        cli_misuse(cli, "only one of the two streams can be standard input");
    if (options->folded && (options->style.format != PS_TABLE_TEXT || options->style.has_top))
        cli_misuse(cli, "--folded writes every stack, and takes neither --format nor --top");
}

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    struct ps_diff_options options = {.style = cli_table_style()};
    for (int option; (option = cli_next_option(&cli)) != -1;) {
        options.folded |= option == FOLDED;
        options.merge_threads |= option == MERGE_THREADS;
        cli_table_option(&cli, option, &options.style);
    }
    check_usage(&cli, &options);
    for (size_t side = 0; side < PS_DIFF_SIDES; side++)
        options.names[side] = is_stdin(cli.operands[side]) ? "stdin" : cli.operands[side];

    struct ps_diff *diff = ps_diff_create(&options);
    bool ok = true;
    for (enum ps_diff_side side = PS_DIFF_BEFORE; ok && side < PS_DIFF_SIDES; side++)
        ok = cli_read_resolved_file(&cli, cli.operands[side], ps_diff_sink(diff, side));
    ok = ok && ps_diff_write(diff, cli.out, &cli.error);
    ps_diff_destroy(diff);
    return cli_finish(&cli, ok);
}
