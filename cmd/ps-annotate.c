// ps-annotate: show the samples beside the assembly or the source.
#include "cli/table.h"

#include "profstream/base/alloc.h"
#include "profstream/symbols/module_lists.h"
#include "profstream/views/annotate/annotate.h"

#define USUAL_THRESHOLD 0.5

enum {
    IMAGE = 1,
    FUNCTION,
    EXCLUDE,
    SEARCH_DIR,
    BASE_DIR,
    INCLUDE_FILE,
    EXCLUDE_FILE,
    FUNCTIONS,
    LIST_COUNT
};
enum { EXPORTS = LIST_COUNT, SYMBOLS, THRESHOLD, SYNTAX, NO_FOLD, SOURCE, ASSEMBLY, OUTPUT_DIR };

static const struct cli_option own_options[] = {
    {IMAGE, "image", "FILE", "the exe or a library, if not where the stream says", 0},
    {FUNCTION, "function", "FUNCTION", "show only this function; may be repeated", 0},
    {EXCLUDE, "exclude", "FUNCTION", "leave this function out; may be repeated", 0},
    {THRESHOLD, "threshold", "PERCENT", "hide functions and files below this share (0.5)", 0},
    {CLI_TOP, "top", "N", "show only the N hottest functions", 0},
    {SYNTAX, "syntax", "intel|att", "the assembly syntax (default: intel)", 0},
    {NO_FOLD, "no-fold", NULL, "show long stretches without samples too", 0},
    {EXPORTS, "exports", "DIR", "name unsampled call targets from these exports", 0},
    {FUNCTIONS, "functions", "FILE", "name them from this list, MODULE=FILE or DIR", 0},
    {SYMBOLS, "symbols", "DIR", "name them from the PDBs and debug files in DIR", 0},
    {SOURCE, "source", NULL, "show source lines, from DWARF or a PDB", 0},
    {ASSEMBLY, "assembly", NULL, "with --source, interleave the two", 0},
    {SEARCH_DIR, "search-dir", "DIR", "look for sources here", 0},
    {BASE_DIR, "base-dir", "DIR", "remove this prefix from source paths", 0},
    {INCLUDE_FILE, "include-file", "GLOB", "show only these sources", 0},
    {EXCLUDE_FILE, "exclude-file", "GLOB", "leave these sources out", 0},
    {OUTPUT_DIR, "output-dir", "DIR", "write an annotated copy of each source here", 0},
    {CLI_FORMAT, "format", "text|tsv|json", "text to read (the default), or rows for a program", 0},
    CLI_SHOW_ALL_OPTION,
    {0},
};

static const struct cli_about about = {
    .name = "ps-annotate",
    .operands = "[STREAM]...",
    .summary = "Show the samples beside the assembly or the source, hottest first.",
    .example = "ps-annotate game.stream --function Physics_Step | less",
    .options = {own_options, cli_activity_options},
};

// Returns where the values of an option below LIST_COUNT go.
static struct ps_strings *list_of(struct ps_annotate_options *options, int option)
{
    struct ps_strings *const lists[LIST_COUNT] = {
        [IMAGE] = &options->images,
        [FUNCTION] = &options->functions,
        [EXCLUDE] = &options->excluded,
        [SEARCH_DIR] = &options->search_folders,
        [BASE_DIR] = &options->base_folders,
        [INCLUDE_FILE] = &options->included_files,
        [EXCLUDE_FILE] = &options->excluded_files,
        [FUNCTIONS] = &options->module_lists,
    };
    return lists[option];
}

static void set_option(struct cli *cli, int option, struct ps_annotate_options *options)
{
    if (option == FUNCTIONS && !ps_is_by_module(cli->value)) {
        options->function_list = cli->value;
    } else if (option < LIST_COUNT) {
        struct ps_strings *list = list_of(options, option);
        list->items = ps_grow(list->items, &list->capacity, list->count + 1, sizeof *list->items);
        list->items[list->count++] = cli->value;
    }
    if (option == EXPORTS)
        options->exports_folder = cli->value;
    if (option == SYMBOLS)
        options->symbols_folder = cli->value;
    if (option == THRESHOLD)
        options->threshold = cli_real(cli, 0, 100);
    if (option == SYNTAX)
        options->syntax = (enum ps_syntax)cli_choice(cli);
    if (option == OUTPUT_DIR)
        options->output_folder = cli->value;
    options->folds &= option != NO_FOLD;
    options->shows_source |= option == SOURCE;
    options->shows_assembly |= option == ASSEMBLY;
    cli_table_option(cli, option, &options->style);
}

static void settle(struct cli *cli, struct ps_annotate_options *options)
{
    if (!options->shows_source &&
        (options->output_folder || options->search_folders.count || options->base_folders.count ||
         options->included_files.count || options->excluded_files.count))
        cli_misuse(cli,
                   "--output-dir, --search-dir, --base-dir, --include-file and --exclude-file need --source");
    if (options->output_folder && options->shows_assembly)
        cli_misuse(cli, "--output-dir writes copies of the sources; redirect --assembly to a file instead");
    if (!options->exports_folder)
        options->exports_folder = cli_environment("PS_EXPORTS");
    if (!options->symbols_folder)
        options->symbols_folder = cli_environment("PS_SYMBOLS");
    const bool is_text = options->style.format == PS_TABLE_TEXT;
    options->has_usual_threshold = options->threshold < 0;
    if (options->has_usual_threshold)
        options->threshold = is_text && !options->output_folder ? USUAL_THRESHOLD : 0;
    options->shows_assembly |= !options->shows_source;
    options->folds &= is_text && !options->output_folder;
}

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    char *command = cli_command_line(&cli);
    struct ps_annotate_options options = {
        .style = cli_table_style(), .command = command, .threshold = -1, .folds = true};
    for (int option; (option = cli_next_option(&cli)) != -1;)
        set_option(&cli, option, &options);
    settle(&cli, &options);

    struct ps_annotate *annotate = ps_annotate_create(&options);
    const bool ok = cli_read_samples(&cli, ps_annotate_sink(annotate)) &&
                    ps_annotate_write(annotate, cli.out, &cli.error);
    ps_annotate_destroy(annotate);
    for (int option = IMAGE; option < LIST_COUNT; option++)
        free(list_of(&options, option)->items);
    free(command);
    return cli_finish(&cli, ok);
}
