// The buffer of ticks between the sampler and the stream's reader. A thread of its own does the writing.
//
// A tick is open while it may still gain a late sample. Once it is sealed it waits a moment for others, or
// with --last until a save, and is then released to the writer. No call but the last waits for the reader.
#ifndef PROFSTREAM_RECORD_TICKS_H
#define PROFSTREAM_RECORD_TICKS_H

#include "profstream/record/record.h"

struct ps_tick_lines {
    uint64_t number, clock_us, frame;

    // The notes are never dropped. Those that stand among the samples belong to this tick alone, except that
    // the last `#frame` also gives the start of the next tick's frame.
    struct ps_buffer notes, samples;
    uint64_t sample_count;
    struct ps_tick_lines *next;
};

struct ps_ticks;

// Opens the output that the options name. The samples that are kept and dropped are counted in `summary`.
struct ps_ticks *ps_ticks_open(const struct ps_record_options *options, struct ps_record_summary *summary,
                               struct ps_error *error);

// Adds an open tick with a copy of this one's lines, and empties this one.
void ps_ticks_add(struct ps_ticks *ticks, struct ps_tick_lines *tick);

// Returns the oldest open tick, which the others follow, or NULL.
struct ps_tick_lines *ps_ticks_first_open(const struct ps_ticks *ticks);

// Seals that one. With --last, this forgets the ticks that are now too old or too many.
void ps_ticks_seal(struct ps_ticks *ticks);

// Releases all sealed ticks, and returns the time that they cover. Those for which the reader has left no
// room lose their samples. If ticks were forgotten since the last release, these open a new capture, which
// has all the notes that they need.
uint64_t ps_ticks_release(struct ps_ticks *ticks);

// Says whether a write has failed. ps_ticks_close then gives the cause.
bool ps_ticks_have_failed(const struct ps_ticks *ticks);

// Waits until all released ticks are written, and frees the buffer.
bool ps_ticks_close(struct ps_ticks *ticks, struct ps_error *error);

#endif
