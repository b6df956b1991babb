// The text of the trends.
#include "purposes.h"
#include "trend.h"

#include "profstream/base/alloc.h"

static void add_title(const struct ps_trend *trend, enum ps_trend_kind kind, struct ps_buffer *line)
{
    const double start_s = (double)trend->stretch.start_us / 1e6,
                 s = (double)trend->stretch.end_us / 1e6 - start_s;
    const double usual_ms = trend->usual_us / 1000, slow_ms = trend->slow_us / 1000;
    if (kind == PS_TREND_PACING)
        ps_buffer_format(line, "Uneven pacing: frames swing between %.0f and %.0f ms, for %.1f s from %.1f s",
                         usual_ms, slow_ms, s, start_s);
    else if (trend->is_sudden)
        ps_buffer_format(line, "Lasting drop: frames go from %.0f to %.0f ms, at about %.1f s", usual_ms,
                         slow_ms, start_s);
    else if (kind == PS_TREND_SLOW_DOWN)
        ps_buffer_format(line, "Slow-down: frames grow from %.0f to %.0f ms, in %.1f s from %.1f s", usual_ms,
                         slow_ms, s, start_s);
    else if (kind == PS_TREND_LOAD)
        ps_buffer_format(line, "Load or other long job: %.1f s from %.1f s, inferred from its work", s,
                         start_s);
    else if (trend->first_frame_us > 0)
        ps_buffer_format(line, "Start-up: %.1f s, with the first frame after %.1f s", s,
                         (double)trend->first_frame_us / 1e6);
    else
        ps_buffer_format(line, "Start-up: %.1f s", s);
}

static void add_lead(const struct ps_trend *trend, enum ps_trend_kind kind, const struct ps_trend_part *part,
                     struct ps_buffer *line)
{
    const double s = (double)(trend->stretch.end_us - trend->stretch.start_us) / 1e6;
    if (kind >= PS_TREND_START_UP)
        ps_buffer_format(line, "%7.1f s  %3.0f%%  ", s * part->path.percent / 100, part->path.percent);
    else if (part->is_elsewhere)
        ps_buffer_add_string(line, "   Inferred: for a thread that is ");
    else
        ps_buffer_format(line, "   %.0f%% of the %s is ", part->path.percent,
                         kind == PS_TREND_PACING ? "swing" : "growth");
}

void ps_why_write_trends(const struct ps_why *why, struct ps_table *table, bool is_brief)
{
    struct ps_buffer line = {0};
    if (ps_why_worst_trend(why) && (why->log->slow.frames == 0 || !is_brief))
        ps_table_gap(table);
    for (enum ps_trend_kind kind = 0; kind < PS_TREND_KINDS; kind++) {
        const struct ps_trend *trend = &why->trends[kind];
        if (!trend->is_found)
            continue;
        line.length = 0;
        add_title(trend, kind, &line);
        ps_table_title(table, "%s", ps_buffer_string(&line));
        if (trend->part_count == 0)
            ps_table_paragraph(table, "   %s",
                               trend->lacks_cpu
                                   ? "The game's loop was ready, but had no CPU: look at the machine's load."
                                   : "No one function stands out.");
        for (size_t i = 0; i < PS_MIN(trend->part_count, is_brief ? 1U : PS_TREND_PARTS); i++) {
            line.length = 0;
            const struct ps_trend_part *part = &trend->parts[i];
            const char *words = ps_purpose_words(part->purpose, part->is_waiting);
            add_lead(trend, kind, part, &line);
            ps_buffer_format(&line, "%s in ", words ? words : part->is_waiting ? "waiting" : "working");
            ps_why_end_with_place(why, part->path, ps_table_width(table), &line);
            ps_table_line(table, "%s", ps_buffer_string(&line));
        }
    }
    ps_buffer_free(&line);
}
