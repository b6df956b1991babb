// What every format needs: the text of a cell, and a way to pass on what is written.
#include "page.h"

void ps_page_add_cell(struct ps_buffer *buffer, struct ps_cell cell)
{
    if (cell.kind == PS_CELL_COUNT || cell.kind == PS_CELL_WIDE)
        ps_buffer_add_decimal(buffer, cell.count);
    else if (cell.kind == PS_CELL_TRUTH)
        ps_buffer_add_string(buffer, cell.count ? "true" : "false");
    else if (cell.kind == PS_CELL_REAL)
        ps_buffer_format(buffer, "%.2f", cell.real);
    else
        ps_buffer_add_printable(buffer, cell.kind == PS_CELL_TEXT ? cell.text : ps_text_of("-"));
}

struct ps_text ps_page_format_cell(struct ps_table *table, struct ps_cell cell)
{
    table->page->scratch.length = 0;
    ps_page_add_cell(&table->page->scratch, cell);
    return ps_buffer_text(&table->page->scratch);
}

void ps_page_drain(struct ps_table *table)
{
    struct ps_error reported_at_finish;
    ps_output_drain(table->page->output, &reported_at_finish);
}
