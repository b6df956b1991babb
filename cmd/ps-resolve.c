// ps-resolve: give each raw sample its call stack, or a resolved stream new names.
#include "cli/resolve.h"

static const struct cli_about about = {
    .name = "ps-resolve",
    .operands = "[STREAM]...",
    .summary = "Find and name each raw sample's true callers, or rename those of a resolved one.",
    .example = "ps-record -- wine game.exe | ps-resolve | ps-tally",
    .options = {cli_resolve_options},
};

static bool read_input(struct cli *cli, const struct ps_resolve_options *options,
                       struct ps_resolver *resolver)
{
    const struct ps_sink sink = ps_resolver_sink(resolver);
    return (ps_has_lists(options) ? cli_read_either(cli, sink) : cli_read_raw(cli, sink)) &&
           ps_resolver_finish(resolver, &cli->error);
}

int main(int argc, char **argv)
{
    struct ps_resolve_options options = cli_resolve_defaults();
    struct cli cli = cli_start(&about, argc, argv);
    for (int option; (option = cli_next_option(&cli)) != -1;)
        cli_set_resolve_option(&cli, option, &options);

    struct ps_resolver *resolver = ps_resolver_create(&options, ps_stream_writer(cli.out), &cli.error);
    const bool ok = resolver && read_input(&cli, &options, resolver);
    ps_resolver_destroy(resolver);
    return cli_finish(&cli, ok);
}
