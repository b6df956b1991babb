// Writing rows as text, TSV or JSON.
#include "profstream/table/table.h"

#include "profstream/base/alloc.h"
#include "profstream/base/json.h"

#include <inttypes.h>
#include <math.h>

#define BOLD "\033[1m"
#define PLAIN "\033[0m"

enum { GUTTER = 2 };

// What a table shares with its asides.
struct page {
    struct ps_output *output;
    struct ps_table_style style;
    struct ps_buffer scratch;
    bool has_lines, wants_gap;  // text
    bool has_rows, wants_comma; // JSON
};

struct ps_table {
    struct page *page;
    struct ps_buffer *out;
    const struct ps_column *columns;
    size_t column_count;
    size_t widths[];
};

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

static bool is_text(const struct ps_table *table)
{
    return ps_table_format_of(table) == PS_TABLE_TEXT;
}

static bool is_json(const struct ps_table *table)
{
    return ps_table_format_of(table) == PS_TABLE_JSON;
}

static void add_cell(struct ps_buffer *buffer, struct ps_cell cell)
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

// Valid until the next call.
static struct ps_text format_cell(struct ps_table *table, struct ps_cell cell)
{
    table->page->scratch.length = 0;
    add_cell(&table->page->scratch, cell);
    return ps_buffer_text(&table->page->scratch);
}

static void drain(struct ps_table *table)
{
    struct ps_error reported_at_finish;
    ps_output_drain(table->page->output, &reported_at_finish);
}

// Text

size_t ps_table_width(const struct ps_table *table)
{
    const size_t width = table->page->style.width;
    return width ? PS_MAX(width, PS_LEAST_WIDTH) : PS_USUAL_WIDTH;
}

static void start_line(struct ps_table *table, bool bold)
{
    struct page *page = table->page;
    if (page->wants_gap && page->has_lines)
        ps_buffer_add_byte(table->out, '\n');
    page->wants_gap = false;
    page->has_lines = true;
    if (bold && page->style.bold)
        ps_buffer_add_string(table->out, BOLD);
}

static void end_line(struct ps_table *table, bool bold)
{
    ps_buffer_add_string(table->out, bold && table->page->style.bold ? PLAIN "\n" : "\n");
    drain(table);
}

static void add_aligned(struct ps_table *table, size_t column, struct ps_text text)
{
    if (!table->columns[column].heading)
        return;
    const size_t width = table->widths[column];
    const bool is_last = column + 1 == table->column_count;
    for (size_t pad = GUTTER + (is_last ? 0 : width - PS_MIN(width, text.length)); pad > 0; pad--)
        ps_buffer_add_byte(table->out, ' ');
    ps_buffer_add(table->out, text);
}

static void write_text_row(struct ps_table *table, const struct ps_cell *cells)
{
    start_line(table, false);
    for (size_t i = 0; i < table->column_count; i++)
        add_aligned(table, i, format_cell(table, cells[i]));
    end_line(table, false);
}

void ps_table_fit(struct ps_table *table, const struct ps_cell *cells)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const size_t width = format_cell(table, cells[i]).length;
        table->widths[i] = PS_MAX(table->widths[i], width);
    }
}

void ps_table_gap(struct ps_table *table)
{
    table->page->wants_gap = true;
}

__attribute__((format(printf, 3, 0))) static void write_line(struct ps_table *table, bool is_title,
                                                             const char *format, va_list arguments)
{
    if (!is_text(table))
        return;
    struct ps_buffer *line = &table->page->scratch;
    line->length = 0;
    // A title must stand out in a file or a pager too.
    ps_buffer_add_string(line, is_title ? "== " : "");
    ps_buffer_vformat(line, format, arguments);
    start_line(table, is_title);
    ps_buffer_add_printable(table->out, ps_buffer_text(line));
    end_line(table, is_title);
}

void ps_table_line(struct ps_table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(table, false, format, arguments);
    va_end(arguments);
}

void ps_table_title(struct ps_table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(table, true, format, arguments);
    va_end(arguments);
}

void ps_table_headings(struct ps_table *table, const char *last)
{
    if (!is_text(table))
        return;
    start_line(table, true);
    for (size_t i = 0; i < table->column_count; i++) {
        const char *heading = i + 1 < table->column_count ? table->columns[i].heading : last;
        add_aligned(table, i, format_cell(table, ps_cell_text(ps_text_of(heading))));
    }
    end_line(table, true);
}

void ps_table_left_out(struct ps_table *table, uint64_t count)
{
    if (!is_text(table) || count == 0)
        return;
    start_line(table, false);
    for (size_t i = 0; i < table->column_count; i++)
        add_aligned(table, i, (struct ps_text){0});
    ps_buffer_format(table->out, "... and %" PRIu64 " more (see --top)", count);
    end_line(table, false);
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
        add_cell(table->out, cells ? cells[i] : ps_cell_text(ps_text_of(table->columns[i].name)));
        separator = "\t";
    }
    end_line(table, false);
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
        ps_json_add_string(table->out, format_cell(table, value));
    else if (value.kind == PS_CELL_WIDE)
        ps_buffer_format(table->out, "\"%" PRIu64 "\"", value.count);
    else if (value.kind == PS_CELL_NONE)
        ps_buffer_add_string(table->out, "null");
    else
        add_cell(table->out, value);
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
    drain(table);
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
        write_text_row(table, cells);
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
    if (style->format == PS_TABLE_TSV)
        write_tsv_row(table, NULL);
    open_value(table, NULL, "{\"overview\": {");
    return table;
}

bool ps_table_finish(struct ps_table *table, struct ps_error *error)
{
    struct page *page = table->page;
    close_value(table, page->has_rows ? "\n ]}\n" : "},\n \"rows\": []}\n");
    const bool ok = ps_output_flush(page->output, error);
    ps_buffer_free(&page->scratch);
    free(page);
    free(table);
    return ok;
}
