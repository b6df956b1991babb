// ps-profdata: print an indexed LLVM profile.
#include "cli/table.h"

#include "profstream/profdata/profdata.h"

enum { SUMMARY = 1 };

static const struct cli_option options[] = {
    {CLI_FORMAT, "format", "text|tsv|json", "tsv by default; json adds counters and value sites", 0},
    {SUMMARY, "summary", NULL, "print the kind, the totals and the cutoffs", 0},
    {CLI_SHOW_ALL, "show-all", NULL, "in text, show hashes and whole names", 0},
    {0},
};

static const struct cli_about about = {
    .name = "ps-profdata",
    .operands = "[PROFILE]",
    .summary = "Print the functions and counts of an indexed LLVM profile (.profdata).",
    .example = "ps-profdata game.profdata | sort -nr | head",
    .options = {options},
};

int main(int argc, char **argv)
{
    struct cli cli = cli_start(&about, argc, argv);
    struct ps_table_style style = cli_table_style();
    style.format = PS_TABLE_TSV;
    bool summary = false;
    for (int option; (option = cli_next_option(&cli)) != -1;) {
        cli_table_option(&cli, option, &style);
        summary |= option == SUMMARY;
    }
    if (cli.operand_count > 1)
        cli_misuse(&cli, "give one profile; llvm-profdata merge can join several");

    struct ps_input input;
    struct ps_profdata profile = {0};
    bool ok = cli_open_input(&cli, cli.operand_count ? cli.operands[0] : "-", &input) &&
              ps_profdata_read(&profile, &input, &cli.error);
    // The records before a fault are whole, but a summary of them would mislead.
    if (!ok && !summary && profile.record_count > 0) {
        cli_defer_fault(&cli);
        ok = true;
    }
    if (ok && summary)
        ok = ps_profdata_write_summary(&profile, &style, cli.out, &cli.error);
    else if (ok)
        ok = ps_profdata_write(&profile, &style, cli.out, &cli.error);
    ps_profdata_free(&profile);
    cli_close_input(&input);
    return cli_finish(&cli, ok);
}
