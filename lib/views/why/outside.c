// Summing what the notes say of some samples, and choosing the one thing to tell.
#include "outside.h"

#include "profstream/base/alloc.h"
#include "profstream/base/figures.h"
#include "profstream/table/shorten.h"

#include <inttypes.h>

enum {
    // The notes miss the first ticks of a wait or a burst, so a quarter of the samples is much.
    LEAST_PERCENT = 25,
    // For each millisecond in the kernel. A fault takes a few microseconds, and one on a huge page some 100.
    LEAST_FAULTS = 5,
};

struct obstacle_count {
    uint64_t held, running;
};

static struct obstacle_count *count_of(struct ps_outside_sum *sum, struct ps_text key)
{
    if (!sum->obstacles)
        sum->obstacles = ps_map_create(sizeof(struct obstacle_count));
    return ps_map_at(sum->obstacles, key);
}

void ps_outside_sum_add(struct ps_outside_sum *sum, const struct ps_logged_sample *sample)
{
    const struct ps_outside_facts *facts = &sample->outside;
    sum->samples++;
    sum->queued_samples += sample->activity == PS_QUEUED;
    sum->kernel_us += facts->kernel_us;
    sum->minor_faults += facts->minor_faults;
    sum->major_faults += facts->major_faults;
    if (!facts->obstacle)
        return;
    struct obstacle_count *count = count_of(sum, PS_KEY(facts->obstacle));
    count->running += sample->activity == PS_RUNNING;
    count->held += sample->activity != PS_RUNNING;
}

void ps_outside_sum_merge(struct ps_outside_sum *into, const struct ps_outside_sum *from)
{
    into->samples += from->samples;
    into->queued_samples += from->queued_samples;
    into->kernel_us += from->kernel_us;
    into->minor_faults += from->minor_faults;
    into->major_faults += from->major_faults;
    for (uint32_t i = 0; from->obstacles && i < ps_map_count(from->obstacles); i++) {
        const struct obstacle_count *part = ps_map_value(from->obstacles, i);
        struct obstacle_count *count = count_of(into, ps_map_key(from->obstacles, i));
        count->held += part->held;
        count->running += part->running;
    }
}

void ps_outside_sum_free(struct ps_outside_sum *sum)
{
    ps_map_destroy(sum->obstacles);
    *sum = (struct ps_outside_sum){0};
}

// Judging

// The obstacles that name one process, or else one file, or else one call.
struct target {
    struct ps_obstacle obstacle; // the one to tell of
    uint64_t samples, obstacle_samples;
};

static bool is_rival(const struct ps_obstacle *obstacle)
{
    return ps_text_is(obstacle->call, "rival");
}

static bool is_file(const struct ps_obstacle *obstacle)
{
    return obstacle->process.length == 0 && !ps_text_is(obstacle->call, "fault") && !is_rival(obstacle);
}

static void add_to_target(struct ps_map *targets, struct ps_obstacle obstacle, uint64_t samples)
{
    const struct ps_text name = obstacle.process.length ? obstacle.process
                                : obstacle.file.length  ? obstacle.file
                                                        : obstacle.call;
    struct target *target = ps_map_at(targets, name);
    if (samples > target->obstacle_samples) {
        target->obstacle = obstacle;
        target->obstacle_samples = samples;
    }
    target->samples += samples;
}

enum scope { RIVALS, WAITS, WAITS_AND_TRANSFERS };

// Finds the process with the most samples, or the files, which count together. Returns those samples.
static uint64_t find_obstacle(const struct ps_outside_sum *sum, const struct ps_frame_log *log,
                              enum scope scope, struct ps_outside_verdict *verdict)
{
    struct ps_map *targets = ps_map_create(sizeof(struct target));
    for (uint32_t i = 0; sum->obstacles && i < ps_map_count(sum->obstacles); i++) {
        const struct obstacle_count *count = ps_map_value(sum->obstacles, i);
        const uint32_t *id = ps_map_key_struct(sum->obstacles, i);
        const struct ps_obstacle obstacle = ps_outside_notes_obstacle(log->outside, *id);
        const uint64_t samples =
            count->held + (scope == WAITS_AND_TRANSFERS || obstacle.process.length ? count->running : 0);
        if (samples > 0 && is_rival(&obstacle) == (scope == RIVALS))
            add_to_target(targets, obstacle, samples);
    }
    struct target file = {0}, other = {0};
    uint64_t file_samples = 0;
    uint32_t files = 0;
    for (uint32_t i = 0; i < ps_map_count(targets); i++) {
        const struct target *target = ps_map_value(targets, i);
        struct target *best = is_file(&target->obstacle) ? &file : &other;
        file_samples += best == &file ? target->samples : 0;
        files += best == &file && target->obstacle.file.length > 0;
        if (target->samples > best->samples)
            *best = *target;
    }
    ps_map_destroy(targets);
    if (file_samples > other.samples && files > 1 && 4 * file.samples < 3 * file_samples)
        verdict->other_files = files - 1;
    verdict->obstacle = file_samples > other.samples ? file.obstacle : other.obstacle;
    return PS_MAX(file_samples, other.samples);
}

static bool is_much(uint64_t samples, uint64_t all)
{
    return samples > 1 && ps_percent(samples, all) >= LEAST_PERCENT;
}

// Judges the samples in which the thread ran or was blocked.
static struct ps_outside_verdict judge_unqueued(const struct ps_outside_sum *sum,
                                                const struct ps_frame_log *log)
{
    // On a busy machine a thread may be queued at nearly every tick, and yet run much in between.
    const uint64_t unqueued = sum->samples - sum->queued_samples;
    const uint64_t samples = is_much(unqueued, sum->samples) ? unqueued : sum->samples;
    const double us = (double)samples * log->timing.period_us;
    struct ps_outside_verdict verdict = {.kernel_percent =
                                             us > 0 ? PS_MIN(100, 100 * (double)sum->kernel_us / us) : 0};
    // The kernel counts its time in steps of 10 ms, so one step proves nothing.
    const bool is_in_kernel = verdict.kernel_percent >= LEAST_PERCENT && sum->kernel_us > 10000;
    // A thread that reads a file and then computes is not held up by the file.
    if (is_much(find_obstacle(sum, log, is_in_kernel ? WAITS_AND_TRANSFERS : WAITS, &verdict), samples)) {
        verdict.kind = is_file(&verdict.obstacle)        ? PS_OUTSIDE_FILE
                       : verdict.obstacle.process.length ? PS_OUTSIDE_PEER
                                                         : PS_OUTSIDE_FAULTS;
        return verdict;
    }
    verdict.obstacle = (struct ps_obstacle){0};
    if (is_in_kernel)
        verdict.kind = sum->minor_faults + sum->major_faults >= sum->kernel_us / 1000 * LEAST_FAULTS
                           ? PS_OUTSIDE_FAULTS
                           : PS_OUTSIDE_KERNEL;
    return verdict;
}

// On a busy machine a rival makes every other cause worse, so it is named only if there is none.
struct ps_outside_verdict ps_outside_judge(const struct ps_outside_sum *sum, const struct ps_frame_log *log)
{
    struct ps_outside_verdict verdict = judge_unqueued(sum, log);
    if (verdict.kind == PS_OUTSIDE_NONE && is_much(find_obstacle(sum, log, RIVALS, &verdict), sum->samples))
        verdict.kind = PS_OUTSIDE_RIVAL;
    verdict.is_part = 3 * sum->queued_samples < 2 * sum->samples;
    verdict.minor_faults = sum->minor_faults;
    verdict.major_faults = sum->major_faults;
    return verdict;
}

// Words

const char *ps_outside_kind_name(const struct ps_outside_verdict *verdict)
{
    static const char *const names[] = {NULL, "file", "peer", "rival", "faults", "kernel"};
    return names[verdict->kind];
}

static const char *verb_of(struct ps_text call)
{
    static const char *const verbs[][2] = {{"read", "reading"}, {"write", "writing"}, {"sync", "syncing"},
                                           {"open", "opening"}, {"lock", "locking"},  {"change", "changing"}};
    for (size_t i = 0; i < PS_COUNT(verbs); i++)
        if (ps_text_is(call, verbs[i][0]))
            return verbs[i][1];
    return "waiting on";
}

// The end of a path tells most, so it loses folders from its start.
static void add_file(struct ps_text path, size_t columns, struct ps_buffer *out)
{
    if (path.length == 0 || ps_text_is(path, "pipe:") || ps_text_is(path, "socket:")) {
        ps_buffer_format(out, "a %.*s", path.length ? (int)path.length - 1 : 4,
                         path.length ? path.bytes : "file");
        return;
    }
    if (ps_text_columns(path) > columns && ps_text_last_byte(path, '/')) {
        columns -= strlen(".../");
        ps_buffer_add_string(out, ".../");
        // No character takes more than four bytes.
        for (struct ps_text folder; memchr(path.bytes, '/', path.length) &&
                                    (path.length > 4 * columns || ps_text_columns(path) > columns);)
            ps_text_split(&path, '/', &folder);
    }
    ps_shorten(out, path, columns);
}

// A major fault costs as much as many minor ones, and calls for another cure.
static void add_busy_faults(const struct ps_outside_verdict *verdict, struct ps_buffer *out)
{
    const bool is_major = verdict->major_faults > verdict->minor_faults / 16;
    ps_buffer_format(out, "%.0f%% of that time was in the kernel, with %" PRIu64 " %spage faults in all.",
                     verdict->kernel_percent, verdict->major_faults + (is_major ? 0 : verdict->minor_faults),
                     is_major ? "major " : "");
}

bool ps_outside_describe(const struct ps_outside_verdict *verdict, const char *who, size_t columns,
                         struct ps_buffer *out)
{
    enum { LEAST_COLUMNS = 12, NAME_COLUMNS = 20 };
    const struct ps_obstacle *obstacle = &verdict->obstacle;
    const char *probably = obstacle->is_inferred ? "probably " : "";
    const size_t start = out->length;
    char *ending = NULL;
    switch (verdict->kind) {
    case PS_OUTSIDE_NONE:
        return false;
    case PS_OUTSIDE_FILE:
        ps_buffer_format(out, "%s was %s%s ", who, probably, verb_of(obstacle->call));
        ending =
            verdict->other_files ? ps_format(" and %" PRIu32 " more.", verdict->other_files) : ps_format(".");
        const size_t used = out->length - start + strlen(ending);
        add_file(obstacle->file, PS_MAX(columns, used + LEAST_COLUMNS) - used, out);
        ps_buffer_add_string(out, ending);
        free(ending);
        break;
    case PS_OUTSIDE_PEER:
        ps_buffer_format(out, "%s was %swaiting for another process, ", who, probably);
        ps_shorten(out, obstacle->process, NAME_COLUMNS);
        ps_buffer_add_byte(out, '.');
        break;
    case PS_OUTSIDE_RIVAL:
        ps_buffer_add_string(out, "Another process, ");
        ps_shorten(out, obstacle->process, NAME_COLUMNS);
        ps_buffer_format(out, ", took the processor%s.", verdict->is_part ? " for part of that time" : "");
        break;
    case PS_OUTSIDE_FAULTS:
        if (verdict->major_faults > 0 && obstacle->call.length > 0)
            ps_buffer_format(out, "%s was waiting for the disk, in %" PRIu64 " major page fault%s.", who,
                             verdict->major_faults, ps_plural(verdict->major_faults));
        else if (obstacle->call.length > 0)
            ps_buffer_format(out, "%s was blocked in page faults.", who);
        else
            add_busy_faults(verdict, out);
        break;
    case PS_OUTSIDE_KERNEL:
        ps_buffer_format(out, "%.0f%% of that time was in the kernel.", verdict->kernel_percent);
        break;
    }
    return true;
}
