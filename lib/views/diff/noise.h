// Batches of samples, and the margins of error that they give. noise.c explains the method.
#ifndef PROFSTREAM_VIEWS_DIFF_NOISE_H
#define PROFSTREAM_VIEWS_DIFF_NOISE_H

#include "profstream/stream/sample.h"

enum { PS_BATCHES = 32 };

// Something that was counted, in each batch.
struct ps_series {
    uint64_t in[PS_BATCHES];
};

// Where a stream is cut into batches. A zeroed structure is ready for the first sample.
struct ps_batches {
    struct ps_lengths {
        struct ps_series ticks, us, frames;
    } spanned, present; // with and without the gaps that a filter left
    size_t current;
    unsigned halvings;
    bool has_last; // clear it where a new capture begins
    uint64_t last_tick, last_us, last_frame;
};

// Says whether `sample` belongs in a new batch.
bool ps_batches_is_cut(const struct ps_batches *batches, const struct ps_sample *sample);

// Starts a new batch. Returns true if the batches were joined in pairs;
// the caller must then halve its series.
bool ps_batches_advance(struct ps_batches *batches);

void ps_batches_take(struct ps_batches *batches, const struct ps_sample *sample);

struct ps_variance {
    double value;   // in samples squared; infinite if the stream is too short to tell
    double freedom; // degrees of freedom
};

// Returns the variance of a series' sum, as an estimate of the time per frame or else of the share of time.
// With `is_selected`, the gaps between ticks do not count as time.
struct ps_variance ps_batches_variance(const struct ps_batches *batches, const struct ps_series *samples,
                                       bool per_frame, bool is_selected);

// Returns how far apart two estimates may lie by chance. Many differences are tested at once, each with a
// `weight`; where those add up to 1 and nothing changed, at most about one comparison in twenty has any
// beyond its margin.
double ps_noise_margin(struct ps_variance a, struct ps_variance b, double weight);

#endif
