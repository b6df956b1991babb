// The sample: one thread at one tick, as profstream(5) describes it.
#ifndef PROFSTREAM_STREAM_SAMPLE_H
#define PROFSTREAM_STREAM_SAMPLE_H

#include "profstream/base/buffer.h"
#include "profstream/base/error.h"
#include "profstream/base/map.h"

#define PS_NO_FRAME UINT64_MAX
#define PS_NO_OFFSET UINT32_MAX

// Flags are one bit a letter, so unknown letters survive. Upper-case letters follow the lower-case ones.
#define PS_FLAG(letter) (UINT64_C(1) << ((letter) - 'a'))
#define PS_FLAG_MAIN PS_FLAG('m')
#define PS_FLAG_SCAN_LIMIT PS_FLAG('l')
#define PS_FLAG_WAITING PS_FLAG('w')
#define PS_FLAG_QUEUED PS_FLAG('q')
#define PS_FLAG_RAN PS_FLAG('r')
#define PS_FLAG_DOUBTFUL PS_FLAG('d')
#define PS_FLAG_OUTSIDE PS_FLAG('o')
#define PS_FLAG_BROKEN PS_FLAG('b')
#define PS_FLAG_BY_RULE PS_FLAG('u')
#define PS_FLAG_CLOSE_GUESS PS_FLAG('g')

// Stack slots lie a multiple of four bytes apart, so the low two bits of a word's offset are free to give its
// kind. The value of every kind but the first is an offset above the stack pointer, not an address.
enum ps_word_kind {
    PS_WORD_CODE,          // the slot points into code
    PS_WORD_LINK,          // the slot points further up the stack, and may be a saved frame pointer
    PS_WORD_FRAME_POINTER, // of the saved context whose IP is in the slot; at offset 0, of the thread itself
    PS_WORD_STACK_POINTER, // the same; at offset 0 it says that code outside any module was looked for too
};
enum { PS_WORD_KIND_MASK = 3 };

// Everything that a sample points to is borrowed, and valid only during the call that delivers it.
struct ps_sample {
    uint64_t tick;
    uint64_t time_us;
    uint64_t frame; // the video frame's number, or PS_NO_FRAME
    uint64_t flags;
    uint64_t ip;
    uint32_t tid;

    struct ps_text module; // percent-encoded; zeroed when no module holds the IP
    uint64_t module_offset;

    size_t word_count; // innermost first
    const uint64_t *words;
    const uint32_t *offsets; // each word's bytes above the stack pointer, or PS_NO_OFFSET; NULL for none

    uint32_t dropped;
    struct ps_text stack; // labels joined by `;`, leaf last; empty while the sample is raw
    uint64_t stack_hash;  // or 0 if nobody has worked it out yet
    struct ps_text extra; // the fields after the tenth, with their leading tab

    // The text that the fields were read from, kept so that it need not be formatted again. Each may be
    // empty. If you change a field, clear the cached text that contains it.
    struct ps_text line;      // the whole line
    struct ps_text head_text; // tick, time, frame and tid, each with its tab
    struct ps_text words_text;

    // Where it was read, for a sink that finds a fault in it only later. The name may be NULL.
    const char *source_name;
    uint64_t source_position; // its line's number; or if it has no `head_text`, its byte offset
};

// Returns the hash by which views know a stack that they have seen before.
static inline uint64_t ps_sample_stack_hash(const struct ps_sample *sample)
{
    return sample->stack_hash ? sample->stack_hash : ps_hash(sample->stack);
}

// Gives a sample another stack, and drops what was cached of the old one.
static inline void ps_sample_set_stack(struct ps_sample *sample, struct ps_text stack)
{
    sample->stack = stack;
    sample->stack_hash = 0;
    sample->line = (struct ps_text){0};
}

// Adds the sample's line, with its line feed.
void ps_sample_format(const struct ps_sample *sample, struct ps_buffer *buffer);

// Puts where the sample was read before the message, if that is known. Returns false.
bool ps_sample_place(const struct ps_sample *sample, struct ps_error *error);

// Adds only the field that lists the stack words.
void ps_words_format(const struct ps_sample *sample, struct ps_buffer *buffer);

#endif
