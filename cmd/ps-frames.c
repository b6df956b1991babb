// ps-frames: show frame times, and where the slow frames went.
#include "cli/table.h"

#include "profstream/views/frames/frames.h"

enum { SLOWER_THAN = 1, BOUNDARY, MAIN, SELECT, SVG };

static const struct cli_option own_options[] = {
    {SLOWER_THAN, "slower-than", "MS", "a frame is slow above this (about twice the median)", 0},
    {BOUNDARY, "boundary", "FUNCTION", "start a frame when the main thread leaves this", 0},
    {MAIN, "main", "TID", "take this thread in place of the main one", 0},
    {SELECT, "select", NULL, "write the slow frames' samples instead of tables", 0},
    {SVG, "svg", "FILE", "also draw the frames over a lane for each thread", 0},
    {0},
};

static const struct cli_about about = {
    .name = "ps-frames",
    .operands = "[STREAM]...",
    .summary = "Show frame times, the slow frames, and the functions to blame for them.",
    .example = "ps-frames --slower-than 50 --select game.stream | ps-tick",
    .options = {own_options, cli_table_options, cli_activity_options},
};

static void set_option(struct cli *cli, int option, struct ps_frames_options *options)
{
    if (option == SLOWER_THAN) {
        options->threshold_ms = cli_real(cli, 0, 1e9);
        options->has_threshold = true;
    } else if (option == BOUNDARY) {
        options->boundary = cli->value;
    } else if (option == MAIN) {
        options->subject = (struct ps_subject_choice){true, (uint32_t)cli_number(cli, 0, UINT32_MAX)};
    } else if (option == SELECT) {
        options->selects = true;
    } else {
        cli_table_option(cli, option, &options->style);
    }
}

static bool report(struct cli *cli, const struct ps_frames_options *options, struct ps_output *svg,
                   bool only_draws)
{
    struct ps_frames *frames = ps_frames_create(options);
    bool ok = cli_read_samples(cli, ps_frames_sink(frames)) && ps_frames_finish(frames, &cli->error);
    // The picture comes first, since a closed pipe would end the tool.
    if (options->draws)
        ok = cli_finish_output(cli, svg, ok && ps_frames_draw(frames, svg, &cli->error));
    if (ok && !only_draws && options->selects)
        ok = ps_frames_select(frames, cli->out, &cli->error);
    else if (ok && !only_draws)
        ok = ps_frames_write(frames, cli->out, &cli->error);
    ps_frames_destroy(frames);
    return ok;
}

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    struct ps_frames_options options = {.style = cli_table_style()};
    const char *svg = NULL;
    for (int option; (option = cli_next_option(&cli)) != -1;) {
        if (option == SVG)
            svg = cli.value;
        else
            set_option(&cli, option, &options);
    }
    const bool only_draws = svg && strcmp(svg, "-") == 0;
    if (options.selects && only_draws)
        cli_misuse(&cli, "--select writes to standard output; give --svg a file");
    if (options.selects && (options.style.format != PS_TABLE_TEXT || options.style.has_top))
        cli_misuse(&cli, "--select writes a stream; give --format and --top to the tool that reads it");
    options.draws = svg != NULL;

    struct ps_output file;
    const bool ok =
        (!svg || cli_open_output(&cli, SVG, svg, &file)) && report(&cli, &options, &file, only_draws);
    return cli_finish(&cli, ok);
}
