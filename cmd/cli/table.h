// The command line of the tools that print tables.
#ifndef PROFSTREAM_CLI_TABLE_H
#define PROFSTREAM_CLI_TABLE_H

#include "cli.h"

#include "profstream/table/table.h"

enum { CLI_FORMAT = CLI_SHARED_IDS, CLI_TOP, CLI_SHOW_ALL };

#define CLI_SHOW_ALL_OPTION                                                                                  \
    {                                                                                                        \
        CLI_SHOW_ALL, "show-all", NULL, "show idle threads, system code and whole names", 0                  \
    }

// --format, --top and --show-all.
extern const struct cli_option cli_table_options[];

// Returns the style before any option: text as wide as the terminal, with bold headings where
// colour is wanted.
struct ps_table_style cli_table_style(void);

// Takes `option` into `style` if it is one of cli_table_options, and says whether it was.
bool cli_table_option(struct cli *cli, int option, struct ps_table_style *style);

// cli_read_resolved, and a word on stderr if the stream holds no sample, which is no fault.
bool cli_read_samples(struct cli *cli, struct ps_sink sink);

#endif
