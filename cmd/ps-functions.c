// ps-functions: print the functions of a list, of an image, or of both together.
#include "cli/cli.h"

#include "profstream/base/alloc.h"
#include "profstream/describe/describe.h"
#include "profstream/symbols/inventory.h"

#include <inttypes.h>

enum { IMAGE = 1, BASE, SYMBOLS, COLUMNS, RADIX, SIZES, NO_DEMANGLE, FORCE, DESCRIBE };

static const struct cli_option own_options[] = {
    {IMAGE, "image", "FILE", "find the functions in this exe or library", 0},
    {DESCRIBE, "describe", NULL, "add what the image says of each unnamed function", 0},
    {BASE, "base", "ADDRESS", "the list's load address, which is added to offsets", 0},
    {SYMBOLS, "symbols", "DIR", "look for its PDB or debug file in DIR ($PS_SYMBOLS)", 0},
    {COLUMNS, "columns", "LIST", "a table's columns, such as name,address,-,size", 0},
    {RADIX, "radix", "hex|decimal|octal", "how a list's addresses are written", 0},
    {SIZES, "sizes", "hex|decimal|end", "what a list's sizes are, if that is unclear", 0},
    {NO_DEMANGLE, "no-demangle", NULL, "leave C++ names as they are", 0},
    {FORCE, "force", NULL, "go on although the list does not fit the image", 0},
    {0},
};

static const struct cli_about about = {
    .name = "ps-functions",
    .operands = "[LIST]",
    .summary = "Print the functions that ps-resolve would use, as START SIZE name in hex.",
    .example = "ps-functions game.map --image game.exe > game.functions",
    .options = {own_options},
};

// Returns the image's path, or NULL.
static const char *read_options(struct cli *cli, struct ps_sources *sources, bool *describes)
{
    const char *image_path = NULL;
    for (int option; (option = cli_next_option(cli)) != -1;) {
        if (option == IMAGE && image_path)
            cli_misuse(cli, "give one --image");
        if (option == IMAGE)
            image_path = cli->value;
        if (option == SYMBOLS)
            sources->symbols_folder = cli->value;
        if (option == BASE) {
            sources->origin.has_base = true;
            sources->origin.base = cli_address(cli);
        }
        if (option == COLUMNS && !ps_list_columns_are_valid(cli->value))
            cli_misuse(cli, "--columns takes address and any of name, size, end, type and -, between commas");
        if (option == COLUMNS)
            sources->origin.columns = cli->value;
        if (option == RADIX)
            sources->origin.radix = (const unsigned[]){16, 10, 8}[cli_choice(cli)];
        if (option == SIZES)
            sources->origin.sizes = (enum ps_sizes)(PS_SIZES_HEX + cli_choice(cli));
        sources->keeps_mangling |= option == NO_DEMANGLE;
        sources->force |= option == FORCE;
        *describes |= option == DESCRIBE;
    }
    if (*describes && !image_path)
        cli_misuse(cli, "--describe needs --image");
    if (cli->operand_count > 1)
        cli_misuse(cli,
                   "give one list; join several with: { ps-functions A; ps-functions B; } | ps-functions");
    return image_path;
}

static void add_descriptions(const struct ps_image *image, struct ps_functions *table)
{
    struct ps_describer *describer = ps_describer_create(image);
    for (size_t i = 0; i < table->count; i++) {
        struct ps_function *function = &table->items[i];
        if (function->name || function->owner)
            continue;
        const struct ps_description description = ps_describe(describer, function->start, function->size);
        if (description.evidence)
            function->name = ps_format("FUN_%08" PRIx64 " (%s)", function->start, description.text);
    }
    ps_describer_destroy(describer);
}

static bool print(struct cli *cli, const struct ps_sources *sources, bool describes)
{
    struct ps_inventory inventory;
    const bool ok = ps_inventory_take(&inventory, sources, &cli->error);
    if (ok && describes)
        add_descriptions(sources->origin.image, &inventory.functions);
    const bool is_written =
        (ok || !sources->origin.image) && ps_list_write(&inventory.functions, cli->out, &cli->error);
    ps_code_destroy(inventory.code);
    ps_functions_free(&inventory.functions);
    return ok && is_written;
}

static bool print_with_list(struct cli *cli, const char *path, struct ps_sources sources, bool describes)
{
    struct ps_input input;
    sources.list = &input;
    const bool ok = cli_open_input(cli, path, &input) && print(cli, &sources, describes);
    cli_close_input(&input);
    return ok;
}

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    struct ps_sha256 sha256;
    struct ps_sources sources = {.sha256 = &sha256, .symbols_folder = cli_environment("PS_SYMBOLS")};
    bool describes = false;
    const char *image_path = read_options(&cli, &sources, &describes);
    const char *list_path = cli.operand_count ? cli.operands[0] : NULL;
    if (!list_path && !image_path)
        list_path = "-";

    struct ps_image *image = image_path ? ps_image_open(image_path, &cli.error) : NULL;
    sources.origin.image = image;
    sources.discovery = image ? PS_DISCOVER_CODE : PS_DISCOVER_NOTHING;
    const bool ok =
        (!image_path || (image && ps_sha256_of_file(image_path, &sha256, &cli.error))) &&
        (list_path ? print_with_list(&cli, list_path, sources, describes) : print(&cli, &sources, describes));
    ps_image_destroy(image);
    return cli_finish(&cli, ok);
}
