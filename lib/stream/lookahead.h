// Showing a sink each sample a little before it is delivered.
//
// Once a view's tables outgrow the processor's cache, it waits for memory at every sample, for longer than
// the sample takes to parse. So a few samples are then held back, while the memory that they will need is
// fetched. Until the sink asks for this, samples pass straight through.
#ifndef PROFSTREAM_STREAM_LOOKAHEAD_H
#define PROFSTREAM_STREAM_LOOKAHEAD_H

#include "profstream/stream/sink.h"

enum { PS_LOOKAHEAD_SAMPLES = 8 };

// Zeroed but for `sink`, it is ready.
struct ps_lookahead {
    const struct ps_sink *sink;
    bool is_on;
    uint64_t passed;           // samples that were not held back
    uint64_t taken, delivered; // of those that were
    struct ps_held_sample {
        struct ps_sample sample;
        struct ps_buffer bytes; // all that it points to
    } held[PS_LOOKAHEAD_SAMPLES];
};

// The part of ps_lookahead_sample that is seldom needed.
bool ps_lookahead_hold(struct ps_lookahead *lookahead, const struct ps_sample *sample,
                       struct ps_error *error);

// Takes a sample whose texts all lie in its line. A fault may be that of an earlier sample, and then has that
// one's place. The samples after it are dropped.
static inline bool ps_lookahead_sample(struct ps_lookahead *lookahead, const struct ps_sample *sample,
                                       struct ps_error *error)
{
    enum { SAMPLES_BETWEEN_ASKING = 1024 };
    const struct ps_sink *sink = lookahead->sink;
    if (lookahead->is_on)
        return ps_lookahead_hold(lookahead, sample, error);
    if (++lookahead->passed % SAMPLES_BETWEEN_ASKING == 0 && sink->expect)
        lookahead->is_on = sink->expect(sink->context, sample);
    return ps_sink_sample(sink, sample, error);
}

// Delivers the samples that are held back. Call it before a note, and at the end.
bool ps_lookahead_drain(struct ps_lookahead *lookahead, struct ps_error *error);
void ps_lookahead_free(struct ps_lookahead *lookahead);

#endif
