// The one table writer: typed rows in; text, TSV or JSON out, row by row.
//
// A report makes the same calls in every format, and each format takes what is meant for it. A failed write
// sticks to the output, and ps_table_finish reports it.
#ifndef PROFSTREAM_TABLE_TABLE_H
#define PROFSTREAM_TABLE_TABLE_H

#include "profstream/base/figures.h"
#include "profstream/base/output.h"

enum ps_table_format { PS_TABLE_TEXT, PS_TABLE_TSV, PS_TABLE_JSON };

enum { PS_USUAL_WIDTH = 80, PS_LEAST_WIDTH = 40 };

// What the user asked for. Zeroed, it is plain text with the report's usual number of rows.
struct ps_table_style {
    enum ps_table_format format;
    bool has_top;
    uint64_t top;
    bool bold;
    size_t width;             // of text, in columns; 0 stands for PS_USUAL_WIDTH
    bool shows_all;           // text keeps idle threads, the system's stack frames and whole names
    bool has_heading_already; // TSV goes on from an earlier table with the same columns
};

// Returns the columns that a line of text may take.
size_t ps_style_width(const struct ps_table_style *style);

// Says whether to leave out what a reader seldom wants.
static inline bool ps_table_is_brief(const struct ps_table_style *style)
{
    return style->format == PS_TABLE_TEXT && !style->shows_all;
}

// Returns how many rows of a ranking to show: as asked, else `usual` in text and all otherwise.
uint64_t ps_table_top(const struct ps_table_style *style, uint64_t usual);

struct ps_column {
    const char *name;    // in TSV and JSON; NULL keeps the column out of them
    const char *heading; // in text; NULL keeps the column out of it
};

// A zeroed cell has no value: `-`, or null in JSON.
struct ps_cell {
    enum { PS_CELL_NONE, PS_CELL_COUNT, PS_CELL_WIDE, PS_CELL_REAL, PS_CELL_TRUTH, PS_CELL_TEXT } kind;
    uint64_t count;
    double real;
    struct ps_text text;
};

static inline struct ps_cell ps_cell_count(uint64_t count)
{
    return (struct ps_cell){.kind = PS_CELL_COUNT, .count = count};
}

// A count that may pass 2^53. JSON has it as a string, since most readers would round a number.
static inline struct ps_cell ps_cell_wide(uint64_t count)
{
    return (struct ps_cell){.kind = PS_CELL_WIDE, .count = count};
}

static inline struct ps_cell ps_cell_truth(bool truth)
{
    return (struct ps_cell){.kind = PS_CELL_TRUTH, .count = truth};
}

// Borrows `text`, which may hold any bytes. A zeroed text has no value.
static inline struct ps_cell ps_cell_text(struct ps_text text)
{
    return (struct ps_cell){.kind = text.bytes ? PS_CELL_TEXT : PS_CELL_NONE, .text = text};
}

static inline struct ps_cell ps_cell_if(bool known, struct ps_cell cell)
{
    return known ? cell : (struct ps_cell){0};
}

// Shown with two decimals. What is not finite has no value.
struct ps_cell ps_cell_real(double real);

struct ps_table;

// `columns` must outlive the table. In text the last column is a name, which is shortened to fit, and the
// others are aligned right.
struct ps_table *ps_table_start(struct ps_output *output, const struct ps_table_style *style,
                                const struct ps_column *columns, size_t column_count);

// Ends the document and releases the table.
bool ps_table_finish(struct ps_table *table, struct ps_error *error);

enum ps_table_format ps_table_format_of(const struct ps_table *table);
const struct ps_table_style *ps_table_style_of(const struct ps_table *table);

// Takes one cell for each column.
void ps_table_row(struct ps_table *table, const struct ps_cell *cells);

// The same, but a JSON row stays open for more members, until ps_table_close_object.
void ps_table_open_row(struct ps_table *table, const struct ps_cell *cells);

// Writes one row outside any table: a line of TSV, or a line that holds one JSON object.
void ps_table_lone_row(struct ps_output *output, const struct ps_table_style *style,
                       const struct ps_column *columns, size_t column_count, const struct ps_cell *cells);

// These affect only the text format. Control characters are made harmless.

// Returns ps_style_width of the table's style.
size_t ps_table_width(const struct ps_table *table);

// Widens the columns to hold `cells`. Call it with the largest values before the first row.
void ps_table_fit(struct ps_table *table, const struct ps_cell *cells);

// Asks for an empty line, unless nothing comes before it or after it.
void ps_table_gap(struct ps_table *table);

// Returns `label` shortened to fit a line beside `taken` other columns.
// It is valid until the second next call.
const char *ps_table_name(struct ps_table *table, struct ps_text label, size_t taken);

// The same, with the function's description, if it has one.
const char *ps_table_described(struct ps_table *table, struct ps_text label, struct ps_text description,
                               size_t taken);

// Returns `CALLEE from CALLER`, with both shortened to fit a row, for the caller to free.
char *ps_table_call(struct ps_table *table, struct ps_text callee, struct ps_text caller);

// Returns the columns that a row takes before its name.
size_t ps_table_indent(const struct ps_table *table);

// Makes the rows that follow wrap their last column, or shorten it again.
void ps_table_wrap_rows(struct ps_table *table, bool wraps);

// A line is written as it is, so that a command can be pasted. The others wrap at the table's width. A fact
// is a paragraph that hangs beside its topic, which has at most eight letters.
void ps_table_paragraph(struct ps_table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void ps_table_fact(struct ps_table *table, const char *topic, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void ps_table_line(struct ps_table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
void ps_table_title(struct ps_table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Writes the columns' headings, with `last` for that of the last one.
void ps_table_headings(struct ps_table *table, const char *last);

// Says, under the names, that `count` rows were left out, unless none was.
void ps_table_left_out(struct ps_table *table, uint64_t count);

// Returns a table with other columns, for a part of the text. End it with ps_table_end_aside.
struct ps_table *ps_table_aside(struct ps_table *table, const struct ps_column *columns, size_t column_count);
void ps_table_end_aside(struct ps_table *aside);

// These affect only JSON. They add to the open row or, before the first row, to "overview". In a list, `key`
// is NULL.

void ps_table_member(struct ps_table *table, const char *key, struct ps_cell value);
void ps_table_text_member(struct ps_table *table, const char *key,
                          struct ps_text value); // unless it is zeroed
void ps_table_open_list(struct ps_table *table, const char *key);
void ps_table_close_list(struct ps_table *table);
void ps_table_open_object(struct ps_table *table, const char *key);
void ps_table_close_object(struct ps_table *table);

#endif
