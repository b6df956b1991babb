// The page's pictures. Their widths are in percent, so that text keeps its size on a narrow screen.
#include "../frames/chart.h"
#include "../frames/markup.h"
#include "causes.h"
#include "page.h"
#include "words.h"

#include "profstream/base/alloc.h"
#include "profstream/views/why/stutters.h"

#include <inttypes.h>
#include <math.h>

// In pixels.
enum { PLOT_TOP = 18, PLOT_HEIGHT = 150, BASE = PLOT_TOP + PLOT_HEIGHT, STRIP = 14, ROW = 20 };

enum { MOST_LANES = 8, LANE_CELLS = 64, MOST_BOXES = 300, MOST_DEPTH = 40 };

// Frame times

static double y_of(double us, double top_ms)
{
    return BASE - PLOT_HEIGHT * fmin(us / 1000 / top_ms, 1);
}

// Returns the time at the top.
static double draw_axes(const struct ps_page *page, const struct ps_chart *chart, size_t bottom)
{
    const double most_ms = ps_chart_most_ms(chart, page->why->log), step = ps_svg_round_step(most_ms / 4);
    const int steps = (int)ceil(most_ms / step);
    for (int i = 0; i <= steps; i++) {
        const int y = BASE - PLOT_HEIGHT * i / steps;
        ps_buffer_format(
            page->out,
            "<rect class=grid y=%d width=100%% height=1 /><text class=end x=-6 y=%d>%s%g ms</text>\n", y,
            y + 4, i == steps && (double)chart->worst.us > 1000 * step * i ? "&#8805;" : "", step * i);
    }
    const double seconds = (double)chart->us / 1e6, tick = ps_svg_round_step(seconds / 6);
    const double from_s = (double)page->why->options.frames.range.from_us / 1e6;
    for (int i = 0; tick * i < seconds; i++)
        ps_buffer_format(page->out, "<text class=mid x=%.2f%% y=%zu>%g s</text>", 100 * tick * i / seconds,
                         bottom, from_s + tick * i);
    return step * steps;
}

static void draw_ordinary(const struct ps_page *page, const struct ps_chart *chart, double top_ms)
{
    ps_buffer_format(
        page->out, "<svg height=%d viewBox='0 0 %zu %d' preserveAspectRatio=none><path class=usual d='M0 %d",
        BASE, chart->column_count, BASE, BASE);
    for (size_t i = 0; i < chart->column_count; i++)
        ps_buffer_format(page->out, "V%.0fh1", y_of((double)chart->columns[i].ordinary_us, top_ms));
    ps_buffer_format(page->out, "V%dz'/></svg>\n", BASE);
}

// Each stutter is a bar, and a mark in its cause's own strip below, so that none is told by colour alone.
static void draw_stutters(const struct ps_page *page, const struct ps_chart *chart, double top_ms,
                          size_t strips)
{
    enum { NUMBER_PERCENT = 3 };
    struct ps_stutters *stutters = ps_stutters_create(page->why);
    double free_x = 0;
    for (size_t i = 0; i < chart->column_count; i++) {
        const struct ps_blamed_frame *frame = &chart->columns[i].slow;
        if (chart->columns[i].slow_count == 0)
            continue;
        const size_t rank = ps_stutters_cause(stutters, frame->capture, frame->number);
        const double x = ps_percent(frame->axis_us, chart->us), y = y_of((double)frame->us, top_ms);
        const double width = fmax(ps_percent(frame->us, chart->us), 0.4);
        ps_buffer_format(
            page->out,
            "<g class=c%zu><title>%.0f ms at %.1f s</title><rect x=%.2f%% y=%.0f width=%.2f%% height=%.0f />",
            rank < strips ? rank % PS_PAGE_COLOURS : PS_PAGE_COLOURS, (double)frame->us / 1000,
            (double)frame->start_us / 1e6, x, y, width, BASE - y);
        if (rank < strips)
            ps_buffer_format(page->out, "<rect x=%.2f%% y=%zu width=%.2f%% height=10 />", x,
                             BASE + 8 + rank * STRIP, width);
        if (rank < strips && x >= free_x) {
            ps_buffer_format(page->out, "<text class=mid x=%.2f%% y=%.0f>%zu</text>", x + width / 2, y - 4,
                             rank + 1);
            free_x = x + NUMBER_PERCENT;
        }
        ps_buffer_add_string(page->out, "</g>\n");
    }
    ps_stutters_destroy(stutters);
}

bool ps_page_draw_times(const struct ps_page *page, struct ps_error *error)
{
    struct ps_chart *chart = ps_alloc(1, sizeof *chart);
    const bool ok = ps_chart_fill_times(chart, page->why->log, error);
    const size_t strips = PS_MIN(page->why->cause_count, PS_PAGE_CAUSES), height = BASE + 26 + strips * STRIP;
    ps_buffer_format(page->out, "<figure class=times><svg role=img aria-label='Frame times' height=%zu>",
                     height);
    const double top_ms = draw_axes(page, chart, height - 4);
    for (size_t rank = 0; rank < strips; rank++)
        ps_buffer_format(
            page->out,
            "<rect class=grid y=%zu width=100%% height=1 /><text class=end x=-6 y=%zu>cause %zu</text>\n",
            BASE + 13 + rank * STRIP, BASE + 17 + rank * STRIP, rank + 1);
    draw_ordinary(page, chart, top_ms);
    draw_stutters(page, chart, top_ms, strips);
    ps_buffer_add_string(page->out,
                         "</svg><figcaption>The longest frame or stall at each moment. A grey bar is a "
                         "stutter with none of these causes.</figcaption></figure>\n");
    free(chart);
    return ok;
}

// A box with a function's name, and with more for the pointer. Its own <svg> clips the name.
static void draw_box(const struct ps_page *page, const char *class, double x, double width, size_t row,
                     uint32_t label, const char *note)
{
    enum { LEAST_NAMED_PERCENT = 7 };
    struct ps_buffer name = {0};
    ps_why_add_name(page->why, label, SIZE_MAX, &name);
    ps_buffer_format(page->out, "<svg class=%s x=%.2f%% y=%zu width=%.2f%% height=%d><title>%s: ", class, x,
                     row * ROW, width, ROW, note);
    ps_page_add_text(page, ps_label_table_text(page->why->log->labels, label), PS_PAGE_NAME);
    ps_buffer_add_string(page->out, "</title><rect width=100% height=100% /><text x=4 y=14>");
    if (width >= LEAST_NAMED_PERCENT)
        ps_page_add_text(page, ps_buffer_text(&name), PS_PAGE_NAME);
    ps_buffer_add_string(page->out, "</text></svg>\n");
    ps_buffer_free(&name);
}

// The threads across a frame

struct lane {
    uint32_t thread;
    uint64_t weight; // the lanes with most are drawn
    struct cell {
        bool is_seen;
        enum ps_activity activity;
        uint32_t label;
    } cells[LANE_CELLS];
};

// The blamed function stands for all that it calls, since one sample says little about a callee.
static struct cell cell_of(const struct ps_cause *cause, const struct ps_logged_sample *sample)
{
    const struct ps_short_stack *stack = &sample->stack;
    uint32_t label = stack->labels[PS_MAX(ps_own_depth(stack), 1) - 1];
    for (uint32_t i = 0; i < stack->depth; i++)
        if (stack->labels[i] == cause->subject.function ||
            (cause->evidence != PS_EVIDENCE_NONE && stack->labels[i] == cause->culprit.function))
            label = stack->labels[i];
    return (struct cell){true, ps_is_waiting(sample) ? PS_WAITING : sample->activity, label};
}

static void draw_lane(const struct ps_page *page, const struct ps_cause *cause, const struct lane *lane,
                      size_t count)
{
    const struct ps_thread_info *thread = ps_frame_log_thread(page->why->log, lane->thread);
    ps_buffer_format(page->out, "<span>%" PRIu32 " ", thread->tid);
    ps_page_add_anonymous(page, ps_text_of(thread->is_main ? "main" : thread->name));
    ps_buffer_format(page->out, "</span><svg height=%d>", ROW);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const struct cell cell = lane->cells[first];
        while (end < count && lane->cells[end].is_seen == cell.is_seen &&
               lane->cells[end].label == cell.label && lane->cells[end].activity == cell.activity)
            end++;
        const char *state = cell.activity == PS_RUNNING  ? "running"
                            : cell.activity == PS_QUEUED ? "queued"
                                                         : "waiting";
        const bool is_blamed =
            cell.activity == PS_RUNNING && cell.label == ps_cause_end_place(cause)->function;
        if (cell.is_seen)
            draw_box(page, is_blamed ? "blamed" : state, ps_percent(first, count),
                     ps_percent(end - first, count), 0, cell.label, state);
    }
    ps_buffer_add_string(page->out, "</svg>\n");
}

static int compare_lanes(const void *left, const void *right)
{
    const struct lane *a = left, *b = right;
    return a->weight != b->weight ? PS_COMPARE(b->weight, a->weight) : PS_COMPARE(a->thread, b->thread);
}

static struct ps_video_frame worst_frame(struct ps_why *why, size_t rank)
{
    struct ps_blame worst = {0};
    ps_spool_rewind(&why->blames);
    for (struct ps_blame blame; ps_why_next_blame(why, &blame);)
        if (blame.cause == rank && blame.lost_us >= worst.lost_us)
            worst = blame;
    return worst.frame;
}

bool ps_page_draw_threads(const struct ps_page *page, size_t rank, struct ps_error *error)
{
    const struct ps_cause *cause = &page->why->causes[rank];
    const struct ps_video_frame frame = worst_frame(page->why, rank);
    const uint64_t ticks = PS_MAX(frame.end - frame.first, 1);
    const size_t count = (size_t)PS_MIN(ticks, LANE_CELLS);
    struct ps_map *by_thread = ps_map_create(sizeof(struct lane));
    struct ps_replay replay = ps_replay_start(page->why->log);
    while (ps_replay_next(&replay, frame.first, frame.end))
        for (const struct ps_logged_sample *sample = replay.samples; sample < replay.samples + replay.count;
             sample++) {
            struct lane *lane = ps_map_at(by_thread, PS_KEY(sample->stack.thread));
            const struct cell cell = cell_of(cause, sample);
            lane->thread = sample->stack.thread;
            lane->cells[(replay.index - frame.first) * count / ticks] = cell;
            const bool is_culprit =
                cause->evidence != PS_EVIDENCE_NONE && cell.label == cause->culprit.function;
            lane->weight += is_culprit ? 4 : !ps_is_waiting(sample);
            if (lane->thread == PS_SUBJECT_THREAD)
                lane->weight = UINT64_MAX;
        }
    const size_t lane_count = ps_map_count(by_thread);
    struct lane *lanes = ps_alloc(lane_count + 1, sizeof *lanes);
    for (uint32_t id = 0; id < lane_count; id++)
        lanes[id] = *(const struct lane *)ps_map_value(by_thread, id);
    ps_sort(lanes, lane_count, sizeof *lanes, compare_lanes);
    ps_buffer_format(
        page->out, "<h3>The threads across its worst %s: %.0f ms, at %.1f s</h3>\n<figure><div class=lanes>",
        page->why->log->has_frames ? "frame" : "stall", (double)frame.us / 1000,
        (double)frame.start_us / 1e6);
    for (size_t i = 0; i < PS_MIN(lane_count, MOST_LANES); i++)
        draw_lane(page, cause, &lanes[i], count);
    ps_buffer_add_string(page->out,
                         "</div><figcaption>A filled box is running, an empty one is waiting, and a "
                         "dashed one is ready but has no CPU.");
    if (lane_count > MOST_LANES)
        ps_buffer_format(page->out, " Less busy threads, not shown: %zu.", lane_count - MOST_LANES);
    ps_buffer_add_string(page->out, "</figcaption></figure>\n");
    free(lanes);
    ps_map_destroy(by_thread);
    return ps_replay_end(&replay, error);
}

// The flame graph

struct flames {
    const struct ps_page *page;
    const struct ps_cause *cause;
    double sample_us;
    size_t boxes, rows;
};

// A node of the cause's tree, and the same path in the ordinary frames or PS_NO_ID.
struct flame {
    uint32_t id, usual;
    double x, width;
    size_t row;
    bool is_blamed;
};

// Work that grew has its usual samples in the tree too, so those are taken off.
static double extra_us(const struct flames *flames, uint32_t id, uint32_t usual)
{
    const struct ps_why *why = flames->page->why;
    const double us =
        flames->sample_us * (double)ps_node_samples(ps_call_tree_node(&flames->cause->tree, id), PS_SLOW);
    if (usual == PS_NO_ID)
        return us;
    const uint64_t *samples = ps_call_tree_node(&why->log->tree, usual)->samples[PS_ORDINARY];
    return fmax(us - (double)flames->cause->frames *
                         ps_why_ordinary_us(why, samples[PS_RUNNING] + samples[PS_QUEUED]),
                0);
}

static uint32_t usual_child(const struct flames *flames, struct flame parent, uint32_t label)
{
    return parent.usual == PS_NO_ID ? PS_NO_ID
                                    : ps_call_tree_child(&flames->page->why->log->tree, parent.usual, label);
}

static void draw_callees(struct flames *flames, struct flame parent)
{
    const struct ps_call_tree *tree = &flames->cause->tree;
    const uint32_t first = ps_call_tree_node(tree, parent.id)->first_child;
    double all_us = 0, x = parent.x;
    for (uint32_t id = first; id != PS_NO_ID; id = ps_call_tree_node(tree, id)->next_sibling)
        all_us += extra_us(flames, id, usual_child(flames, parent, ps_call_tree_node(tree, id)->label));
    // If one callee shrank, the others may have grown by more than their caller.
    all_us = fmax(fmax(all_us, extra_us(flames, parent.id, parent.usual)), 1);
    for (uint32_t id = first; id != PS_NO_ID; id = ps_call_tree_node(tree, id)->next_sibling) {
        const uint32_t label = ps_call_tree_node(tree, id)->label, usual = usual_child(flames, parent, label);
        const double width = parent.width * extra_us(flames, id, usual) / all_us;
        if (width < 1 || parent.row == MOST_DEPTH || flames->boxes == MOST_BOXES)
            continue;
        const bool is_blamed = parent.is_blamed || label == ps_cause_end_place(flames->cause)->function;
        char *share = ps_format("%.0f%%", width);
        draw_box(flames->page, is_blamed ? "blamed" : "running", x, width, parent.row, label, share);
        free(share);
        flames->boxes++;
        flames->rows = PS_MAX(flames->rows, parent.row + 1);
        draw_callees(flames, (struct flame){id, usual, x, width, parent.row + 1, is_blamed});
        x += width;
    }
}

void ps_page_draw_flames(const struct ps_page *page, size_t rank)
{
    const struct ps_cause *cause = &page->why->causes[rank];
    const struct flame root = {
        ps_call_tree_root(&cause->tree, ps_cause_end(cause)),
        cause->kind == PS_CAUSE_WORK ? ps_call_tree_root(&page->why->log->tree, PS_SUBJECT_THREAD) : PS_NO_ID,
        .width = 100};
    if (root.id == PS_NO_ID)
        return;
    // The height is known only once the boxes are drawn.
    struct ps_buffer boxes = {0};
    struct ps_page draft = *page;
    draft.out = &boxes;
    struct flames flames = {&draft, cause, .sample_us = cause->extra_us / fmax(cause->extra_samples, 1)};
    draw_callees(&flames, root);
    ps_buffer_format(
        page->out,
        "<h3>Where the extra time went%s</h3>\n<figure><svg height=%zu>%s</svg><figcaption>Each function "
        "is below its caller, and as wide as its share of the extra time.</figcaption></figure>\n",
        cause->evidence == PS_EVIDENCE_NONE ? "" : ", in the thread that was waited for", flames.rows * ROW,
        ps_buffer_string(&boxes));
    ps_buffer_free(&boxes);
}
