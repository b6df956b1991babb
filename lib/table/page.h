// The inside of a table, which page.c, text.c and table.c share.
#ifndef PROFSTREAM_TABLE_PAGE_H
#define PROFSTREAM_TABLE_PAGE_H

#include "profstream/table/table.h"

// What a table shares with its asides.
struct page {
    struct ps_output *output;
    struct ps_table_style style;
    struct ps_buffer scratch;
    struct ps_buffer names[2]; // what ps_table_name returned
    size_t name_count;
    bool has_lines, wants_gap;  // text
    bool has_rows, wants_comma; // JSON
};

struct ps_table {
    struct page *page;
    struct ps_buffer *out;
    const struct ps_column *columns;
    size_t column_count;
    bool wraps_rows;
    size_t widths[];
};

static inline bool is_text(const struct ps_table *table)
{
    return table->page->style.format == PS_TABLE_TEXT;
}

void ps_page_add_cell(struct ps_buffer *buffer, struct ps_cell cell);

// Valid until the next call.
struct ps_text ps_page_format_cell(struct ps_table *table, struct ps_cell cell);

void ps_page_drain(struct ps_table *table);
void ps_page_write_text_row(struct ps_table *table, const struct ps_cell *cells);

#endif
