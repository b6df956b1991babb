// Writing rows as TSV or JSON, and the start and end of a table in any format.
#include "page.h"

#include "profstream/base/alloc.h"
#include "profstream/base/json.h"

#include <inttypes.h>
#include <math.h>

uint64_t ps_table_top(const struct ps_table_style *style, uint64_t usual)
{
    if (style->has_top)
        return style->top;
    return style->format == PS_TABLE_TEXT ? usual : UINT64_MAX;
}

struct ps_cell ps_cell_real(double real)
{
    return (struct ps_cell){.kind = isfinite(real) ? PS_CELL_REAL : PS_CELL_NONE, .real = real};
}

enum ps_table_format ps_table_format_of(const struct ps_table *table)
{
    return table->page->style.format;
}

const struct ps_table_style *ps_table_style_of(const struct ps_table *table)
{
    return &table->page->style;
}

static bool is_json(const struct ps_table *table)
{
    return ps_table_format_of(table) == PS_TABLE_JSON;
}

// TSV

// Without cells, writes the columns' names.
static void write_tsv_row(struct ps_table *table, const struct ps_cell *cells)
{
    const char *separator = cells ? "" : "#";
    for (size_t i = 0; i < table->column_count; i++) {
        if (!table->columns[i].name)
            continue;
        ps_buffer_add_string(table->out, separator);
        ps_page_add_cell(table->out, cells ? cells[i] : ps_cell_text(ps_text_of(table->columns[i].name)));
        separator = "\t";
    }
    ps_buffer_add_byte(table->out, '\n');
    ps_page_drain(table);
}

// JSON

// Keys are the program's own words, and need no escapes.
static void start_value(struct ps_table *table, const char *key)
{
    if (table->page->wants_comma)
        ps_buffer_add_string(table->out, ", ");
    table->page->wants_comma = true;
    if (key)
        ps_buffer_format(table->out, "\"%s\": ", key);
}

void ps_table_member(struct ps_table *table, const char *key, struct ps_cell value)
{
    if (!is_json(table))
        return;
    start_value(table, key);
    if (value.kind == PS_CELL_TEXT)
        ps_json_add_string(table->out, ps_page_format_cell(table, value));
    else if (value.kind == PS_CELL_WIDE)
        ps_buffer_format(table->out, "\"%" PRIu64 "\"", value.count);
    else if (value.kind == PS_CELL_NONE)
        ps_buffer_add_string(table->out, "null");
    else
        ps_page_add_cell(table->out, value);
}

void ps_table_text_member(struct ps_table *table, const char *key, struct ps_text value)
{
    if (value.bytes)
        ps_table_member(table, key, ps_cell_text(value));
}

static void open_value(struct ps_table *table, const char *key, const char *bracket)
{
    if (!is_json(table))
        return;
    start_value(table, key);
    ps_buffer_add_string(table->out, bracket);
    table->page->wants_comma = false;
}

static void close_value(struct ps_table *table, const char *bracket)
{
    if (!is_json(table))
        return;
    ps_buffer_add_string(table->out, bracket);
    table->page->wants_comma = true;
    ps_page_drain(table);
}

void ps_table_open_list(struct ps_table *table, const char *key)
{
    open_value(table, key, "[");
}

void ps_table_close_list(struct ps_table *table)
{
    close_value(table, "]");
}

void ps_table_open_object(struct ps_table *table, const char *key)
{
    open_value(table, key, "{");
}

void ps_table_close_object(struct ps_table *table)
{
    close_value(table, "}");
}

static void open_json_row(struct ps_table *table, const struct ps_cell *cells)
{
    ps_buffer_add_string(table->out, table->page->has_rows ? ",\n  {" : "},\n \"rows\": [\n  {");
    table->page->has_rows = true;
    table->page->wants_comma = false;
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].name)
            ps_table_member(table, table->columns[i].name, cells[i]);
}

// Every format

void ps_table_open_row(struct ps_table *table, const struct ps_cell *cells)
{
    if (is_text(table))
        ps_page_write_text_row(table, cells);
    else if (is_json(table))
        open_json_row(table, cells);
    else
        write_tsv_row(table, cells);
}

void ps_table_row(struct ps_table *table, const struct ps_cell *cells)
{
    ps_table_open_row(table, cells);
    ps_table_close_object(table);
}

static struct ps_table *create(struct page *page, const struct ps_column *columns, size_t column_count)
{
    struct ps_table *table = ps_alloc(1, sizeof *table + column_count * sizeof *table->widths);
    table->page = page;
    table->out = &page->output->buffer;
    table->columns = columns;
    table->column_count = column_count;
    for (size_t i = 0; i < column_count; i++)
        table->widths[i] = ps_text_of(columns[i].heading).length;
    return table;
}

struct ps_table *ps_table_aside(struct ps_table *table, const struct ps_column *columns, size_t column_count)
{
    return create(table->page, columns, column_count);
}

void ps_table_end_aside(struct ps_table *aside)
{
    free(aside);
}

struct ps_table *ps_table_start(struct ps_output *output, const struct ps_table_style *style,
                                const struct ps_column *columns, size_t column_count)
{
    struct page *page = ps_alloc(1, sizeof *page);
    *page = (struct page){.output = output, .style = *style};
    struct ps_table *table = create(page, columns, column_count);
    if (style->format == PS_TABLE_TSV && !style->has_heading_already)
        write_tsv_row(table, NULL);
    open_value(table, NULL, "{\"overview\": {");
    return table;
}

void ps_table_lone_row(struct ps_output *output, const struct ps_table_style *style,
                       const struct ps_column *columns, size_t column_count, const struct ps_cell *cells)
{
    struct page page = {.output = output, .style = *style};
    struct ps_table *table = create(&page, columns, column_count);
    if (style->format == PS_TABLE_TSV)
        write_tsv_row(table, cells);
    open_value(table, NULL, "{");
    for (size_t i = 0; i < column_count; i++)
        ps_table_member(table, columns[i].name, cells[i]);
    close_value(table, "}\n");
    ps_buffer_free(&page.scratch);
    free(table);
}

bool ps_table_finish(struct ps_table *table, struct ps_error *error)
{
    struct page *page = table->page;
    close_value(table, page->has_rows ? "\n ]}\n" : "},\n \"rows\": []}\n");
    const bool ok = ps_output_flush(page->output, error);
    ps_buffer_free(&page->scratch);
    for (size_t i = 0; i < PS_COUNT(page->names); i++)
        ps_buffer_free(&page->names[i]);
    free(page);
    free(table);
    return ok;
}
