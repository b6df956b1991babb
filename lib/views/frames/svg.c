// Drawing the frame times and the threads' lanes as SVG.
#include "chart.h"
#include "markup.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"
#include "profstream/views/frames/frames.h"

#include <inttypes.h>
#include <math.h>

// In pixels.
enum { WIDTH = 960, MARGIN = 20, LEFT = 180, PLOT_WIDTH = 760, TOP = 72, PLOT_HEIGHT = 160 };
enum { BASE = TOP + PLOT_HEIGHT, LANES_TOP = BASE + 14, LANE = 26, THICK = 20, THIN = 10 };
enum { AXIS_HEIGHT = 48, KEY_WIDTH = 308, KEY_HEIGHT = 20, KEYS_ACROSS = 3, FIXED_KEYS = 3 };

// In characters.
enum { LANE_NAME = 17, KEY_NAME = 38, HOVER_NAME = 100 };

// The picture brings its own background, since it cannot know the page's.
static const char style[] =
    "<style>\n"
    "text{font:12px system-ui,Helvetica,Arial,sans-serif;fill:#424a53}\n"
    ".h{font-size:15px;font-weight:600;fill:#1f2328}.e{text-anchor:end}.m{text-anchor:middle}\n"
    ".page{fill:#fff;stroke:#d0d7de}.grid{stroke:#8c959f;stroke-opacity:.3}.usual{fill:#8fa9c4}\n"
    ".slow{fill:#d1242f}.limit{stroke:#d1242f;stroke-dasharray:4 3}.wait{fill:#c4cbd3}.c9{fill:#8c959f}\n"
    ".c0{fill:#f0701d}.c1{fill:#2f7ed8}.c2{fill:#1fa774}.c3{fill:#9a63d6}.c4{fill:#e3bc20}\n"
    ".c5{fill:#ec7fb8}.c6{fill:#5cc8e0}.c7{fill:#9c6b3f}.c8{fill:#a3c653}\n"
    "@media(prefers-color-scheme:dark){text{fill:#b7c0ca}.h{fill:#f0f6fc}.page{fill:#0d1117;stroke:#3d444d}\n"
    ".usual{fill:#4d6785}.slow{fill:#f85149}.limit{stroke:#f85149}.wait{fill:#454c55}}\n"
    "</style>\n";

struct canvas {
    struct ps_buffer *out;
    const struct ps_frame_log *log;
    const struct ps_chart *chart;
    double top_ms;
    int lanes_bottom;
};

static void add_function(const struct canvas *canvas, uint32_t label, size_t most)
{
    ps_svg_add_text(canvas->out, ps_label_table_text(canvas->log->labels, label), most);
}

static int column_x(const struct canvas *canvas, size_t column)
{
    return LEFT + (int)(column * PLOT_WIDTH / canvas->chart->column_count);
}

static double width_of(const struct canvas *canvas, double us)
{
    return ps_ratio(us * PLOT_WIDTH, canvas->chart->us);
}

static double y_of(const struct canvas *canvas, double us)
{
    return BASE - PLOT_HEIGHT * fmin(us / 1000 / canvas->top_ms, 1);
}

static uint64_t worst_us(const struct canvas *canvas)
{
    return canvas->log->slow.frames ? canvas->chart->worst.us : canvas->log->percentiles_us[PS_P100];
}

// Says whether a column has room for several slow frames.
static bool is_dense(const struct canvas *canvas)
{
    const double column_us = ps_ratio((double)canvas->chart->us, canvas->chart->column_count);
    return column_us > 4 * fmax(canvas->log->threshold_us, (double)canvas->log->percentiles_us[PS_P50]);
}

// Frame times

static void draw_heading(const struct canvas *canvas)
{
    const struct ps_frame_log *log = canvas->log;
    ps_buffer_format(canvas->out, "<text class=\"h\" x=\"%d\" y=\"28\">", MARGIN);
    if (isfinite(log->threshold_us))
        ps_buffer_format(canvas->out, "%" PRIu64 " frame%s took longer than %.1f ms", log->slow.frames,
                         ps_plural(log->slow.frames), log->threshold_us / 1000);
    else
        ps_buffer_add_string(canvas->out, "No frame is whole");
    ps_buffer_format(canvas->out, "</text>\n<text x=\"%d\" y=\"47\">", MARGIN);
    if (log->timing.whole)
        ps_buffer_format(canvas->out, "The median of %" PRIu64 " is %.1f ms. ", log->timing.whole,
                         (double)log->percentiles_us[PS_P50] / 1000);
    if (log->slow.frames && canvas->chart->worst.function != PS_NO_ID) {
        ps_buffer_format(canvas->out, "The slowest, frame %" PRIu64 ", took %s%.1f ms, in ",
                         canvas->chart->worst.number, canvas->chart->worst.is_partial ? "at least " : "",
                         (double)worst_us(canvas) / 1000);
        add_function(canvas, canvas->chart->worst.function, KEY_NAME + LANE_NAME);
        ps_buffer_add_byte(canvas->out, '.');
    }
    ps_buffer_add_string(canvas->out, "</text>\n");
    if (is_dense(canvas))
        ps_buffer_format(canvas->out,
                         "<text class=\"e\" x=\"%d\" y=\"28\">Each column covers %.2f s, and shows the worst "
                         "of it.</text>\n",
                         WIDTH - MARGIN,
                         ps_ratio((double)canvas->chart->us / 1e6, canvas->chart->column_count));
}

static void draw_ms_axis(struct canvas *canvas)
{
    const double most_ms = ps_chart_most_ms(canvas->chart, canvas->log);
    const double step = ps_svg_round_step(most_ms / 5);
    const int steps = (int)ceil(most_ms / step);
    canvas->top_ms = step * steps;
    for (int i = 0; i <= steps; i++) {
        const int y = BASE - PLOT_HEIGHT * i / steps;
        const bool is_cut = i == steps && (double)worst_us(canvas) > 1000 * canvas->top_ms;
        ps_buffer_format(
            canvas->out,
            "<path class=\"grid\" d=\"M%d %d.5h%d\"/><text class=\"e\" x=\"%d\" y=\"%d\">%s%g ms</text>\n",
            LEFT, y, PLOT_WIDTH, LEFT - 8, y + 4, is_cut ? "&#8805; " : "", step * i);
    }
    ps_buffer_format(canvas->out, "<text x=\"%d\" y=\"%d\">frame time</text>\n", MARGIN,
                     TOP + PLOT_HEIGHT / 2);
}

static void draw_time_axis(const struct canvas *canvas)
{
    const double seconds = (double)canvas->chart->us / 1e6, step = ps_svg_round_step(seconds / 10);
    const int y = canvas->lanes_bottom + 16;
    for (int i = 0; step * i <= seconds; i++) {
        const int x = LEFT + (int)width_of(canvas, step * i * 1e6);
        ps_buffer_format(
            canvas->out,
            "<path class=\"grid\" d=\"M%d.5 %dV%d\"/><text class=\"%c\" x=\"%d\" y=\"%d\">%g s</text>\n", x,
            TOP, y - 13, x > LEFT + PLOT_WIDTH - 10 ? 'e' : 'm', x, y, step * i);
    }
    ps_buffer_format(canvas->out, "<text x=\"%d\" y=\"%d\">%s</text>\n", MARGIN, y,
                     canvas->log->timing.captures > 1 ? "captures, end to end" : "time");
}

static void draw_ordinary(const struct canvas *canvas)
{
    ps_buffer_format(canvas->out, "<path class=\"usual\" d=\"M%d %d", LEFT, BASE);
    long last_y = BASE;
    for (size_t i = 0; i < canvas->chart->column_count; i++) {
        const long y = lround(y_of(canvas, (double)canvas->chart->columns[i].ordinary_us));
        if (y != last_y)
            ps_buffer_format(canvas->out, "H%dV%ld", column_x(canvas, i), y);
        last_y = y;
    }
    ps_buffer_format(canvas->out,
                     "H%dV%dz\"><title>the longest ordinary frame at each moment</title></path>\n",
                     LEFT + PLOT_WIDTH, BASE);
    const double threshold_us = canvas->log->threshold_us;
    if (threshold_us <= 1000 * canvas->top_ms)
        ps_buffer_format(canvas->out, "<path class=\"limit\" d=\"M%d %.1fh%d\"/>\n", LEFT,
                         y_of(canvas, threshold_us), PLOT_WIDTH);
}

static void draw_slow(const struct canvas *canvas, size_t index)
{
    const struct ps_chart_column *column = &canvas->chart->columns[index];
    const struct ps_blamed_frame *frame = &column->slow;
    const double x =
        is_dense(canvas) ? column_x(canvas, index) : LEFT + width_of(canvas, (double)frame->axis_us);
    // A bar that is wider than its frame leaves the ordinary frames of its column in sight.
    const double foot = is_dense(canvas) ? y_of(canvas, (double)column->ordinary_us) : BASE;
    ps_buffer_format(canvas->out,
                     "<path class=\"slow\" d=\"M%.1f %.0fV%.1fh%.1fV%.0fz\"><title>frame %" PRIu64
                     ": %s%.1f ms",
                     x, foot, y_of(canvas, (double)frame->us), fmax(width_of(canvas, (double)frame->us), 2),
                     foot, frame->number, frame->is_partial ? "at least " : "", (double)frame->us / 1000);
    if (frame->function != PS_NO_ID) {
        ps_buffer_add_string(canvas->out, ", in ");
        add_function(canvas, frame->function, HOVER_NAME);
    }
    if (column->slow_count > 1)
        ps_buffer_format(canvas->out, " (the slowest of %" PRIu64 " here)", column->slow_count);
    ps_buffer_add_string(canvas->out, "</title></path>\n");
}

// Lanes

static void draw_lane_name(const struct canvas *canvas, const struct ps_thread_info *thread, int middle)
{
    struct ps_text name = ps_text_of(thread->is_main ? "main" : thread->name);
    if (!name.bytes && thread->start)
        name = ps_label_parse(ps_text_of(thread->start)).name;
    char *description = ps_thread_describe(thread);
    ps_buffer_format(canvas->out, "<g><title>thread ");
    ps_svg_add_text(canvas->out, ps_text_of(description), HOVER_NAME);
    ps_buffer_format(canvas->out, "</title><text x=\"%d\" y=\"%d\">%" PRIu32 " ", MARGIN, middle + 4,
                     thread->tid);
    ps_svg_add_text(canvas->out, name, LANE_NAME);
    ps_buffer_add_string(canvas->out, "</text></g>\n");
    free(description);
}

static bool is_same(struct ps_chart_cell a, struct ps_chart_cell b)
{
    return a.state == b.state && a.function == b.function;
}

// Draws as one shape all the cells like the one at `first`, and takes them out of the lane.
static void draw_state(const struct canvas *canvas, struct ps_chart_lane *lane, size_t first, int middle)
{
    const struct ps_chart_cell cell = lane->cells[first];
    const size_t colour = ps_chart_colour(canvas->chart, lane, cell), count = canvas->chart->column_count;
    const bool outside = cell.state == PS_CHART_OUTSIDE;
    const int height = outside ? THIN : THICK;
    if (outside && colour == PS_CHART_COLOURS)
        ps_buffer_add_string(canvas->out, "<path class=\"wait\" d=\"");
    else
        ps_buffer_format(canvas->out, "<path class=\"c%zu\" d=\"", colour);
    for (size_t i = first; i < count; i++) {
        const int x = column_x(canvas, i);
        for (; i < count && is_same(lane->cells[i], cell); i++)
            lane->cells[i].state = PS_CHART_UNSEEN;
        if (column_x(canvas, i) > x)
            ps_buffer_format(canvas->out, "M%d %dv%dH%dv-%dz", x, middle - height / 2, height,
                             column_x(canvas, i), height);
    }
    ps_buffer_format(canvas->out, "\"><title>%s", outside ? "called out from " : "");
    add_function(canvas, cell.function, HOVER_NAME);
    ps_buffer_add_string(canvas->out, "</title></path>\n");
}

static void draw_lane(const struct canvas *canvas, size_t index)
{
    struct ps_chart_lane lane = canvas->chart->lanes[index];
    const int middle = LANES_TOP + (int)index * LANE + LANE / 2;
    draw_lane_name(canvas, lane.thread, middle);
    for (size_t i = 0; i < canvas->chart->column_count; i++)
        if (lane.cells[i].state != PS_CHART_UNSEEN)
            draw_state(canvas, &lane, i, middle);
}

// Fades the lanes outside the slow frames, so that those stand out.
static void draw_veil(const struct canvas *canvas)
{
    const struct ps_chart *chart = canvas->chart;
    ps_buffer_add_string(canvas->out,
                         "<path class=\"page\" style=\"stroke:none;opacity:.55;pointer-events:none\" d=\"");
    for (size_t i = 0; i < chart->column_count; i++) {
        const size_t first = i;
        while (i < chart->column_count && !chart->columns[i].shows_slow)
            i++;
        if (i > first)
            ps_buffer_format(canvas->out, "M%d %dV%dH%dV%dz", column_x(canvas, first), LANES_TOP,
                             canvas->lanes_bottom, column_x(canvas, i), LANES_TOP);
    }
    ps_buffer_add_string(canvas->out, "\"/>\n");
}

// The legend

static void draw_key(const struct canvas *canvas, size_t place, const char *class, int height,
                     struct ps_text name)
{
    const int x = MARGIN + (int)(place % KEYS_ACROSS) * KEY_WIDTH;
    const int y = canvas->lanes_bottom + AXIS_HEIGHT + (int)(place / KEYS_ACROSS) * KEY_HEIGHT;
    ps_buffer_format(canvas->out, "<path class=\"%s\" d=\"M%d %dh14v%dh-14z\"/><text x=\"%d\" y=\"%d\">",
                     class, x, y - 4 - height / 2, height, x + 20, y);
    ps_svg_add_text(canvas->out, name, KEY_NAME);
    ps_buffer_add_string(canvas->out, "</text>\n");
}

static void draw_legend(const struct canvas *canvas, int bottom)
{
    const struct ps_chart *chart = canvas->chart;
    draw_key(canvas, 0, "slow", 14,
             ps_text_of(canvas->log->slow.frames ? "slow frame; lanes are faint elsewhere" : "slow frame"));
    draw_key(canvas, 1, "c9", 14, ps_text_of("thick: running (grey: any other code)"));
    draw_key(canvas, 2, "wait", 6, ps_text_of("thin: called out, as when waiting"));
    for (size_t i = 0; i < chart->colour_count; i++)
        draw_key(canvas, FIXED_KEYS + i, (const char[]){'c', (char)('0' + i), 0}, 14,
                 ps_label_table_text(canvas->log->labels, chart->coloured[i]));
    if (chart->threads_left_out)
        ps_buffer_format(canvas->out, "<text x=\"%d\" y=\"%d\">Not shown: %zu less busy thread%s.</text>\n",
                         MARGIN, bottom - 16, chart->threads_left_out, ps_plural(chart->threads_left_out));
}

static void draw_chart(struct canvas *canvas)
{
    const struct ps_chart *chart = canvas->chart;
    const size_t key_rows =
        (FIXED_KEYS + chart->colour_count + KEYS_ACROSS - 1) / KEYS_ACROSS + (chart->threads_left_out > 0);
    const int height = canvas->lanes_bottom + AXIS_HEIGHT + (int)key_rows * KEY_HEIGHT;
    ps_buffer_format(
        canvas->out,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\">\n"
        "%s<rect class=\"page\" x=\".5\" y=\".5\" width=\"%d\" height=\"%d\" rx=\"6\"/>\n",
        WIDTH, height, WIDTH, height, style, WIDTH - 1, height - 1);
    draw_heading(canvas);
    draw_ms_axis(canvas);
    draw_time_axis(canvas);
    draw_ordinary(canvas);
    for (size_t i = 0; i < chart->column_count; i++)
        if (chart->columns[i].slow_count)
            draw_slow(canvas, i);
    for (size_t i = 0; i < chart->lane_count; i++)
        draw_lane(canvas, i);
    if (canvas->log->slow.frames)
        draw_veil(canvas);
    draw_legend(canvas, height);
    ps_buffer_add_string(canvas->out, "</svg>\n");
}

bool ps_frames_draw(struct ps_frame_log *log, struct ps_output *output, struct ps_error *error)
{
    struct ps_chart *chart = ps_alloc(1, sizeof *chart);
    const bool ok = ps_chart_fill(chart, log, error);
    if (ok)
        draw_chart(&(struct canvas){&output->buffer, log, chart,
                                    .lanes_bottom = LANES_TOP + (int)chart->lane_count * LANE});
    free(chart);
    return ok;
}
