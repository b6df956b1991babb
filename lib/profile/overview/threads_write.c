// Describing threads in text.
#include "profstream/profile/overview/captures.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

static char *describe(const struct ps_thread_info *thread, const char *start)
{
    struct ps_buffer text = {0};
    ps_buffer_format(&text, "%" PRIu32 "%s", thread->tid, thread->is_main ? " (main)" : "");
    if (thread->name)
        ps_buffer_format(&text, " \"%s\"", thread->name);
    if (thread->start)
        ps_buffer_format(&text, ", started at %s", start);
    ps_buffer_string(&text);
    return text.bytes;
}

char *ps_thread_describe(const struct ps_thread_info *thread)
{
    return describe(thread, thread->start);
}

char *ps_thread_describe_in(struct ps_table *table, const struct ps_thread_info *thread)
{
    enum { OTHER_COLUMNS = 36 };
    return describe(thread, ps_table_name(table, ps_text_of(thread->start), OTHER_COLUMNS));
}

void ps_idle_threads_add(struct ps_idle_threads *idle, uint32_t tid)
{
    if (idle->count < PS_COUNT(idle->first))
        idle->first[idle->count] = tid;
    idle->count++;
}

void ps_idle_threads_write(const struct ps_idle_threads *idle, struct ps_table *table)
{
    if (idle->count == 0)
        return;
    struct ps_buffer ids = {0};
    for (size_t i = 0; i < PS_MIN(idle->count, PS_COUNT(idle->first)); i++)
        ps_buffer_format(&ids, "%s%" PRIu32, i > 0 ? ", " : "", idle->first[i]);
    ps_table_fact(table, "Idle", "%" PRIu32 " thread%s: %s%s (see --show-all)", idle->count,
                  ps_plural(idle->count), ps_buffer_string(&ids),
                  idle->count > PS_COUNT(idle->first) ? ", ..." : "");
    ps_buffer_free(&ids);
}

static struct ps_cell share_of(const struct ps_thread_info *thread, uint64_t samples)
{
    return ps_cell_if(thread->samples > 0, ps_cell_real(ps_percent(samples, thread->samples)));
}

static void show_thread(struct ps_table *table, const struct ps_thread_info *thread,
                        void (*show)(struct ps_table *, const struct ps_cell *))
{
    struct ps_buffer about = {0};
    if (thread->name)
        ps_buffer_format(&about, "\"%s\"", thread->name);
    else
        ps_buffer_add_string(&about, thread->start ? ps_table_name(table, ps_text_of(thread->start),
                                                                   ps_table_indent(table) + 1)
                                                   : "unknown");
    ps_buffer_add_string(&about, thread->is_main ? ", main" : "");
    if (thread->has_exited)
        ps_buffer_format(&about, ", exited by tick %" PRIu64, thread->exit_tick);
    const struct ps_cell cells[] = {
        ps_cell_count(thread->tid),           ps_cell_count(thread->samples),
        share_of(thread, thread->outside),    share_of(thread, thread->broken),
        share_of(thread, thread->waiting),    share_of(thread, thread->queued),
        ps_cell_text(ps_buffer_text(&about)),
    };
    show(table, cells);
    ps_buffer_free(&about);
}

void ps_threads_write(const struct ps_overview *overview, struct ps_table *table)
{
    const char *waiting = ps_overview_flags(overview) & PS_FLAG_WAITING ? "%wait" : NULL;
    const char *queued = ps_overview_flags(overview) & PS_FLAG_QUEUED ? "%queue" : NULL;
    const struct ps_column columns[] = {
        {NULL, "thread"}, {NULL, "samples"}, {NULL, "%outside"}, {NULL, "%broken"},
        {NULL, waiting},  {NULL, queued},    {NULL, ""},
    };
    struct ps_table *aside = ps_table_aside(table, columns, PS_COUNT(columns));
    for (uint32_t rank = 0; rank < ps_overview_thread_count(overview); rank++)
        show_thread(aside, ps_overview_thread(overview, rank), ps_table_fit);
    ps_table_gap(aside);
    ps_table_headings(aside, "name or start");
    ps_table_wrap_rows(aside, true);
    for (uint32_t rank = 0; rank < ps_overview_thread_count(overview); rank++) {
        const struct ps_thread_info *thread = ps_overview_thread(overview, rank);
        if (!ps_table_is_brief(ps_table_style_of(table)) || !ps_overview_is_idle(overview, thread))
            show_thread(aside, thread, ps_table_row);
    }
    ps_table_end_aside(aside);
}
