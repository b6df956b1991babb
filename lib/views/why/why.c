// The steps from a stream to its report, and which causes have enough evidence to be in it.
#include "model.h"

#include "profstream/base/alloc.h"

struct ps_why *ps_why_create(const struct ps_why_options *options)
{
    struct ps_why *why = ps_alloc(1, sizeof *why);
    why->options = *options;
    why->options.frames.finds_stalls = true;
    why->log = ps_frame_log_create(&why->options.frames);
    return why;
}

static void free_cause(struct ps_cause *cause)
{
    free(cause->episodes);
    ps_stack_counts_free(&cause->counts);
    ps_stack_counts_free(&cause->owners);
    ps_stack_counts_free(&cause->after);
}

void ps_why_destroy(struct ps_why *why)
{
    if (!why)
        return;
    for (size_t i = 0; i < why->cause_count; i++)
        free_cause(&why->causes[i]);
    free(why->causes);
    ps_frame_log_destroy(why->log);
    free(why);
}

struct ps_sink ps_why_sink(struct ps_why *why)
{
    return ps_frame_log_sink(why->log);
}

double ps_why_ordinary_us(const struct ps_why *why, uint64_t samples)
{
    const uint64_t all = ps_all_samples(ps_why_subject(&why->log->ordinary.counts, PS_NO_ID));
    return why->log->ordinary_us * ps_ratio((double)samples, all);
}

bool ps_why_is_rare(const struct ps_why *why, uint32_t label)
{
    enum { RARE_PERCENT = 2 };
    const struct ps_stack_counts *ordinary = &why->log->ordinary.counts;
    return ps_percent(ps_all_samples(ps_why_subject(ordinary, label)),
                      ps_all_samples(ps_why_subject(ordinary, PS_NO_ID))) < RARE_PERCENT;
}

bool ps_why_is_own(const struct ps_why *why, uint32_t label)
{
    return ps_code_kind_at(ps_overview_system(why->log->overview), why->log->labels, label) == PS_CODE_OWN;
}

struct ps_rivals ps_why_rivals(const struct ps_why *why, const struct ps_cause *cause)
{
    const struct ps_stack_counts *ordinary = &why->log->ordinary.counts;
    uint64_t usual_samples = 0;
    struct ps_function_key key;
    struct ps_function_count count;
    for (uint32_t id = 0; ps_stack_counts_next(ordinary, &id, &key, &count);)
        if (key.thread != PS_SUBJECT_THREAD && key.label == PS_NO_ID)
            usual_samples += ps_active_samples(count);
    return (struct ps_rivals){
        ps_ratio((double)cause->others_active, ps_all_samples(ps_why_subject(&cause->counts, PS_NO_ID))),
        ps_ratio((double)usual_samples, ps_all_samples(ps_why_subject(ordinary, PS_NO_ID)))};
}

// Says whether what looked like work is rather a lack of CPU in one place: the thread hardly ran there, or it
// mostly queued while the program's other threads were much busier than usual.
static bool is_starved(const struct ps_why *why, const struct ps_cause *cause)
{
    enum { MOSTLY_PERCENT = 66, NEARLY_ALL_PERCENT = 95, MORE_CPUS = 2 };
    const struct ps_function_count count = ps_why_subject(&cause->counts, PS_NO_ID);
    const double percent = ps_percent(count.samples[PS_QUEUED], ps_all_samples(count));
    if (percent <= MOSTLY_PERCENT)
        return false;
    const struct ps_rivals rivals = ps_why_rivals(why, cause);
    return percent > NEARLY_ALL_PERCENT || rivals.then >= rivals.usual + MORE_CPUS;
}

// Any slow frame has samples somewhere, and by chance they are most often where ordinary frames have theirs.
// So it takes more evidence to blame such a function than one that ordinary frames do not show.
static bool is_proven(const struct ps_why *why, const struct ps_cause *cause)
{
    enum { LEAST_SAMPLES = 3, LEAST_USUAL_SAMPLES = 8, LEAST_USUAL_PERCENT = 5 };
    // A stall has been told from chance already.
    if (cause->key.kind == PS_CAUSE_NO_CPU || ps_why_has_stalls(why))
        return cause->extra_samples >= LEAST_SAMPLES;
    if (cause->function != PS_NO_ID && ps_why_is_rare(why, cause->function))
        return cause->extra_samples > LEAST_SAMPLES;
    return cause->extra_samples >= LEAST_USUAL_SAMPLES &&
           100 * cause->lost_us >= LEAST_USUAL_PERCENT * why->lost_us;
}

static int compare_causes(const void *left, const void *right)
{
    const struct ps_cause *a = left, *b = right;
    if (a->lost_us != b->lost_us)
        return PS_COMPARE(b->lost_us, a->lost_us);
    return memcmp(&a->key, &b->key, sizeof a->key);
}

static void judge_causes(struct ps_why *why)
{
    size_t kept = 0;
    why->unexplained_us = why->lost_us;
    for (size_t i = 0; i < why->cause_count; i++) {
        struct ps_cause *cause = &why->causes[i];
        if (is_starved(why, cause))
            cause->key.kind = PS_CAUSE_NO_CPU;
        ps_why_find_path(why, cause);
        if (!is_proven(why, cause)) {
            free_cause(cause);
            continue;
        }
        ps_why_find_partner(why, cause);
        ps_why_find_rhythm(why, cause);
        why->unexplained_us -= PS_MIN(why->unexplained_us, cause->lost_us);
        why->causes[kept++] = *cause;
    }
    why->cause_count = kept;
    ps_sort(why->causes, kept, sizeof *why->causes, compare_causes);
}

bool ps_why_write(struct ps_why *why, struct ps_output *output, struct ps_error *error)
{
    if (!ps_frame_log_finish(why->log, error) || !ps_why_find_causes(why, error))
        return false;
    if (why->options.frames.boundary && !ps_frame_log_need_frames(why->log, error))
        return false;
    judge_causes(why);
    if (why->options.style.format != PS_TABLE_TEXT)
        return ps_table_finish(ps_why_write_data(why, output, error), error);
    static const struct ps_column no_columns[] = {{NULL, NULL}};
    struct ps_table *table = ps_table_start(output, &why->options.style, no_columns, 1);
    if (ps_overview_sample_count(why->log->overview) > 0)
        ps_why_write_text(why, table);
    return ps_table_finish(table, error);
}
