// ps-fold: write folded stacks for flame graph tools.
#include "cli/table.h"

#include "profstream/views/fold/fold.h"

enum { MERGE_THREADS = 1, SORT };

static const struct cli_option own_options[] = {
    {MERGE_THREADS, "merge-threads", NULL, "sum all threads, and leave out `thread TID`", 0},
    {SORT, "sort", "stack|count", "by thread and stack (default), or hottest first", 0},
    {0},
};

static const struct cli_about about = {
    .name = "ps-fold",
    .operands = "[STREAM]...",
    .summary = "Write each distinct stack with its count, as flame graph tools read them.",
    .example = "ps-fold game.stream | flamegraph.pl > game.svg",
    .options = {own_options, cli_activity_options},
};

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    struct ps_fold_options options = {0};
    for (int option; (option = cli_next_option(&cli)) != -1;) {
        if (option == SORT)
            options.order = (enum ps_fold_order)cli_choice(&cli);
        else
            options.merge_threads = true;
    }

    struct ps_fold *fold = ps_fold_create(&options);
    const bool ok = cli_read_samples(&cli, ps_fold_sink(fold)) && ps_fold_write(fold, cli.out, &cli.error);
    ps_fold_destroy(fold);
    return cli_finish(&cli, ok);
}
