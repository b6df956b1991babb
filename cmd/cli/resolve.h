// The resolver's options, which ps-resolve and ps-report share.
#ifndef PROFSTREAM_CLI_RESOLVE_H
#define PROFSTREAM_CLI_RESOLVE_H

#include "cli.h"
#include "profstream/resolve/resolver.h"

extern const struct cli_option cli_resolve_options[];

// Returns the defaults, with those of the environment.
struct ps_resolve_options cli_resolve_defaults(void);

// Applies `option` if it is one of cli_resolve_options.
void cli_set_resolve_option(struct cli *cli, int option, struct ps_resolve_options *options);

#endif
