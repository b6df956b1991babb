// Following a launched command to the game that it starts.
#ifndef PROFSTREAM_RECORD_LINUX_LAUNCH_FOLLOW_H
#define PROFSTREAM_RECORD_LINUX_LAUNCH_FOLLOW_H

#include "../../frames/source.h"
#include "../../target.h"
#include "children.h"

struct ps_follower;

// `named` is the Windows program that the command line names, or NULL. The arguments outlive the follower.
struct ps_follower *ps_follower_create(const struct ps_children *children, struct ps_frame_source *frames,
                                       const char *named);
void ps_follower_destroy(struct ps_follower *follower);

// Comes before each tick, and sets `*pid` to the process to record, or to 0 unless it returns READY.
// `is_sampling` says whether the last choice has an open capture.
enum ps_target_state ps_follower_choose(struct ps_follower *follower, bool is_sampling, pid_t *pid,
                                        struct ps_error *error);

// Notes that the choice has a capture, and names it to the user unless it is the program that they named.
void ps_follower_keep(struct ps_follower *follower, const struct ps_error *error);

// Says, once, that a program has ended which ran for too long to be a launcher.
bool ps_follower_saw_game_end(struct ps_follower *follower);

// Returns another process that might be the game, or 0.
pid_t ps_follower_runner_up(struct ps_follower *follower);

#endif
