// The notes that still hold when --last has forgotten their ticks. A save opens with them.
//
// Each note replaces what it outdates, which keeps them as few as the process's threads and modules:
//
//     forgotten                           standing
//     #thread tid=7                       #thread tid=7
//     #frame number=1, #thread tid=8      #thread tid=7, #frame number=1, #thread tid=8
//     #frame number=2, #exit tid=7        #thread tid=8, #frame number=2
#ifndef PROFSTREAM_RECORD_STANDING_H
#define PROFSTREAM_RECORD_STANDING_H

#include "profstream/base/buffer.h"

// Zeroed, there are none.
struct ps_standing_notes {
    struct ps_standing_note *items;
    size_t count, capacity;
};

// Leaves it zeroed.
void ps_standing_notes_free(struct ps_standing_notes *notes);

// Adds each of these lines, which are all notes.
void ps_standing_notes_add(struct ps_standing_notes *notes, struct ps_text lines);

// Adds only the last `#frame` note among a tick's samples.
void ps_standing_notes_add_last_frame(struct ps_standing_notes *notes, struct ps_text lines);

void ps_standing_notes_format(const struct ps_standing_notes *notes, struct ps_buffer *lines);

#endif
