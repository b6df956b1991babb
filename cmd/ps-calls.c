// ps-calls: show callers and callees, or each sample's stack.
#include "cli/table.h"

#include "profstream/base/alloc.h"
#include "profstream/views/calls/calls.h"

enum { FUNCTION = 1, CALLERS, CALLEES, LEAVES, EXACT, TRACES, LAST, MOST_KEPT = 1000000 };

static const struct cli_option own_options[] = {
    {FUNCTION, "function", "FUNCTION", "show only this name or 0xADDRESS; repeatable", 0},
    {CALLERS, "callers", NULL, "show only the callers of each function", 0},
    {CALLEES, "callees", NULL, "show only what each function called", 0},
    {LEAVES, "leaves", NULL, "count only the innermost call of each sample", 0},
    {EXACT, "exact", NULL, "keep call sites apart, as function+0xOFFSET", 0},
    {TRACES, "traces", NULL, "print each sample's stack, from the leaf outward", 0},
    {LAST, "last", "N", "print the traces of only the last N samples", 0},
    {0},
};

static const struct cli_about about = {
    .name = "ps-calls",
    .operands = "[STREAM]...",
    .summary = "Show the callers and callees of each function, or each sample's stack.",
    .example = "ps-calls --function Render_BindTextures --exact game.stream",
    .options = {own_options, cli_table_options, cli_activity_options},
};

static bool write_calls(struct cli *cli, struct ps_calls_options *options)
{
    if (!options->callers && !options->callees)
        options->callers = options->callees = true;
    struct ps_calls *calls = ps_calls_create(options);
    const bool ok =
        cli_read_samples(cli, ps_calls_sink(calls)) && ps_calls_write(calls, cli->out, &cli->error);
    ps_calls_destroy(calls);
    return ok;
}

static bool write_traces(struct cli *cli, const struct ps_calls_options *options)
{
    if (options->callers || options->callees || options->leaves || options->style.has_top)
        cli_misuse(cli, "traces are whole stacks: leave out --callers, --callees, --leaves and --top");
    struct ps_traces *traces = ps_traces_create(options, cli->out);
    const bool ok = cli_read_samples(cli, ps_traces_sink(traces)) && ps_traces_finish(traces, &cli->error);
    ps_traces_destroy(traces);
    return ok;
}

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    const char **functions = ps_alloc((size_t)argc, sizeof *functions);
    struct ps_calls_options options = {.style = cli_table_style(), .functions = functions};
    bool wants_traces = false;
    for (int option; (option = cli_next_option(&cli)) != -1;) {
        cli_table_option(&cli, option, &options.style);
        if (option == FUNCTION)
            functions[options.function_count++] = cli.value;
        if (option == LAST)
            options.last = cli_number(&cli, 1, MOST_KEPT);
        options.callers |= option == CALLERS;
        options.callees |= option == CALLEES;
        options.leaves |= option == LEAVES;
        options.exact |= option == EXACT;
        wants_traces |= option == TRACES || option == LAST;
    }
    const bool ok = wants_traces ? write_traces(&cli, &options) : write_calls(&cli, &options);
    free(functions);
    return cli_finish(&cli, ok);
}
