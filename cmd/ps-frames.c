// ps-frames: show frame times, and where the slow frames went.
#include "cli/frames.h"

#include "profstream/views/frames/frames.h"

enum { SELECT = 1, SVG };

static const struct cli_option own_options[] = {
    {SELECT, "select", NULL, "write the slow frames' samples instead of tables", 0},
    {SVG, "svg", "FILE", "also draw the frames over a lane for each thread", 0},
    {0},
};

static const struct cli_about about = {
    .name = "ps-frames",
    .operands = "[STREAM]...",
    .summary = "Show frame times, the slow frames, and the functions to blame for them.",
    .example = "ps-frames --slower-than 50 --select game.stream | ps-tick",
    .options = {cli_frame_options, own_options, cli_table_options, cli_activity_options},
};

// `svg` is NULL unless there is a picture to draw.
static bool report(struct cli *cli, struct ps_frame_log *log, const struct ps_table_style *style,
                   struct ps_output *svg, bool only_draws)
{
    bool ok = cli_read_samples(cli, ps_frame_log_sink(log)) && ps_frames_finish(log, style, &cli->error);
    // The picture comes first, since a closed pipe would end the tool.
    if (svg)
        ok = cli_finish_output(cli, svg, ok && ps_frames_draw(log, svg, &cli->error));
    if (!ok || only_draws)
        return ok;
    return log->options.keeps_lines ? ps_frame_log_select(log, cli->out, &cli->error)
                                    : ps_frames_write(log, style, cli->out, &cli->error);
}

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    struct ps_table_style style = cli_table_style();
    struct ps_frame_log_options options = {0};
    const char *svg = NULL;
    for (int option; (option = cli_next_option(&cli)) != -1;) {
        if (option == SVG)
            svg = cli.value;
        else if (option == SELECT)
            options.keeps_lines = true;
        else if (!cli_frame_option(&cli, option, &options))
            cli_table_option(&cli, option, &style);
    }
    const bool only_draws = svg && strcmp(svg, "-") == 0;
    if (options.keeps_lines && only_draws)
        cli_misuse(&cli, "--select writes to standard output; give --svg a file");
    if (options.keeps_lines && (style.format != PS_TABLE_TEXT || style.has_top))
        cli_misuse(&cli, "--select writes a stream; give --format and --top to the tool that reads it");

    struct ps_output file;
    if (svg && !cli_open_output(&cli, SVG, svg, &file))
        return cli_finish(&cli, false);
    struct ps_frame_log *log = ps_frame_log_create(&options);
    const bool ok = report(&cli, log, &style, svg ? &file : NULL, only_draws);
    ps_frame_log_destroy(log);
    return cli_finish(&cli, ok);
}
