// The paths that take steady time, and their text.
#include "steady.h"

#include "purposes.h"
#include "words.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

enum {
    NEARLY_ALL_PERCENT = 80,
    MOST_PERCENT = 60,
    LEAST_PART_PERCENT = 1,
    LEAST_QUEUE_PERCENT = 3,
    LEAST_STEADY_SAMPLES = 30,
    MOST_STEPS = 64
};

static bool contains(const struct ps_path *path, uint32_t label)
{
    for (size_t i = 0; i < path->depth; i++)
        if (path->labels[i] == label)
            return true;
    return false;
}

static uint64_t running_in(const struct ps_why *why, uint32_t thread, uint32_t label)
{
    return ps_call_tree_count(&why->log->tree, PS_ORDINARY, thread, label).samples[PS_RUNNING];
}

// Ranks a function's callees in ordinary frames or, if `wants_callers`, its callers. Free the rows.
static struct ps_ranking rank_calls(const struct ps_why *why, uint32_t thread, uint32_t label,
                                    bool wants_callers)
{
    const struct ps_call_tree *tree = &why->log->tree;
    struct ps_map *sums = ps_map_create(sizeof(uint64_t));
    for (uint32_t id = 0; id < tree->node_count; id++) {
        const struct ps_call_node *node = ps_call_tree_node(tree, id);
        if (node->thread != thread || node->parent == PS_NO_ID)
            continue;
        const uint32_t caller = ps_call_tree_node(tree, node->parent)->label,
                       other = wants_callers ? caller : node->label;
        if ((wants_callers ? node->label : caller) == label && other != PS_NO_ID)
            *(uint64_t *)ps_map_at(sums, PS_KEY(other)) += node->samples[PS_ORDINARY][PS_RUNNING];
    }
    struct ps_ranking ranking = {0};
    for (uint32_t id = 0; id < ps_map_count(sums); id++) {
        const uint32_t other = *(const uint32_t *)ps_map_key_struct(sums, id);
        ps_ranking_add(&ranking, (struct ps_ranked){0, *(const uint64_t *)ps_map_value(sums, id),
                                                    ps_label_table_text(why->log->labels, other), other});
    }
    ps_map_destroy(sums);
    ps_ranking_sort(&ranking);
    return ranking;
}

// Returns the callee or the caller that has at least `percent` of a function's samples, or PS_NO_ID.
static uint32_t main_call(const struct ps_why *why, uint32_t thread, uint32_t label, bool wants_caller,
                          double percent)
{
    const struct ps_ranking calls = rank_calls(why, thread, label, wants_caller);
    uint32_t found = PS_NO_ID;
    if (calls.count > 0 && ps_percent(calls.rows[0].count, running_in(why, thread, label)) >= percent)
        found = calls.rows[0].id;
    free(calls.rows);
    return found;
}

// Follows the subject's calls from the end of `path`, for as long as one callee has `percent` of the samples.
static void descend(const struct ps_why *why, struct ps_path *path, double percent)
{
    for (int step = 0; step < MOST_STEPS; step++) {
        const uint32_t last = path->depth ? path->labels[path->depth - 1] : PS_NO_ID;
        const uint32_t next = main_call(why, PS_SUBJECT_THREAD, last, false, percent);
        if (next == PS_NO_ID || contains(path, next))
            return;
        ps_path_append(path, next);
    }
}

struct rows {
    struct ps_steady *items;
    size_t count, capacity;
};

static struct ps_steady *add_row(struct rows *rows, uint32_t thread, enum ps_activity activity,
                                 uint64_t samples)
{
    rows->items = ps_grow(rows->items, &rows->capacity, rows->count + 1, sizeof *rows->items);
    rows->items[rows->count] = (struct ps_steady){thread, activity, samples, .path = {.percent = 100}};
    return &rows->items[rows->count++];
}

static int compare_rows(const void *left, const void *right)
{
    const struct ps_steady *a = left, *b = right;
    if (a->samples != b->samples)
        return PS_COMPARE(b->samples, a->samples);
    if (a->thread != b->thread)
        return PS_COMPARE(b->thread, a->thread);
    return memcmp(a->path.labels, b->path.labels, sizeof a->path.labels);
}

static struct ps_steady *finish_rows(struct rows *rows, size_t most, size_t *count)
{
    ps_sort(rows->items, rows->count, sizeof *rows->items, compare_rows);
    *count = PS_MIN(rows->count, most);
    return rows->items;
}

// Waits for the renderer are one wait, wherever they are, and so are those for shaders or a collector. Others
// are told apart by their last few functions.
static struct ps_steady *row_of_wait(struct rows *rows, struct ps_map *places, const struct ps_steady *wait)
{
    enum { PLACE_DEPTH = 3 };
    uint32_t key[2 + PLACE_DEPTH] = {wait->thread, wait->purpose};
    if (wait->purpose < PS_PURPOSE_GRAPHICS)
        memcpy(key + 2, wait->path.labels, PLACE_DEPTH * sizeof *key);
    bool is_new;
    const uint32_t id = ps_map_add(places, PS_KEY(key), &is_new);
    return is_new ? add_row(rows, wait->thread, PS_WAITING, 0) : &rows->items[id];
}

// Fills empty rows with the subject's time in the queue and the places where it waits. If `of_all`, adds
// those of the threads that do not only wait.
static void add_waits(const struct ps_why *why, struct rows *rows, bool of_all)
{
    const struct ps_call_tree *tree = &why->log->tree;
    struct ps_map *places = ps_map_create(sizeof(uint64_t)); // to the samples of the path that the row shows
    for (uint32_t id = 0; id < tree->node_count; id++) {
        const uint32_t thread = ps_call_tree_node(tree, id)->thread;
        const uint64_t samples =
            of_all || thread == PS_SUBJECT_THREAD ? ps_call_tree_usual_waits(tree, id) : 0;
        if (samples == 0)
            continue;
        const struct ps_steady wait = {thread, .path = ps_why_node_path(tree, id, 3),
                                       .purpose = ps_why_node_purpose(why, tree, id)};
        struct ps_steady *row = row_of_wait(rows, places, &wait);
        uint64_t *most = ps_map_value(places, (uint32_t)(row - rows->items));
        row->is_in_many_places |=
            row->samples > 0 && ps_why_last_own(why, &row->path) != ps_why_last_own(why, &wait.path);
        row->purpose = wait.purpose;
        row->samples += samples;
        if (samples > *most) {
            *most = samples;
            row->path = wait.path;
        }
    }
    ps_map_destroy(places);
    size_t kept = 0;
    for (size_t i = 0; i < rows->count; i++) {
        const struct ps_steady *row = &rows->items[i];
        const double percent = ps_percent(
            row->samples, ps_all_samples(ps_call_tree_count(tree, PS_ORDINARY, row->thread, PS_NO_ID)));
        if (percent >= LEAST_PART_PERCENT &&
            (row->thread == PS_SUBJECT_THREAD || percent < NEARLY_ALL_PERCENT))
            rows->items[kept++] = *row;
    }
    rows->count = kept;
    const struct ps_function_count subject = ps_why_usual(why, PS_NO_ID);
    if (ps_percent(subject.samples[PS_QUEUED], ps_all_samples(subject)) >= LEAST_QUEUE_PERCENT)
        add_row(rows, PS_SUBJECT_THREAD, PS_QUEUED, subject.samples[PS_QUEUED]);
}

// The parts of a frame are the callees of its main loop, which is where the calls first branch.
struct ps_steady *ps_why_frame_parts(const struct ps_why *why, size_t most, size_t *count)
{
    struct rows rows = {0};
    add_waits(why, &rows, false);
    struct ps_path trunk = {0};
    descend(why, &trunk, NEARLY_ALL_PERCENT);
    const uint32_t loop = trunk.depth ? trunk.labels[trunk.depth - 1] : PS_NO_ID;
    const struct ps_function_count subject = ps_why_usual(why, PS_NO_ID);
    const uint64_t least = PS_MAX(ps_all_samples(subject) * LEAST_PART_PERCENT / 100, 1);
    const struct ps_ranking callees = rank_calls(why, PS_SUBJECT_THREAD, loop, false);
    for (size_t i = 0; i < callees.count && i < most && callees.rows[i].count >= least; i++) {
        struct ps_path *path = &add_row(&rows, PS_SUBJECT_THREAD, PS_RUNNING, callees.rows[i].count)->path;
        if (loop != PS_NO_ID && !ps_why_is_own(why, callees.rows[i].id))
            ps_path_append(path, loop);
        ps_path_append(path, callees.rows[i].id);
        descend(why, path, MOST_PERCENT);
    }
    free(callees.rows);
    const uint64_t in_loop = loop == PS_NO_ID ? 0 : ps_why_usual(why, loop).leaf_samples;
    if (in_loop >= least) {
        ps_path_cut(&trunk, trunk.depth - 1);
        trunk.percent = 100;
        add_row(&rows, PS_SUBJECT_THREAD, PS_RUNNING, in_loop)->path = trunk;
    }
    return finish_rows(&rows, most, count);
}

struct ps_steady *ps_why_hot_paths(const struct ps_why *why, size_t most, size_t *count)
{
    enum { CALLERS = 2 };
    const struct ps_call_tree *tree = &why->log->tree;
    struct rows rows = {0};
    for (uint32_t id = 0; id < tree->function_count; id++) {
        const struct ps_call_function *function = ps_call_tree_function(tree, id);
        const uint64_t whole =
            ps_all_samples(ps_call_tree_count(tree, PS_ORDINARY, function->thread, PS_NO_ID));
        const uint64_t samples = function->in[PS_ORDINARY].leaf_samples;
        if (ps_percent(samples, whole) >= LEAST_PART_PERCENT)
            ps_path_append(&add_row(&rows, function->thread, PS_RUNNING, samples)->path, function->label);
    }
    finish_rows(&rows, most, count);
    for (size_t i = 0; i < *count; i++) {
        struct ps_path *path = &rows.items[i].path;
        for (int step = 0; step < CALLERS; step++) {
            const uint32_t caller = main_call(why, rows.items[i].thread, path->labels[0], true, MOST_PERCENT);
            if (caller == PS_NO_ID || contains(path, caller))
                break;
            memmove(path->labels + 1, path->labels, path->depth++ * sizeof caller);
            path->labels[0] = caller;
        }
    }
    return rows.items;
}

struct ps_steady *ps_why_blocked_paths(const struct ps_why *why, size_t most, size_t *count)
{
    struct rows rows = {0};
    add_waits(why, &rows, true);
    return finish_rows(&rows, most, count);
}

// The text

static void add_wait(const struct ps_why *why, const struct ps_steady *row, size_t width,
                     struct ps_buffer *line)
{
    if (why->log->has_frames && row->purpose == PS_PURPOSE_SLEEP)
        ps_buffer_add_string(line, "sleeping, like a frame limiter, in ");
    else if (row->purpose != PS_PURPOSE_NONE)
        ps_buffer_format(line, "%s%s in ", ps_purpose_words(row->purpose, true),
                         row->is_in_many_places ? ", as" : "");
    else if (why->log->has_frames)
        ps_buffer_add_string(line, "waits in ");
    ps_why_end_with_place(why, row->path, width, line);
}

// The call that waits for the renderer says more than most, so it gets a line if it found no room in the
// last.
static void write_lost_call(const struct ps_why *why, const struct ps_steady *row, struct ps_table *table,
                            struct ps_buffer *line)
{
    const uint32_t call = row->path.labels[row->path.depth - 1];
    struct ps_buffer name = {0};
    ps_why_add_name(why, call, SIZE_MAX, &name);
    if (!ps_why_is_own(why, call) && !ps_text_starts(ps_buffer_text(&name), "[") &&
        !ps_text_ends(ps_buffer_text(line), ps_buffer_string(&name)))
        ps_table_line(table, "%17s> %s", "", ps_buffer_string(&name));
    ps_buffer_free(&name);
}

// Returns the first function of the busiest row that is no wait, or PS_NO_ID.
static uint32_t write_rows(const struct ps_why *why, struct ps_table *table, struct ps_steady *rows,
                           size_t count)
{
    uint32_t busiest = PS_NO_ID;
    struct ps_buffer line = {0};
    for (size_t i = 0; i < count; i++) {
        const struct ps_steady *row = &rows[i];
        const uint64_t all =
            ps_all_samples(ps_call_tree_count(&why->log->tree, PS_ORDINARY, row->thread, PS_NO_ID));
        const struct ps_thread_info *thread = ps_frame_log_thread(why->log, row->thread);
        if (why->log->has_frames)
            ps_buffer_format(&line, "%7.1f ms %3.0f%%  ", ps_why_ordinary_us(why, row->samples) / 1000,
                             ps_percent(row->samples, all));
        else if (thread->is_main)
            ps_buffer_format(&line, "%6.0f%%  %-7s  ", ps_percent(row->samples, all), "main");
        else
            ps_buffer_format(&line, "%6.0f%%  %-7" PRIu32 "  ", ps_percent(row->samples, all), thread->tid);
        if (row->activity == PS_QUEUED)
            ps_buffer_add_string(&line, "is ready, but has no CPU");
        if (row->activity == PS_WAITING)
            add_wait(why, row, ps_table_width(table), &line);
        else
            ps_why_add_described_path(why, &row->path, ps_table_width(table) - line.length, &line);
        ps_table_line(table, "%s", ps_buffer_string(&line));
        if (row->activity == PS_WAITING && row->purpose >= PS_PURPOSE_GRAPHICS && row->path.depth > 1)
            write_lost_call(why, row, table, &line);
        line.length = 0;
        if (busiest == PS_NO_ID && row->activity == PS_RUNNING)
            busiest = row->path.labels[why->log->has_frames ? 0 : row->path.depth - 1];
    }
    ps_buffer_free(&line);
    free(rows);
    return busiest;
}

static uint32_t write_steady(const struct ps_why *why, struct ps_table *table, size_t most)
{
    const uint64_t samples = ps_all_samples(ps_why_usual(why, PS_NO_ID));
    ps_table_gap(table);
    if (samples < LEAST_STEADY_SAMPLES) {
        ps_table_paragraph(
            table, "The ordinary frames have too few samples (%" PRIu64 ") to show their cost.", samples);
        return PS_NO_ID;
    }
    size_t count;
    struct ps_steady *rows = ps_why_frame_parts(why, most, &count);
    ps_table_title(table, "Steady cost: where an ordinary frame goes");
    return write_rows(why, table, rows, count);
}

// Returns the hottest function, or PS_NO_ID. Each of the two tables has at most `most` rows.
static uint32_t write_steady_without_frames(const struct ps_why *why, struct ps_table *table, size_t most)
{
    const struct ps_span span = ps_overview_span(why->log->overview);
    ps_table_gap(table);
    if (span.ticks_present < LEAST_STEADY_SAMPLES)
        ps_table_paragraph(table, "%" PRIu64 " tick%s too few to trust what follows.", span.ticks_present,
                           span.ticks_present == 1 ? " is" : "s are");
    size_t count;
    struct ps_steady *rows = ps_why_hot_paths(why, most, &count);
    if (count > 0)
        ps_table_title(table, "Steady cost: hot paths, as a share of their thread's time");
    const uint32_t hottest = write_rows(why, table, rows, count);
    if (ps_why_has_stalls(why))
        return hottest;
    rows = ps_why_blocked_paths(why, most, &count);
    ps_table_gap(table);
    if (count > 0)
        ps_table_title(table, "Blocked paths, without the threads that mostly idle");
    write_rows(why, table, rows, count);
    return hottest;
}

uint32_t ps_why_write_steady(const struct ps_why *why, struct ps_table *table, size_t most_rows)
{
    return why->log->has_frames ? write_steady(why, table, most_rows)
                                : write_steady_without_frames(why, table, most_rows);
}
