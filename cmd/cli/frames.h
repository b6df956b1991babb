// The command line of the tools that print the frame log.
#ifndef PROFSTREAM_CLI_FRAMES_H
#define PROFSTREAM_CLI_FRAMES_H

#include "table.h"

#include "profstream/profile/frames/log.h"

// --slower-than, --boundary, --main, --from and --to.
extern const struct cli_option cli_frame_options[];

// Takes `option` into `options` if it is one of cli_frame_options, and says whether it was.
bool cli_frame_option(struct cli *cli, int option, struct ps_frame_log_options *options);

#endif
