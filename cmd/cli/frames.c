// The options that say what a frame is, which are slow, and which thread they are about.
#include "frames.h"

enum { SLOWER_THAN = CLI_SHOW_ALL + 1, BOUNDARY, MAIN };

const struct cli_option cli_frame_options[] = {
    {SLOWER_THAN, "slower-than", "MS", "a frame is slow above this (twice an ordinary one)", 0},
    {BOUNDARY, "boundary", "FUNCTION", "start a frame when the main thread leaves this", 0},
    {MAIN, "main", "TID", "take this thread for the game's main loop", 0},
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
    return option == SLOWER_THAN || option == BOUNDARY || option == MAIN;
}
