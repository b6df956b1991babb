// Notes: the stream's `#` lines. A note stays text, so kinds and keys that we do not know pass through.
#ifndef PROFSTREAM_STREAM_NOTE_H
#define PROFSTREAM_STREAM_NOTE_H

#include "profstream/base/buffer.h"
#include "profstream/base/error.h"

enum ps_note_kind {
    PS_NOTE_OTHER,
    PS_NOTE_START, // `#profstream 1`: a new capture begins
    PS_NOTE_CAPTURE,
    PS_NOTE_PROCESS,
    PS_NOTE_SYSTEM,
    PS_NOTE_THREAD,
    PS_NOTE_BUILD, // of the module whose note comes next
    PS_NOTE_MODULE,
    PS_NOTE_CODE,
    PS_NOTE_GENERATED, // one address of code that is in no module
    PS_NOTE_EXIT,
    PS_NOTE_IMAGE,
    PS_NOTE_FUNCTION,
    PS_NOTE_FRAMES, // which call is counted
    PS_NOTE_FRAME,  // one such call
    PS_NOTE_SPAN,
    PS_NOTE_SELECTION, // the capture is a selection of slow frames
    PS_NOTE_SLOW,      // one such frame
    PS_NOTE_ORDINARY,  // a stack of the frames that the selection left out
    PS_NOTE_WAIT,      // this and the next three are about one thread at one tick
    PS_NOTE_IO,
    PS_NOTE_KERNEL,
    PS_NOTE_RIVAL,
    PS_NOTE_RECORDED,
};

struct ps_note {
    enum ps_note_kind kind;
    struct ps_text line; // borrowed, from the `#` on
};

// Reads a `#` line. Fails on a later stream version, or if a known key that holds a number holds something
// else, so the getters below need no error of their own.
bool ps_note_parse(struct ps_text line, struct ps_note *note, struct ps_error *error);

// Returns a value as it is written, or a zeroed text if the key is missing.
struct ps_text ps_note_value(const struct ps_note *note, const char *key);

// Reads a number, hex after `0x` and decimal otherwise. A missing key gives false and leaves `*value` alone.
bool ps_note_number(const struct ps_note *note, const char *key, uint64_t *value);

// Returns a value decoded, for the caller to free, or NULL if the key is missing.
char *ps_note_string(const struct ps_note *note, const char *key);

// A note being written: start it, add values, and hand it to ps_sink_send.
struct ps_note_draft {
    enum ps_note_kind kind;
    struct ps_buffer line;
};

struct ps_note_draft ps_note_start(enum ps_note_kind kind);

// Starts with a copy of `note`, without its label.
struct ps_note_draft ps_note_start_from(const struct ps_note *note);

void ps_note_add_number(struct ps_note_draft *draft, const char *key, uint64_t value);
void ps_note_add_hex(struct ps_note_draft *draft, const char *key, uint64_t value);
void ps_note_add_text(struct ps_note_draft *draft, const char *key, struct ps_text value); // unless empty
void ps_note_add_label(struct ps_note_draft *draft, struct ps_text label);                 // comes last

// The encoding of note values and of a sample's module.
void ps_percent_encode(struct ps_buffer *buffer, struct ps_text plain);
void ps_percent_decode(struct ps_buffer *buffer, struct ps_text encoded);

#endif
