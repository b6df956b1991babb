// ps-decode: turn M2SAMPLE captures into raw stream lines.
#include "cli/cli.h"

static const struct cli_about about = {
    .name = "ps-decode",
    .operands = "[CAPTURE]...",
    .summary = "Turn M2SAMPLE captures into lines of text, one sample a line.",
    .example = "ps-decode game.samples | ps-resolve --image game.exe | ps-tally",
};

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    while (cli_next_option(&cli) != -1)
        continue;
    return cli_finish(&cli, cli_read_captures(&cli, ps_stream_writer(cli.out)));
}
