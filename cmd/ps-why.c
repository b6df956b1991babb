// ps-why: say why a program stutters, on one screen.
#include "cli/frames.h"

#include "profstream/base/alloc.h"
#include "profstream/views/why/page.h"

#include <sys/stat.h>

enum { FOLLOW = 1, HTML };

static const struct cli_option own_options[] = {
    {FOLLOW, "follow", NULL, "also print a line for each stutter as it happens", 0},
    {HTML, "html", "FILE", "also write the report as one page to share", 0},
    {0},
};

static const struct cli_about about = {
    .name = "ps-why",
    .operands = "[STREAM]...",
    .summary = "Say why a program stutters: its slow frames by cause, and its steady cost.",
    .example = "ps-record -- wine game.exe | ps-resolve | ps-why",
    .options = {own_options, cli_frame_options, cli_table_options},
};

// Says whether another command could read the same input.
static bool reads_files(const struct cli *cli)
{
    for (size_t i = 0; i < cli->operand_count; i++) {
        struct stat status;
        if (strcmp(cli->operands[i], "-") == 0 || stat(cli->operands[i], &status) != 0 ||
            !S_ISREG(status.st_mode))
            return false;
    }
    return true;
}

static bool report_with_page(struct cli *cli, struct ps_why *why, const char *path)
{
    struct ps_output file;
    if (!cli_open_output(cli, HTML, path, &file))
        return false;
    struct ps_page *page = ps_page_create();
    const struct ps_sink sinks[] = {ps_why_sink(why), ps_page_sink(page)};
    struct ps_tee tee = {sinks, PS_COUNT(sinks)};
    const bool ok = cli_read_samples(cli, ps_tee_sink(&tee)) && ps_why_write(why, cli->out, &cli->error) &&
                    ps_page_write(page, why, &file, &cli->error);
    ps_page_destroy(page);
    return cli_finish_output(cli, &file, ok);
}

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    struct ps_why_options options = {.style = cli_table_style()};
    const char *html = NULL;
    for (int option; (option = cli_next_option(&cli)) != -1;)
        if (option == FOLLOW)
            options.follow = cli.out;
        else if (option == HTML)
            html = cli.value;
        else if (!cli_frame_option(&cli, option, &options.frames))
            cli_table_option(&cli, option, &options.style);
    if (html && strcmp(html, "-") == 0)
        cli_misuse(&cli, "--html needs a file, since the usual report goes to standard output");
    options.files = cli.operands;
    options.file_count = reads_files(&cli) ? cli.operand_count : 0;

    struct ps_why *why = ps_why_create(&options);
    const bool ok = html ? report_with_page(&cli, why, html)
                         : cli_read_samples(&cli, ps_why_sink(why)) && ps_why_write(why, cli.out, &cli.error);
    ps_why_destroy(why);
    return cli_finish(&cli, ok);
}
