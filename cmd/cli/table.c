// The options and the reading that the table tools share.
#include "table.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

const struct cli_option cli_table_options[] = {
    {CLI_FORMAT, "format", "text|tsv|json", "text to read (default), or all rows for a program", 0},
    {CLI_TOP, "top", "N", "show the first N rows of each table", 0},
    CLI_SHOW_ALL_OPTION,
    {0},
};

// As POSIX has it, COLUMNS overrides the terminal.
static size_t text_width(void)
{
    uint64_t columns = 0;
    if (ps_text_decimal(ps_text_of(getenv("COLUMNS")), &columns) && columns > 0)
        return columns < INT32_MAX ? (size_t)columns : INT32_MAX;
    struct winsize size = {0};
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

struct ps_table_style cli_table_style(void)
{
    return (struct ps_table_style){
        .format = PS_TABLE_TEXT, .bold = cli_wants_colour(), .width = text_width()};
}

bool cli_table_option(struct cli *cli, int option, struct ps_table_style *style)
{
    if (option == CLI_FORMAT)
        style->format = (enum ps_table_format)cli_choice(cli);
    if (option == CLI_TOP) {
        style->top = cli_number(cli, 0, UINT64_MAX);
        style->has_top = true;
    }
    style->shows_all |= option == CLI_SHOW_ALL;
    return option == CLI_FORMAT || option == CLI_TOP || option == CLI_SHOW_ALL;
}

bool cli_read_samples(struct cli *cli, struct ps_sink sink)
{
    const bool ok = cli_read_resolved(cli, sink);
    if (ok && cli->sample_count == 0)
        cli_say("no samples in the input");
    return ok;
}
