// Summing up a profile's records as llvm-profdata does, and printing that.
#include "kind.h"

#include "profstream/base/alloc.h"
#include "profstream/table/cutoffs.h"

static const struct ps_column columns[] = {
    {"part", NULL},     {"field", NULL},      {"cutoff", "cutoff %"},
    {"value", "value"}, {"blocks", "blocks"}, {NULL, ""},
};

// Of the plain records, or of the context-sensitive ones.
struct summary {
    const char *part;
    uint64_t record_count, function_count;
    uint64_t max_first, max_internal; // of each function's first counter, and of its others
    struct ps_cutoffs blocks;
};

static void add_record(struct summary *summary, const struct ps_profdata_record *record)
{
    summary->record_count++;
    if (ps_profdata_mark(record))
        return;
    summary->function_count++;
    for (struct ps_cursor counters = record->counters; ps_cursor_left(&counters) > 0;) {
        uint64_t *max = counters.at == 0 ? &summary->max_first : &summary->max_internal;
        const uint64_t count = ps_cursor_u64(&counters);
        *max = PS_MAX(*max, count);
        ps_cutoffs_add(&summary->blocks, count);
    }
}

static struct ps_cell word(const char *string)
{
    return ps_cell_text(ps_text_of(string));
}

static void write_field(struct ps_table *table, const char *part, const char *field, struct ps_cell value)
{
    ps_table_row(table, (struct ps_cell[]){word(part), word(field), {0}, value, {0}, word(field)});
}

static void write_summary(struct ps_table *table, const struct summary *summary)
{
    const struct ps_cutoffs *blocks = &summary->blocks;
    const char *part = summary->part;
    ps_table_gap(table);
    ps_table_headings(table, part);
    write_field(table, part, "functions", ps_cell_wide(summary->function_count));
    write_field(table, part, "blocks", ps_cell_wide(blocks->count));
    write_field(table, part, "max_function_count", ps_cell_wide(summary->max_first));
    write_field(table, part, "max_block_count",
                ps_cell_wide(PS_MAX(summary->max_first, summary->max_internal)));
    write_field(table, part, "max_internal_count", ps_cell_wide(summary->max_internal));
    write_field(table, part, "total_count", ps_cell_if(!blocks->overflowed, ps_cell_wide(blocks->total)));
    for (size_t i = 0; i < PS_CUTOFF_COUNT && !blocks->overflowed; i++) {
        const struct ps_cutoff *row = &blocks->rows[i];
        ps_table_row(table, (struct ps_cell[]){word(part), word("min_count"), word(row->percent),
                                               ps_cell_wide(row->least), ps_cell_count(row->taken),
                                               word("min_count")});
    }
}

bool ps_profdata_write_summary(const struct ps_profdata *profile, const struct ps_table_style *style,
                               struct ps_output *output, struct ps_error *error)
{
    struct summary plain = {.part = "plain"}, context = {.part = "context-sensitive"};
    for (size_t i = 0; i < profile->record_count; i++)
        add_record(ps_profdata_in_context(profile, &profile->records[i]) ? &context : &plain,
                   &profile->records[i]);
    ps_cutoffs_finish(&plain.blocks);
    ps_cutoffs_finish(&context.blocks);
    if (plain.blocks.overflowed || context.blocks.overflowed)
        ps_warn(error, "%s: the counts add up to more than 64 bits, so there is no total and no cutoff",
                profile->name);

    struct ps_table *table = ps_profdata_start_table(profile, style, output, columns, PS_COUNT(columns));
    const struct ps_cell kind = word(ps_profdata_kind(profile));
    const uint64_t widest =
        plain.blocks.overflowed ? UINT64_MAX : PS_MAX(plain.blocks.total, context.blocks.total);
    ps_table_fit(table, (struct ps_cell[]){{0}, {0}, {0}, kind, {0}, {0}});
    ps_table_fit(table, (struct ps_cell[]){
                            {0}, {0}, {0}, ps_cell_wide(widest), ps_cell_count(plain.blocks.count), {0}});
    write_field(table, "header", "kind", kind);
    write_field(table, "header", "version", ps_cell_wide(profile->version));
    write_summary(table, &plain);
    if (context.record_count > 0 || ps_profdata_has(profile, PS_PROFDATA_CONTEXT_SENSITIVE))
        write_summary(table, &context);
    return ps_table_finish(table, error);
}
