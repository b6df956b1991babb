// Writing a table as text that fits the terminal.
#include "page.h"

#include "profstream/base/alloc.h"
#include "profstream/table/shorten.h"

#include <inttypes.h>

#define BOLD "\033[1m"
#define PLAIN "\033[0m"

// However narrow the terminal, a name gets LEAST_ROOM columns.
enum { GUTTER = 2, TOPIC_COLUMNS = 9, LEAST_ROOM = 20 };

size_t ps_style_width(const struct ps_table_style *style)
{
    return style->width ? PS_MAX(style->width, PS_LEAST_WIDTH) : PS_USUAL_WIDTH;
}

size_t ps_table_width(const struct ps_table *table)
{
    return ps_style_width(&table->page->style);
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
    ps_page_drain(table);
}

static size_t room_beside(const struct ps_table *table, size_t taken)
{
    return PS_MAX(ps_table_width(table), taken + LEAST_ROOM) - taken;
}

static size_t name_room_beside(const struct ps_table *table, size_t taken)
{
    return table->page->style.shows_all ? SIZE_MAX : room_beside(table, taken);
}

const char *ps_table_described(struct ps_table *table, struct ps_text label, struct ps_text description,
                               size_t taken)
{
    struct page *page = table->page;
    struct ps_buffer *name = &page->names[page->name_count++ % PS_COUNT(page->names)];
    name->length = 0;
    ps_shorten_described(name, label, description, name_room_beside(table, taken));
    return ps_buffer_string(name);
}

const char *ps_table_name(struct ps_table *table, struct ps_text label, size_t taken)
{
    return ps_table_described(table, label, (struct ps_text){0}, taken);
}

static void add_spaces(struct ps_table *table, size_t count)
{
    for (; count > 0; count--)
        ps_buffer_add_byte(table->out, ' ');
}

// Takes the next word of `*rest` with the spaces before it. An address stays with its name, and a
// comment with its semicolon.
static struct ps_text take_word(struct ps_text *rest)
{
    const char *start = rest->bytes;
    if (ps_text_is(ps_text_word(rest), ";"))
        ps_text_word(rest);
    if (ps_text_starts(*rest, " (0x"))
        ps_text_word(rest);
    return ps_text_between(start, rest->bytes);
}

// Goes on with a line that has `indent` columns already, and starts each further line with as many spaces.
static void add_wrapped(struct ps_table *table, struct ps_text text, size_t indent)
{
    const size_t room = room_beside(table, indent), longest = name_room_beside(table, indent);
    for (size_t used = 0; text.length > 0;) {
        struct ps_text word = take_word(&text);
        if (used + ps_text_columns(word) > room) {
            word = ps_text_trim(word);
            if (used > 0 && word.length > 0) {
                ps_buffer_add_byte(table->out, '\n');
                add_spaces(table, indent);
                used = 0;
            }
        }
        ps_shorten(table->out, word, longest);
        used += ps_text_columns(word);
    }
}

size_t ps_table_indent(const struct ps_table *table)
{
    size_t indent = GUTTER;
    for (size_t i = 0; i + 1 < table->column_count; i++)
        if (table->columns[i].heading)
            indent += GUTTER + table->widths[i];
    return indent;
}

char *ps_table_call(struct ps_table *table, struct ps_text callee, struct ps_text caller)
{
    const size_t taken = ps_table_indent(table) + strlen(" from ");
    const size_t callee_columns = PS_MIN(ps_text_columns(callee), room_beside(table, taken) / 2);
    const char *short_caller = ps_table_name(table, caller, taken + callee_columns);
    return ps_format("%s from %s",
                     ps_table_name(table, callee, taken + ps_text_columns(ps_text_of(short_caller))),
                     short_caller);
}

void ps_table_wrap_rows(struct ps_table *table, bool wraps)
{
    table->wraps_rows = wraps;
}

// Adds a column that is not the last, and returns the columns that it took.
static size_t add_aligned(struct ps_table *table, size_t column, struct ps_text text)
{
    if (!table->columns[column].heading)
        return 0;
    const size_t width = GUTTER + PS_MAX(table->widths[column], text.length);
    add_spaces(table, width - text.length);
    ps_buffer_add(table->out, text);
    return width;
}

void ps_page_write_text_row(struct ps_table *table, const struct ps_cell *cells)
{
    const size_t last = table->column_count - 1;
    size_t taken = GUTTER;
    start_line(table, false);
    for (size_t i = 0; i < last; i++)
        taken += add_aligned(table, i, ps_page_format_cell(table, cells[i]));
    if (table->columns[last].heading) {
        const struct ps_text name = ps_page_format_cell(table, cells[last]);
        add_spaces(table, GUTTER);
        if (table->wraps_rows && !table->page->style.shows_all)
            add_wrapped(table, name, taken);
        else
            ps_shorten(table->out, name, name_room_beside(table, taken));
    }
    end_line(table, false);
}

void ps_table_fit(struct ps_table *table, const struct ps_cell *cells)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const size_t width = ps_page_format_cell(table, cells[i]).length;
        table->widths[i] = PS_MAX(table->widths[i], width);
    }
}

void ps_table_gap(struct ps_table *table)
{
    table->page->wants_gap = true;
}

enum line_kind { LINE, PARAGRAPH, FACT, TITLE };

__attribute__((format(printf, 4, 0))) static void write_line(struct ps_table *table, enum line_kind kind,
                                                             const char *lead, const char *format,
                                                             va_list arguments)
{
    if (!is_text(table))
        return;
    struct ps_buffer *line = &table->page->scratch;
    line->length = 0;
    ps_buffer_vformat(line, format, arguments);
    const size_t indent = PS_MAX(strlen(lead), kind == FACT ? TOPIC_COLUMNS : 0U);
    start_line(table, kind == TITLE);
    ps_buffer_add_string(table->out, lead);
    add_spaces(table, indent - strlen(lead));
    if (kind == LINE)
        ps_buffer_add_printable(table->out, ps_buffer_text(line));
    else
        add_wrapped(table, ps_buffer_text(line), indent);
    end_line(table, kind == TITLE);
}

void ps_table_line(struct ps_table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(table, LINE, "", format, arguments);
    va_end(arguments);
}

void ps_table_paragraph(struct ps_table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(table, PARAGRAPH, "", format, arguments);
    va_end(arguments);
}

void ps_table_fact(struct ps_table *table, const char *topic, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(table, FACT, topic, format, arguments);
    va_end(arguments);
}

void ps_table_title(struct ps_table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    // A title must stand out in a file or a pager too.
    write_line(table, TITLE, "== ", format, arguments);
    va_end(arguments);
}

void ps_table_headings(struct ps_table *table, const char *last)
{
    if (!is_text(table))
        return;
    start_line(table, true);
    for (size_t i = 0; i + 1 < table->column_count; i++)
        add_aligned(table, i, ps_text_of(table->columns[i].heading));
    if (table->columns[table->column_count - 1].heading) {
        add_spaces(table, GUTTER);
        add_wrapped(table, ps_page_format_cell(table, ps_cell_text(ps_text_of(last))),
                    ps_table_indent(table));
    }
    end_line(table, true);
}

void ps_table_left_out(struct ps_table *table, uint64_t count)
{
    if (!is_text(table) || count == 0)
        return;
    char *words = ps_format("... and %" PRIu64 " more (see --top)", count);
    start_line(table, false);
    add_spaces(table, ps_table_indent(table));
    add_wrapped(table, ps_text_of(words), ps_table_indent(table));
    end_line(table, false);
    free(words);
}
