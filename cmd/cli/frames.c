// The options that say what a frame is, which are slow, and which thread they are about.
#include "frames.h"

#include <math.h>

enum { SLOWER_THAN = CLI_SHOW_ALL + 1, BOUNDARY, MAIN, FROM, TO };

const struct cli_option cli_frame_options[] = {
    {SLOWER_THAN, "slower-than", "MS", "a frame is slow above this (twice an ordinary one)", 0},
    {BOUNDARY, "boundary", "FUNCTION", "start a frame when the main thread leaves this", 0},
    {MAIN, "main", "TID", "take this thread for the game's main loop", 0},
    {FROM, "from", "SECONDS", "leave out what came before this time", 0},
    {TO, "to", "SECONDS", "leave out what came after this time", 0},
    {0},
};

bool cli_frame_option(struct cli *cli, int option, struct ps_frame_log_options *options)
{
    if (option == SLOWER_THAN) {
        options->threshold_ms = cli_real(cli, 0, 1e9);
        options->has_threshold = true;
    }
    if (option == BOUNDARY)
        options->boundary = cli->value;
    if (option == MAIN)
        options->subject = (struct ps_subject_choice){true, (uint32_t)cli_number(cli, 0, UINT32_MAX)};
    struct ps_time_range *range = &options->range;
    if (option == FROM || option == TO)
        *(option == FROM ? &range->from_us : &range->to_us) = (uint64_t)llround(1e6 * cli_real(cli, 0, 1e9));
    if ((option == TO || range->to_us > 0) && range->to_us <= range->from_us)
        cli_misuse(cli, "--to must be later than --from, which is %g s", (double)range->from_us / 1e6);
    return option >= SLOWER_THAN && option <= TO;
}
