// What the readers of function lists share. Each format is one file in lib/symbols/formats, and one row of
// the table in lib/symbols/formats/formats.c.
#ifndef PROFSTREAM_SYMBOLS_FORMATS_READER_H
#define PROFSTREAM_SYMBOLS_FORMATS_READER_H

#include "profstream/analysis/code.h"
#include "profstream/base/limits.h"
#include "profstream/base/row.h"
#include "profstream/symbols/list.h"

// The advice for a layout that is ambiguous. Only ps-functions has the options.
#define PS_PASS_THROUGH "pass the list through `ps-functions "
#define PS_NAME_COLUMNS PS_PASS_THROUGH "--columns`, with their order, such as `name,address,-,size`"
#define PS_NAME_RADIX PS_PASS_THROUGH "--radix hex`, `decimal` or `octal`"

// How strongly one line speaks for a format. The format with the greatest sum over a file's head reads it, so
// choose by asking which other formats could have the same line.
enum ps_vote {
    PS_VOTE_NONE = 0,
    // The line could be a row, but looks more like another format's. It decides only among lines like it.
    PS_VOTE_MAYBE = 1,
    // Every field of a row is there. This is the usual vote.
    PS_VOTE_ROW = 1 << 8,
    // The same, for a row that a looser format would take too: `401000 10 T f` is nm's, and also a plain row
    // with the name `T f`. It wins a file of such lines, and loses if others are only the looser format's.
    PS_VOTE_CLOSER_ROW = PS_VOTE_ROW + 1,
    // Only this format has such a row. It outweighs several that a looser format takes.
    PS_VOTE_SURE_ROW = 4 * PS_VOTE_ROW,
    // Only this format has such a heading. It ends the count, unless some format takes the line for a row.
    PS_VOTE_HEADER = 1 << 30,
};

// What a column of a table, or a member of a JSON object, holds.
enum ps_field {
    PS_FIELD_NAME,
    PS_FIELD_SYMBOL, // the linker's name, which serves where the name is empty
    PS_FIELD_SCOPE,
    PS_FIELD_SEGMENT,
    PS_FIELD_START,
    PS_FIELD_END,
    PS_FIELD_SIZE,
    PS_FIELD_TYPE,
    PS_FIELD_SIGNATURE,
    PS_FIELDS
};

// What is known of a table's numbers and types, beyond where they are.
enum ps_dialect {
    PS_DIALECT_PLAIN,
    PS_DIALECT_GHIDRA, // sizes are decimal, and we know every type that is code
    PS_DIALECT_IDA,    // sizes are hex, and every row is a function
    PS_DIALECT_TYPED,  // every row has a type, and we know those that are code
    PS_DIALECT_RVA,
    PS_DIALECT_OFFSET, // the starts are RVAs in some lists, and addresses in others
};

struct ps_heading {
    enum ps_field field;
    size_t merit; // 0 if the text is no heading; of two for one field, the greater is used
    enum ps_dialect dialect;
};

// What a type such as `function` or `vtable`, or a section such as `.text`, says about a symbol.
enum ps_kind { PS_KIND_UNKNOWN, PS_KIND_CODE, PS_KIND_DATA };

// How the sizes that ps_reader_size has read were written.
struct ps_size_marks {
    bool has_any, has_prefix, has_letter, has_padding, has_grouping;
    bool has_bare_digits; // of 10 or more, which hex and decimal read differently
};

// A segment of a map file.
struct ps_map_segment {
    char name[32];                 // empty unless the map's table has it
    uint64_t code_start, code_end; // as that table gives them
    uint64_t hinted_va;            // its start, by a name that holds its own address, or 0
};

// What the addresses say about their radix.
struct ps_digits {
    bool shows_hex, has_unusual_address;
    size_t rows, round_in_decimal;
    size_t endings; // the different last bytes, of the addresses that are not round in hex
    bool has_ending[256];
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

    void *state; // the format's own, of `state_size` zeroed bytes
    struct ps_size_marks size_marks;
    struct ps_digits digits;

    // For tables.
    struct ps_row row;
    enum ps_dialect dialect;
    bool has_ends, has_warned_of_type;
    struct ps_numeral least_numeral, greatest_numeral;
    uint64_t least_intact, greatest_intact;

    // For maps.
    struct ps_map_segment segments[PS_MAX_SECTIONS + 1];
    bool is_in_symbols;
    uint64_t shift;
};

struct ps_list_format {
    const char *name; // for messages, which list the known formats by it
    const char *id;   // one word, for the fuzzer
    size_t state_size;

    // A format is known by a vote on lines, by how the file opens, or by both. Either may be NULL. `head` is
    // the start of the file, less a byte-order mark and blanks, and a format that claims it needs no votes.
    enum ps_vote (*vote)(struct ps_row *scratch, struct ps_text line);
    bool (*claims)(struct ps_text head);

    // Gets each line that is not empty or a comment, and calls ps_reader_add for each function.
    bool (*read)(struct ps_reader *reader, struct ps_text line);
    bool is_table;     // its lines are rows of cells, which it gets with their quotes and separators
    bool has_prologue; // `read` also gets the lines before the first that got a vote

    // Takes the place of `read` in a format that is not made of lines. A failure is placed at `input->line`.
    bool (*read_whole)(struct ps_reader *reader, struct ps_input *input);

    bool (*finish)(struct ps_reader *reader); // called after the last line; may be NULL
};

// list.c

// Adds `shift` to every address.
void ps_list_move(struct ps_list *list, uint64_t shift);

// formats.c

// Ends with NULL.
extern const struct ps_list_format *const ps_list_formats[];

// Returns the format of the bytes that `input` has buffered, and consumes none. Fails with NULL.
const struct ps_list_format *ps_format_recognise(const struct ps_input *input,
                                                 const struct ps_list_origin *origin, struct ps_error *error);

// Returns the line as `format` reads it, which is empty if there is nothing to read.
struct ps_text ps_format_content(const struct ps_list_format *format, struct ps_row *scratch,
                                 struct ps_text line);

// numbers.c

// Reads a hex number, or fails with what `cell` should have been.
bool ps_reader_hex(struct ps_reader *reader, struct ps_text cell, const char *what, uint64_t *value);

// The same for a number that is in hex unless --radix says otherwise.
bool ps_reader_number(struct ps_reader *reader, struct ps_text cell, const char *what, uint64_t *value);

// Reads an address from a table's cell. ps_reader_check_cells then fails if a spreadsheet changed one.
bool ps_reader_address_cell(struct ps_reader *reader, struct ps_text cell, uint64_t *va);
bool ps_reader_check_cells(struct ps_reader *reader);

// ps_reader_check_radix warns if the addresses that were noted may not be hex. It fails instead if the format
// `is_likely` to have another radix.
void ps_reader_note_digits(struct ps_reader *reader, struct ps_text cell);
bool ps_reader_check_radix(struct ps_reader *reader, bool is_likely);

// reader.c

// Tells a hex number from a word such as `add` or `decade`.
bool ps_has_digit(struct ps_text word);

// Says whether a word is written as only an address would be: with 0x, or as five or more hex digits.
bool ps_is_address(struct ps_text word);

// Adds a function, and returns it until the next is added, or NULL on failure.
// - `start` is a virtual address, not an RVA. A format that holds RVAs adds ps_reader_base to them.
// - `size` is in bytes. 0 means unknown: the image's code then shows where the function ends.
// - An empty `name` is unknown too.
// - `is_label` says that this may as well be data or a place inside a function. The image then decides.
struct ps_function *ps_reader_add(struct ps_reader *reader, bool is_label, uint64_t start, uint64_t size,
                                  struct ps_text name);

// Returns the address of RVA 0: the image's base, or else --base.
uint64_t ps_reader_base(const struct ps_reader *reader);

// Fails with the advice that a list of `what` needs an image or a base, unless it has one.
bool ps_reader_need_origin(struct ps_reader *reader, const char *what, const char *base);

// The same for a list of RVAs.
bool ps_reader_need_base(struct ps_reader *reader);

// The same for offsets in sections. ps_reader_section then finds one, counted from 1, or returns false.
bool ps_reader_need_sections(struct ps_reader *reader);
bool ps_reader_section(const struct ps_reader *reader, uint64_t number, uint64_t *va);

// Sets the size of a function that reaches up to `end`, or fails if that is before its start.
bool ps_reader_span(struct ps_reader *reader, uint64_t start, uint64_t end, uint64_t *size);

// For a format that lists functions and names apart: gives each function the name of the label at its start.
// If there are functions, the other labels are kept only for an image to judge.
bool ps_reader_join_names(struct ps_reader *reader);

// sizes.c

// Reads a size that may be hex, decimal or an end. The value is provisional until ps_reader_end_sizes.
bool ps_reader_size(struct ps_reader *reader, struct ps_text cell, uint64_t *size);

// Reads a size that is decimal unless it has 0x. An empty cell gives 0.
bool ps_reader_decimal_size(struct ps_reader *reader, struct ps_text cell, uint64_t *size);

// Call this after the last ps_reader_size. `usual` is how the format most often means bare digits.
bool ps_reader_end_sizes(struct ps_reader *reader, enum ps_size_doubt usual);

// Chooses between the readings that a sorted list's `doubt` leaves open. `code` may be NULL.
bool ps_sizes_settle(struct ps_list *list, const struct ps_code *code, struct ps_error *error);

// guess.c

// Says whether a split line has an address and something else.
bool ps_guess_is_row(const struct ps_row *row);

// Sets the column of each field, or PS_NO_COLUMN, by `line` and the buffered lines after it.
bool ps_guess_columns(struct ps_reader *reader, struct ps_text line, size_t chosen[PS_FIELDS]);

// record.c

struct ps_heading ps_heading_find(struct ps_text name);

enum ps_kind ps_kind_of_type(struct ps_text type);

// Adds the function that a record's fields describe, unless it is data. A field that it lacks is empty.
bool ps_record_add(struct ps_reader *reader, const struct ps_text fields[PS_FIELDS]);

// Call this after the last record.
bool ps_records_finish(struct ps_reader *reader, enum ps_size_doubt usual);

// segments.c

enum ps_kind ps_kind_of_section(struct ps_text name);

// Reads `SEGMENT:OFFSET`.
bool ps_segment_place(struct ps_text word, uint64_t *segment, uint64_t *offset);

// Takes note of `line` if it is a row of a map's table of segments.
void ps_segment_note(struct ps_reader *reader, struct ps_text line);

// Returns what follows `Address Publics by Value`, or `by Name`, or a zeroed text for another line.
struct ps_text ps_segment_heading(struct ps_text line);

#endif
