// The rows that both views are made of.
#include "report.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>
#include <stdio.h>

enum { CONTEXT_ROWS = 4, SHORTEST_FOLD = 6 };

#define COLUMNS(address, line)                                                                               \
    {                                                                                                        \
        {"samples", "samples"}, {"percent", "percent"}, {"under", "under"}, {"address", address},            \
            {"line", line}, {"file", NULL}, {"function", NULL}, {"text", ""},                                \
    }

static const struct ps_column assembly_columns[] = COLUMNS("address", NULL);
static const struct ps_column source_columns[] = COLUMNS(NULL, "line");

static void show(const struct ps_report *report, struct ps_table *table, const struct ps_report_row *row,
                 void (*take)(struct ps_table *, const struct ps_cell *))
{
    const bool is_text = ps_table_format_of(table) == PS_TABLE_TEXT;
    const struct ps_cell blank = ps_cell_if(is_text, ps_cell_text(ps_text_of("")));
    const struct ps_heat *heat = &row->heat;
    char address[24];
    const int digits = row->va >> 32 ? 16 : 8;
    snprintf(address, sizeof address, "0x%0*" PRIx64, is_text ? 1 : digits, row->va);
    const struct ps_cell cells[] = {
        heat->self || !is_text ? ps_cell_count(heat->self) : blank,
        heat->self || !is_text ? ps_cell_real(ps_percent(heat->self, report->profile.samples)) : blank,
        heat->under || !is_text ? ps_cell_count(heat->under) : blank,
        row->has_va ? ps_cell_text(ps_text_of(address)) : blank,
        row->line ? ps_cell_count(row->line) : blank,
        ps_cell_text(ps_text_of(row->file)),
        ps_cell_text(ps_text_of(row->function)),
        ps_cell_text(ps_text_of(row->text)),
    };
    take(table, cells);
}

void ps_report_row(const struct ps_report *report, struct ps_table *table, const struct ps_report_row *row)
{
    show(report, table, row, ps_table_row);
}

void ps_report_fit(const struct ps_report *report, struct ps_table *table, const struct ps_report_row *row)
{
    show(report, table, row, ps_table_fit);
}

struct ps_table *ps_report_table(const struct ps_report *report, struct ps_output *output,
                                 const struct ps_table_style *style)
{
    const struct ps_column *columns = report->options->shows_assembly ? assembly_columns : source_columns;
    struct ps_table *table = ps_table_start(output, style, columns, PS_COUNT(source_columns));
    const uint64_t samples = report->profile.samples;
    ps_report_fit(report, table, &(struct ps_report_row){.heat = {.self = samples, .under = samples}});
    return table;
}

bool ps_report_shows(const struct ps_report *report, uint64_t samples)
{
    return report->options->functions.count > 0 ||
           ps_percent(samples, report->profile.samples) >= report->threshold;
}

struct ps_fold_span ps_report_fold(const struct ps_report *report, size_t start, size_t end, size_t count)
{
    const size_t before = start > 0 ? CONTEXT_ROWS : 0, after = end < count ? CONTEXT_ROWS : 0;
    if (!report->options->folds || end - start == count || end - start < before + SHORTEST_FOLD + after)
        return (struct ps_fold_span){end, 0};
    return (struct ps_fold_span){start + before, end - start - before - after};
}

void ps_report_folded(const struct ps_report *report, struct ps_table *table, size_t count, const char *nouns)
{
    char *text = ps_format("... %zu %s without samples", count, nouns);
    ps_report_row(report, table, &(struct ps_report_row){.text = text});
    free(text);
}
