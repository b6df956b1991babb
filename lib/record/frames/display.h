// The frames that processes show on their X servers. No call here waits for a server.
#ifndef PROFSTREAM_RECORD_FRAMES_DISPLAY_H
#define PROFSTREAM_RECORD_FRAMES_DISPLAY_H

#include "frame_queue.h"

struct ps_display;

struct ps_display *ps_display_create(void);
void ps_display_destroy(struct ps_display *display);

// When a process first and last showed a steady run of frames, and in how large a window.
// Zeroed if it never has.
struct ps_showing {
    uint64_t first_us, last_us, pixels;
};

// Starts to watch the process, if it is new.
struct ps_showing ps_display_showing(struct ps_display *display, pid_t pid);

// From now on this process's frames go into `queue`, during the other calls. With 0, nobody's do.
void ps_display_select(struct ps_display *display, pid_t pid, struct ps_frame_queue *queue);

// Takes in what the servers have reported.
void ps_display_read(struct ps_display *display);

// Says whether the selected process's server is being watched, as far as is known.
bool ps_display_is_watched(const struct ps_display *display);

// Says whether frames have been left uncounted, since reporting so much drawing would have slowed the game.
bool ps_display_was_swamped(const struct ps_display *display);

// Returns why the selected process would have no frames. The text lasts until the next call of any kind.
const char *ps_display_explain(struct ps_display *display);

#endif
