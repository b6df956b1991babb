// ps-export: write a profile for pprof, the Firefox Profiler, speedscope or x64dbg.
#include "cli/table.h"

#include "profstream/views/export/export.h"

#include <unistd.h>

enum { FORMAT = 1, OUTPUT };

static const struct cli_option own_options[] = {
    {FORMAT, "format", "pprof|firefox|speedscope|x64dbg", "by default, from FILE's extension", 0},
    {OUTPUT, "output", "FILE", "write this file, not standard output", 'o'},
    {0},
};

static const struct cli_about about = {
    .name = "ps-export",
    .operands = "[STREAM]...",
    .summary = "Write a profile for pprof (.pb.gz), the Firefox Profiler (.json, .json.gz),\n"
               "speedscope (.speedscope.json) or x64dbg (.dd32, .dd64).",
    .example = "ps-export game.stream -o game.json.gz",
    .options = {own_options, cli_activity_options},
};

struct options {
    enum ps_export_format format;
    const char *path;
};

static struct options read_options(struct cli *cli)
{
    struct options options = {.path = "-"};
    bool has_format = false;
    for (int option; (option = cli_next_option(cli)) != -1;) {
        if (option == FORMAT)
            options.format = (enum ps_export_format)cli_choice(cli);
        else
            options.path = cli->value;
        has_format |= option == FORMAT;
    }
    if (!has_format && !ps_export_format_of(options.path, &options.format))
        cli_misuse(cli, "give --format pprof, firefox, speedscope or x64dbg, or -o with a name that ends in "
                        ".pb.gz, .json, .speedscope.json, .dd32 or .dd64");
    return options;
}

static bool convert(struct cli *cli, const struct options *options, struct ps_output *output)
{
    const bool gzipped = ps_export_is_gzipped(options->format, options->path);
    if (gzipped && isatty(output->descriptor))
        cli_misuse(cli, "gzip data is not written to a terminal; give -o FILE, or redirect it");
    struct ps_exporter *export = ps_export_create(options->format);
    const bool ok = cli_read_samples(cli, ps_export_sink(export)) &&
                    ps_export_write(export, gzipped, output, &cli->error);
    ps_export_destroy(export);
    return ok;
}

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    const struct options options = read_options(&cli);
    if (strcmp(options.path, "-") == 0)
        return cli_finish(&cli, convert(&cli, &options, cli.out));
    struct ps_output file;
    const bool ok = cli_open_output(&cli, OUTPUT, options.path, &file) &&
                    cli_finish_output(&cli, &file, convert(&cli, &options, &file));
    return cli_finish(&cli, ok);
}
