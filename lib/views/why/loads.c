// Finding a long start-up, and a load behind a spinner.
//
// A spinner's frames are ordinary, and a loop that polls seems idle. What gives the load away is a function
// that works through one window of time after another, in whichever threads, that is seldom seen otherwise,
// and that ends.
#include "contrast.h"

#include "profstream/base/alloc.h"

enum { LEAST_LOAD_US = 1000000, WINDOW_US = 200000 };
enum { MANY_TICKS = 30000 }; // beyond which the search is coarser, for speed

// The windows in a row in which a function worked for at least half of the ticks.
struct run {
    struct ps_tick_range stretch;
    uint64_t ticks, hits, subject_hits;
};

struct function {
    uint64_t last_tick; // that it was counted at, from 1
    uint64_t hits;
    struct run window, run, longest;
};

struct search {
    const struct ps_why *why;
    struct function *functions; // by label
    uint32_t *seen;             // the labels of the present window
    size_t seen_count;
    struct run window;
    uint64_t ticks, last_end; // the latter is that of the window before
};

static void count_tick(struct search *search, const struct ps_replay *replay)
{
    if (search->window.ticks++ == 0)
        search->window.stretch = (struct ps_tick_range){.first = replay->index, .start_us = replay->axis_us};
    search->window.stretch.end = replay->index + 1;
    search->window.stretch.end_us = replay->axis_us;
    search->ticks++;
    for (const struct ps_logged_sample *sample = replay->samples; sample < replay->samples + replay->count;
         sample++) {
        const uint32_t depth = ps_why_is_working(search->why, sample) ? ps_own_depth(&sample->stack) : 0;
        for (const uint32_t *label = sample->stack.labels; label < sample->stack.labels + depth; label++) {
            struct function *function = &search->functions[*label];
            function->window.subject_hits += sample == replay->subject;
            if (function->last_tick == search->ticks)
                continue;
            function->last_tick = search->ticks;
            if (function->window.hits++ == 0)
                search->seen[search->seen_count++] = *label;
        }
    }
}

static void end_window(struct search *search)
{
    const struct run *window = &search->window;
    while (search->seen_count > 0) {
        struct function *function = &search->functions[search->seen[--search->seen_count]];
        struct run *run = &function->run;
        function->hits += function->window.hits;
        if (2 * function->window.hits >= window->ticks) {
            if (run->ticks == 0 || run->stretch.end != search->last_end)
                *run = (struct run){.stretch = window->stretch};
            run->stretch.end = window->stretch.end;
            run->stretch.end_us = window->stretch.end_us;
            run->ticks += window->ticks;
            run->hits += function->window.hits;
            run->subject_hits += function->window.subject_hits;
            if (run->ticks > function->longest.ticks)
                function->longest = *run;
        }
        function->window = (struct run){0};
    }
    search->last_end = window->stretch.end;
    search->window.ticks = 0;
}

// Play itself is such a run when menus lie around it, but it fills most of a long stream.
static bool is_load(const struct search *search, const struct function *function)
{
    const struct run *run = &function->longest;
    const uint64_t us = run->stretch.end_us - run->stretch.start_us, other_ticks = search->ticks - run->ticks;
    const bool is_play =
        run->ticks > other_ticks && us > 10 * LEAST_LOAD_US && 2 * run->subject_hits > run->hits;
    return us >= LEAST_LOAD_US && !is_play &&
           run->stretch.end_us + 2 * WINDOW_US < search->window.stretch.end_us &&
           ps_stands_out((struct ps_share){(double)run->hits, (double)run->ticks},
                         (struct ps_share){3 * (double)(function->hits - run->hits), (double)other_ticks});
}

// Leaves `*load` alone if there is none.
static bool find_load(const struct ps_why *why, struct run *load, struct ps_error *error)
{
    const size_t labels = ps_label_table_count(why->log->labels);
    struct search search = {why, ps_alloc(labels + 1, sizeof *search.functions),
                            .seen = ps_alloc(labels + 1, sizeof *search.seen)};
    struct ps_replay replay = ps_replay_start(why->log);
    const uint64_t skipped = why->log->timing.tick_count > MANY_TICKS ? 3 : 0;
    const uint64_t window_us = skipped ? 2 * WINDOW_US : WINDOW_US;
    while (ps_replay_next(&replay, replay.next + skipped, UINT64_MAX)) {
        if (replay.index < why->trends[PS_TREND_START_UP].stretch.end || ps_replay_slow_frame(&replay))
            continue;
        count_tick(&search, &replay);
        if (replay.axis_us >= search.window.stretch.start_us + window_us)
            end_window(&search);
    }
    end_window(&search);
    for (size_t label = 0; label < labels; label++)
        if (search.functions[label].longest.ticks > load->ticks && is_load(&search, &search.functions[label]))
            *load = search.functions[label].longest;
    free(search.functions);
    free(search.seen);
    return ps_replay_end(&replay, error);
}

// Holds a stretch against the ordinary frames outside it.
static bool contrast_stretch(const struct ps_why *why, const struct ps_tick_range *stretch,
                             struct ps_contrast *contrast, struct ps_error *error)
{
    const struct ps_tick_range parts[] = {
        {.end = stretch->first}, *stretch, {.first = stretch->end, .end = why->log->timing.tick_count}};
    struct ps_replay replay = ps_replay_start(why->log);
    for (size_t i = 0; i < PS_COUNT(parts); i++)
        while (ps_contrast_next(&replay, &parts[i]))
            if (i == 1 || ps_replay_ordinary_frame(&replay))
                ps_contrast_add(contrast, why, &replay, i == 1 ? PS_SLOW : PS_ORDINARY);
    return ps_replay_end(&replay, error);
}

// Says whether the subject all but left out something that it does at other times. If not, play went on, and
// another thread's long job was in nobody's way.
static bool has_paused(const struct ps_contrast *contrast)
{
    for (uint32_t id = 0; id < contrast->tree.node_count; id++) {
        const struct ps_call_node *node = ps_call_tree_node(&contrast->tree, id);
        if (node->thread == PS_SUBJECT_THREAD &&
            ps_stands_out((struct ps_share){(double)ps_node_samples(node, PS_ORDINARY),
                                            (double)contrast->ticks[PS_ORDINARY]},
                          (struct ps_share){3 * (double)ps_node_samples(node, PS_SLOW),
                                            (double)contrast->ticks[PS_SLOW]}))
            return true;
    }
    return false;
}

bool ps_why_find_loads(const struct ps_why *why, struct ps_trend *trends, struct ps_error *error)
{
    if (!why->log->has_frames || why->log->is_selection)
        return true;
    const struct ps_start_up start_up = ps_frame_log_start_up(why->log);
    struct ps_trend *start = &trends[PS_TREND_START_UP], *load = &trends[PS_TREND_LOAD];
    *start = (struct ps_trend){start_up.us >= LEAST_LOAD_US,
                               {.end = start_up.end, .end_us = start_up.us},
                               .first_frame_us = start_up.first_frame_us};
    struct ps_contrast contrast = {0};
    bool ok = !start->is_found || contrast_stretch(why, &start->stretch, &contrast, error);
    ps_contrast_find_parts(&contrast, why, true, start);
    ps_call_tree_free(&contrast.tree);

    struct run run = {0};
    contrast = (struct ps_contrast){0};
    ok = ok && find_load(why, &run, error) &&
         (run.ticks == 0 || contrast_stretch(why, &run.stretch, &contrast, error));
    load->stretch = run.stretch;
    const bool is_first = run.stretch.start_us < PS_MAX(start_up.us, start_up.first_frame_us) + 2 * WINDOW_US;
    if (run.ticks > 0 && (2 * run.subject_hits > run.hits || is_first || has_paused(&contrast)))
        ps_contrast_find_parts(&contrast, why, false, load);
    load->is_found = load->part_count > 0;
    ps_call_tree_free(&contrast.tree);
    return ok;
}
