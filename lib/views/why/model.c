// What every step asks of the ordinary frames, of a cause and of a path.
#include "model.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

#include <math.h>

enum { RARE_PERCENT = 2, MOST_EPISODES = 256 };

double ps_why_ordinary_us(const struct ps_why *why, uint64_t samples)
{
    return why->log->ordinary_us * ps_ratio((double)samples, ps_all_samples(ps_why_usual(why, PS_NO_ID)));
}

bool ps_why_is_rare(const struct ps_why *why, uint32_t label)
{
    return ps_percent(ps_all_samples(ps_why_usual(why, label)), ps_all_samples(ps_why_usual(why, PS_NO_ID))) <
           RARE_PERCENT;
}

bool ps_why_is_own(const struct ps_why *why, uint32_t label)
{
    return ps_code_kind_at(ps_overview_system(why->log->overview), why->log->labels, label) == PS_CODE_OWN;
}

struct ps_text ps_why_description(const struct ps_why *why, uint32_t label)
{
    return label == PS_NO_ID
               ? (struct ps_text){0}
               : ps_overview_description(why->log->overview, ps_label_table_text(why->log->labels, label));
}

void ps_cause_free(struct ps_cause *cause)
{
    free(cause->episodes);
    ps_call_tree_free(&cause->tree);
    ps_outside_sum_free(&cause->outside);
}

static bool is_before(const struct ps_episode *a, const struct ps_episode *b)
{
    return a->capture != b->capture ? a->capture < b->capture : a->number < b->number;
}

void ps_cause_merge_episodes(struct ps_cause *cause, const struct ps_cause *other)
{
    struct ps_episode *all = ps_alloc(cause->episode_count + other->episode_count, sizeof *all);
    size_t count = 0;
    for (size_t i = 0, k = 0; i + k < cause->episode_count + other->episode_count && count < MOST_EPISODES;) {
        const bool takes_own =
            k == other->episode_count ||
            (i < cause->episode_count && is_before(&cause->episodes[i], &other->episodes[k]));
        const struct ps_episode next = takes_own ? cause->episodes[i++] : other->episodes[k++];
        if (count > 0 && next.capture == all[count - 1].capture &&
            next.number <= all[count - 1].last_number + 1)
            all[count - 1].last_number = PS_MAX(all[count - 1].last_number, next.last_number);
        else
            all[count++] = next;
    }
    free(cause->episodes);
    cause->episodes = all;
    cause->episode_count = count;
}

void ps_cause_merge(struct ps_cause *cause, const struct ps_cause *other)
{
    if (other->evidence > cause->evidence && other->frames > cause->frames)
        cause->evidence = other->evidence;
    cause->frames += other->frames;
    cause->least_us = fmin(cause->least_us, other->least_us);
    cause->most_us = fmax(cause->most_us, other->most_us);
    cause->lost_us += other->lost_us;
    cause->extra_us += other->extra_us;
    cause->extra_samples += other->extra_samples;
    cause->spins += other->spins;
    cause->others_active += other->others_active;
    cause->has_other_threads |= other->has_other_threads || other->thread != cause->thread;
    ps_cause_merge_episodes(cause, other);
    ps_call_tree_merge(&cause->tree, &other->tree);
    ps_outside_sum_merge(&cause->outside, &other->outside);
}

// Work that grew has its usual samples in the tree too. They are taken from the functions that
// usually have them.
struct ps_share ps_cause_share(const struct ps_why *why, const struct ps_cause *cause, uint32_t thread,
                               uint32_t label)
{
    const double all = (double)ps_all_samples(ps_cause_count(cause, thread, PS_NO_ID));
    const double hits = (double)ps_all_samples(ps_cause_count(cause, thread, label));
    if (cause->kind != PS_CAUSE_WORK || hits == 0)
        return (struct ps_share){hits, all};
    const double usual_us =
        (double)cause->frames * ps_why_ordinary_us(why, ps_active_samples(ps_why_usual(why, label)));
    const double usual = fmin(usual_us * cause->extra_samples / cause->extra_us, all - cause->extra_samples);
    return (struct ps_share){fmin(fmax(hits - usual, 0), cause->extra_samples), cause->extra_samples};
}

struct ps_rivals ps_cause_rivals(const struct ps_why *why, const struct ps_cause *cause)
{
    uint64_t usual = 0;
    for (uint32_t id = 0; id < why->log->tree.function_count; id++) {
        const struct ps_call_function *function = ps_call_tree_function(&why->log->tree, id);
        if (function->thread != PS_SUBJECT_THREAD && function->label == PS_NO_ID)
            usual += ps_active_samples(function->in[PS_ORDINARY]);
    }
    return (struct ps_rivals){ps_ratio((double)cause->others_active,
                                       ps_all_samples(ps_cause_count(cause, PS_SUBJECT_THREAD, PS_NO_ID))),
                              ps_ratio((double)usual, ps_all_samples(ps_why_usual(why, PS_NO_ID)))};
}

void ps_path_append(struct ps_path *path, uint32_t label)
{
    if (path->depth == PS_PATH_ROOM) {
        memmove(path->labels + 1, path->labels + 2, (PS_PATH_ROOM - 2) * sizeof label);
        path->depth--;
    }
    path->labels[path->depth++] = label;
}

void ps_path_cut(struct ps_path *path, size_t count)
{
    path->depth -= count;
    memmove(path->labels, path->labels + count, path->depth * sizeof *path->labels);
}
