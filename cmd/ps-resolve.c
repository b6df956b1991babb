// ps-resolve: give each raw sample its call stack.
#include "cli/resolve.h"

static const struct cli_about about = {
    .name = "ps-resolve",
    .operands = "[FILE]...",
    .summary = "Find each raw sample's true callers among its stack words, and name them.",
    .example = "ps-record -- wine game.exe | ps-resolve -a | ps-tally",
    .options = {cli_resolve_options},
};

int main(int argc, char **argv)
{
    struct ps_resolve_options options = cli_resolve_defaults();
    struct cli cli = cli_start(&about, argc, argv);
    for (int option; (option = cli_next_option(&cli)) != -1;)
        cli_set_resolve_option(&cli, option, &options);

    struct ps_resolver *resolver = ps_resolver_create(&options, ps_stream_writer(cli.out), &cli.error);
    const bool ok = resolver && cli_read_raw(&cli, ps_resolver_sink(resolver)) &&
                    ps_resolver_finish(resolver, &cli.error);
    ps_resolver_destroy(resolver);
    return cli_finish(&cli, ok);
}
