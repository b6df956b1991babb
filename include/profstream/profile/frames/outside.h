// What the notes say of a sample: who holds its lock, what it waits on, and what the kernel did for it.
#ifndef PROFSTREAM_PROFILE_FRAMES_OUTSIDE_H
#define PROFSTREAM_PROFILE_FRAMES_OUTSIDE_H

#include "profstream/stream/note.h"
#include "profstream/stream/sample.h"

// Zeroed if they say nothing.
struct ps_outside_facts {
    uint32_t obstacle;                              // an id, from 1
    uint32_t kernel_us, minor_faults, major_faults; // since about the tick before
};

// What an `#io` or a `#rival` note names. Any of the texts may be empty.
struct ps_obstacle {
    struct ps_text call; // `rival` for a `#rival` note
    struct ps_text file, process;
    bool is_inferred;
};

struct ps_outside_notes;

struct ps_outside_notes *ps_outside_notes_create(void);
void ps_outside_notes_destroy(struct ps_outside_notes *notes);

// Takes every note.
void ps_outside_notes_add(struct ps_outside_notes *notes, const struct ps_note *note);

// Takes every sample, in order. Returns whether there are any facts, and sets `*owner_tid` or leaves it.
bool ps_outside_notes_match(struct ps_outside_notes *notes, const struct ps_sample *sample,
                            struct ps_outside_facts *facts, uint32_t *owner_tid);

// The texts are valid until the next note.
struct ps_obstacle ps_outside_notes_obstacle(const struct ps_outside_notes *notes, uint32_t id);

#endif
