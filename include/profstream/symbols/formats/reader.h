// What the readers of function lists share. Each format is one file in lib/symbols/formats, and the table in
// lib/symbols/list.c lists them.
#ifndef PROFSTREAM_SYMBOLS_FORMATS_READER_H
#define PROFSTREAM_SYMBOLS_FORMATS_READER_H

#include "profstream/base/limits.h"
#include "profstream/base/row.h"
#include "profstream/symbols/list.h"

// How strongly one line speaks for a format. The format with the greatest sum over a file's head reads it.
enum ps_vote { PS_VOTE_NONE = 0, PS_VOTE_MAYBE = 1, PS_VOTE_ROW = 1 << 8, PS_VOTE_HEADER = 1 << 30 };

// A segment of a map file.
struct ps_segment {
    char name[32];                 // empty unless the map's table has it
    uint64_t code_start, code_end; // as that table gives them
    uint64_t hinted_va;            // its start, by a name that holds its own address, or 0
};

// An address cell of decimal digits alone, which a spreadsheet may have taken for a number.
struct ps_numeral {
    uint64_t value, line;
};

struct ps_reader {
    struct ps_list *list;
    const struct ps_list_origin *origin;
    const struct ps_input *input;
    struct ps_error *error;

    // For tables.
    struct ps_row row;
    size_t width; // of the header, or 0
    size_t name_column, start_column, size_column, type_column, scope_column, signature_column;
    struct ps_numeral least_numeral, greatest_numeral;
    uint64_t least_intact, greatest_intact;

    // For maps.
    struct ps_segment segments[PS_MAX_SECTIONS + 1];
    bool is_in_symbols;
    uint64_t shift;
};

struct ps_list_format {
    const char *name; // for messages
    bool is_table;    // its lines are rows of cells, which it gets with their quotes and separators
    // Says how much a line near the start of a file looks like this format.
    enum ps_vote (*vote)(struct ps_row *scratch, struct ps_text line);
    // Gets each line that is not empty or a comment, and calls ps_reader_add for each function.
    bool (*read)(struct ps_reader *reader, struct ps_text line);
    bool (*finish)(struct ps_reader *reader); // called after the last line; may be NULL
    bool has_prologue;                        // `read` also gets the lines before the first that got a vote
};

extern const struct ps_list_format ps_ghidra_table, ps_ida_table, ps_ida_map, ps_msvc_map, ps_nm_list,
    ps_breakpad_list, ps_plain_list;

// reader.c

// Reads a hex number, or fails with what `cell` should have been.
bool ps_reader_hex(struct ps_reader *reader, struct ps_text cell, const char *what, uint64_t *value);

// Adds a function, or a label. Returns NULL on failure.
struct ps_function *ps_reader_add(struct ps_reader *reader, bool is_label, uint64_t start, uint64_t size,
                                  struct ps_text name);

// Fails with the advice that a list of `what` needs an image or a base, unless it has one.
bool ps_reader_need_origin(struct ps_reader *reader, const char *what, const char *base);

// Splits a table's row. A row of empty cells is left with none.
bool ps_reader_split(struct ps_reader *reader, struct ps_text line);

// Reads an address from a table's cell. ps_reader_check_cells then fails if a spreadsheet changed one.
bool ps_reader_address_cell(struct ps_reader *reader, struct ps_text cell, uint64_t *va);
bool ps_reader_check_cells(struct ps_reader *reader);

// segments.c

// Reads `SEGMENT:OFFSET`.
bool ps_segment_place(struct ps_text word, uint64_t *segment, uint64_t *offset);

// Takes note of `line` if it is a row of a map's table of segments.
void ps_segment_note(struct ps_reader *reader, struct ps_text line);

// Returns what follows `Address Publics by Value`, or `by Name`, or a zeroed text for another line.
struct ps_text ps_segment_heading(struct ps_text line);

#endif
