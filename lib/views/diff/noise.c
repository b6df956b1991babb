// The noise test: is a function's change in cost larger than sampling alone would explain?
//
// Samples within a video frame or a phase of the game are alike, so treating them as independent would find
// changes everywhere. We use the method of batch means instead. Each stream is cut into at most 32 batches of
// whole frames, and a cost is as uncertain as it varies between the batches. When all 32 are full, neighbours
// are joined and batches become twice as long, so one pass is enough. Welch's t-test then turns the variances
// of the two streams into a margin, which a real change must exceed. Since many rows are tested at once, a
// weighted Bonferroni correction widens it.
//
// For example, take four equal batches. A function with 90, 110, 100 and 100 samples in them has 400, with a
// standard error of about 20. One with 0, 200, 0 and 200 also has 400, but with a standard error of about
// 230. A rise to 600 is strong evidence for the first function, and says nothing about the second.
#include "noise.h"

#include "profstream/base/alloc.h"

#include <math.h>

#define FALSE_ALARM_RATE 0.05

enum { FEWEST_BATCHES = 4, BISECTIONS = 50 };

// Joins neighbours in pairs, which empties the second half.
static void halve(struct ps_series *series)
{
    for (size_t i = 0; i < PS_BATCHES; i++)
        series->in[i] = i < PS_BATCHES / 2 ? series->in[2 * i] + series->in[2 * i + 1] : 0;
}

bool ps_batches_is_cut(const struct ps_batches *batches, const struct ps_sample *sample)
{
    if (sample->tick == batches->last_tick)
        return false;
    // A full batch ends with its frame, or at twice its length if the frame goes on.
    const uint64_t lengths = batches->present.ticks.in[batches->current] >> batches->halvings;
    return lengths >= (sample->frame == batches->last_frame ? 2 : 1);
}

static void halve_lengths(struct ps_lengths *lengths)
{
    halve(&lengths->ticks);
    halve(&lengths->us);
    halve(&lengths->frames);
}

bool ps_batches_advance(struct ps_batches *batches)
{
    if (++batches->current < PS_BATCHES)
        return false;
    halve_lengths(&batches->spanned);
    halve_lengths(&batches->present);
    batches->current = PS_BATCHES / 2;
    batches->halvings++;
    return true;
}

static uint64_t rise(uint64_t from, uint64_t to)
{
    return to - PS_MIN(from, to);
}

static void lengthen(struct ps_lengths *lengths, size_t batch, uint64_t ticks, uint64_t us, uint64_t frames)
{
    lengths->ticks.in[batch] += ticks;
    lengths->us.in[batch] += us;
    lengths->frames.in[batch] += frames;
}

void ps_batches_take(struct ps_batches *batches, const struct ps_sample *sample)
{
    const bool follows = batches->has_last;
    if (follows && sample->tick == batches->last_tick)
        return;
    const uint64_t ticks = follows ? PS_MAX(rise(batches->last_tick, sample->tick), 1) : 1;
    const uint64_t us = follows ? rise(batches->last_us, sample->time_us) : 0;
    const uint64_t frames =
        follows && sample->frame != PS_NO_FRAME ? rise(batches->last_frame, sample->frame) : 0;
    lengthen(&batches->spanned, batches->current, ticks, us, frames);
    lengthen(&batches->present, batches->current, 1, us / ticks, ticks == 1 ? frames : frames > 0);
    batches->has_last = true;
    batches->last_tick = sample->tick;
    batches->last_us = sample->time_us;
    batches->last_frame = sample->frame;
}

static double sum_of(const struct ps_series *series)
{
    double sum = 0;
    for (size_t i = 0; i < PS_BATCHES; i++)
        sum += (double)series->in[i];
    return sum;
}

// Adds each batch's share of the series, times `weight`.
static void add_shares(double *residuals, const struct ps_series *series, double weight)
{
    const double sum = sum_of(series);
    for (size_t i = 0; sum > 0 && i < PS_BATCHES; i++)
        residuals[i] += weight * (double)series->in[i] / sum;
}

struct ps_variance ps_batches_variance(const struct ps_batches *batches, const struct ps_series *samples,
                                       bool per_frame, bool is_selected)
{
    const struct ps_lengths *lengths = is_selected ? &batches->present : &batches->spanned;
    const size_t count = batches->current + 1;
    if (count < FEWEST_BATCHES)
        return (struct ps_variance){INFINITY, 1};

    // The estimate is samples / ticks, or that times us / frames. To first order its relative error is the
    // sum of theirs.
    const double sum = sum_of(samples);
    double residuals[PS_BATCHES] = {0}, squares = 0, neighbours = 0;
    add_shares(residuals, samples, sum);
    add_shares(residuals, &lengths->ticks, -sum);
    add_shares(residuals, &lengths->us, per_frame ? sum : 0);
    add_shares(residuals, &lengths->frames, per_frame ? -sum : 0);
    for (size_t i = 0; i < count; i++) {
        squares += residuals[i] * residuals[i];
        neighbours += i ? residuals[i] * residuals[i - 1] : 0;
    }
    // Phases longer than a batch make neighbours alike, which adds their covariance.
    const double freedom = (double)count - 1,
                 measured = (squares + 2 * fmax(neighbours, 0)) * (double)count / freedom;
    // A few batches may agree by luck, so none is trusted more than independent samples would be.
    const double independent = fmax(1, sum * (1 - sum / sum_of(&lengths->ticks)));
    return (struct ps_variance){fmax(measured, independent), freedom};
}

// The chance that Student's |t| is below sqrt(freedom) * tan(angle), from the finite series for whole degrees
// of freedom.
static double chance_within(double angle, unsigned freedom)
{
    const double cosine = cos(angle);
    const bool is_odd = freedom % 2;
    double sum = 0, term = is_odd ? cosine : 1;
    for (unsigned power = is_odd; power + 2 <= freedom; power += 2) {
        sum += term;
        term *= cosine * cosine * (power + 1) / (power + 2);
    }
    return is_odd ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

static double critical_t(double chance_beyond, unsigned freedom)
{
    double low = 0, high = M_PI_2;
    for (int i = 0; i < BISECTIONS; i++) {
        const double middle = (low + high) / 2;
        if (chance_within(middle, freedom) < 1 - chance_beyond)
            low = middle;
        else
            high = middle;
    }
    return sqrt(freedom) * tan(low);
}

double ps_noise_margin(struct ps_variance a, struct ps_variance b, double weight)
{
    const double variance = a.value + b.value;
    if (!isfinite(variance) || variance <= 0)
        return INFINITY;
    // The Welch-Satterthwaite equation gives the degrees of freedom.
    const double part = a.value / variance;
    const unsigned freedom =
        (unsigned)fmax(1, 1 / (part * part / a.freedom + (1 - part) * (1 - part) / b.freedom));
    return critical_t(FALSE_ALARM_RATE * weight, freedom) * sqrt(variance);
}
