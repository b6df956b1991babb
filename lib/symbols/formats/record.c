// What the columns of a table, or the keys of a JSON object, are called, and the function that they describe.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

enum { LONGEST_HEADING = 24, MOST_HEADINGS = 18 };

// In lower case, without what parts their words. Of two for one field, the earlier is the better.
static const char *const headings[PS_FIELDS][MOST_HEADINGS] = {
    [PS_FIELD_NAME] = {"name", "label", "functionname", "funcname", "function", "func"},
    [PS_FIELD_START] = {"location", "address", "addr", "start", "va", "vaddr", "virtualaddress",
                        "startaddress", "startaddr", "startea", "functionaddress", "entry", "entrypoint",
                        "ea", "begin", "rva", "offset"},
    [PS_FIELD_SIZE] = {"functionsize", "size", "length", "len", "sizebytes", "bytes"},
    [PS_FIELD_END] = {"end", "endaddress", "endaddr", "endea"},
    [PS_FIELD_TYPE] = {"type", "symboltype", "kind"},
    [PS_FIELD_SYMBOL] = {"symbol", "symbolname", "mangled", "mangledname"},
    [PS_FIELD_SCOPE] = {"namespace"},
    [PS_FIELD_SEGMENT] = {"segment"},
    [PS_FIELD_SIGNATURE] = {"functionsignature"},
};

// Returns false if the result would not fit.
static bool fold(struct ps_text text, char folded[LONGEST_HEADING])
{
    size_t length = 0;
    for (size_t i = 0; i < text.length && length < LONGEST_HEADING; i++) {
        const char byte = text.bytes[i];
        if (byte != ' ' && byte != '_' && byte != '-' && byte != '(' && byte != ')')
            folded[length++] = ps_ascii_lower(byte);
    }
    if (length == LONGEST_HEADING)
        return false;
    folded[length] = '\0';
    return true;
}

static bool is_same(const char *a, const char *b)
{
    return a[0] == b[0] && strcmp(a, b) == 0;
}

static enum ps_dialect dialect_of(const char *heading)
{
    if (is_same(heading, "location"))
        return PS_DIALECT_GHIDRA;
    if (is_same(heading, "rva"))
        return PS_DIALECT_RVA;
    return is_same(heading, "offset") ? PS_DIALECT_OFFSET : PS_DIALECT_PLAIN;
}

struct ps_heading ps_heading_find(struct ps_text name)
{
    char folded[LONGEST_HEADING];
    const bool fits = fold(name, folded);
    for (enum ps_field field = 0; fits && field < PS_FIELDS; field++)
        for (size_t i = 0; headings[field][i]; i++)
            if (is_same(folded, headings[field][i]))
                return (struct ps_heading){field, MOST_HEADINGS - i, dialect_of(folded)};
    return (struct ps_heading){0};
}

enum ps_kind ps_kind_of_type(struct ps_text type)
{
    // The words of reccmp, Ghidra, radare2, dtk and ELF.
    static const char *const code[] = {"function", "template",      "synthetic", "library", "stub",
                                       "thunk",    "thunkfunction", "func",      "fcn",     "ifunc",
                                       "method",   "procedure",     "code",      "func32",  "func64"};
    static const char *const data[] = {
        "global",    "string",           "widechar",     "float",   "vtable", "line",     "data",
        "datalabel", "instructionlabel", "label",        "object",  "obj",    "variable", "var",
        "tls",       "externalfunction", "externaldata", "section", "file",   "data32",   "class",
        "namespace", "externallibrary"};
    char folded[LONGEST_HEADING];
    // A section's name may stand for a type, but code sections hold more than functions.
    if (ps_text_starts(type, "."))
        return ps_kind_of_section(type) == PS_KIND_DATA ? PS_KIND_DATA : PS_KIND_UNKNOWN;
    if (type.length == 0 || type.bytes[0] == '_' || !fold(type, folded))
        return PS_KIND_UNKNOWN;
    for (size_t i = 0; i < PS_COUNT(code); i++)
        if (is_same(folded, code[i]))
            return PS_KIND_CODE;
    for (size_t i = 0; i < PS_COUNT(data); i++)
        if (is_same(folded, data[i]))
            return PS_KIND_DATA;
    return PS_KIND_UNKNOWN;
}

// Ghidra may put the address space first, as in ram:00401000.
static bool read_address(struct ps_reader *reader, struct ps_text cell, uint64_t *va)
{
    const char *colon = ps_text_last_byte(cell, ':');
    uint64_t segment = 0, offset = 0;
    if (colon && reader->dialect != PS_DIALECT_GHIDRA && ps_segment_place(cell, &segment, &offset))
        return ps_fail(reader->error, "`%.*s` is an offset in a segment, not an address", PS_QUOTE(cell));
    if (colon)
        cell = ps_text_between(colon + 1, cell.bytes + cell.length);
    return ps_reader_address_cell(reader, cell, va);
}

static bool read_size(struct ps_reader *reader, const struct ps_text *fields, uint64_t start, uint64_t *size)
{
    const struct ps_text cell = fields[PS_FIELD_SIZE];
    uint64_t end = 0;
    if (cell.length > 0 && reader->dialect == PS_DIALECT_GHIDRA && reader->origin->sizes == PS_SIZES_GUESS)
        return ps_reader_decimal_size(reader, cell, size);
    if (cell.length > 0 && reader->dialect == PS_DIALECT_IDA)
        return ps_reader_hex(reader, cell, "length", size);
    if (cell.length > 0)
        return ps_reader_size(reader, cell, size);
    // A row whose size is left empty must not bring another kind of number among the others'.
    if (fields[PS_FIELD_END].length == 0 || reader->size_marks.has_any)
        return true;
    reader->has_ends = true;
    return read_address(reader, fields[PS_FIELD_END], &end) &&
           (end == 0 || ps_reader_span(reader, start, end, size));
}

static struct ps_function *add_named(struct ps_reader *reader, const struct ps_text *fields, bool is_label,
                                     uint64_t start, uint64_t size, bool is_thunk)
{
    // A thunk's namespace is the library of its target.
    const struct ps_text scope = fields[PS_FIELD_SCOPE], own = fields[PS_FIELD_NAME];
    if (own.length == 0)
        return ps_reader_add(reader, is_label, start, size, fields[PS_FIELD_SYMBOL]);
    if (scope.length == 0 || is_thunk || ps_text_is_nocase(scope, "Global"))
        return ps_reader_add(reader, is_label, start, size, own);
    struct ps_buffer name = {0};
    ps_buffer_add(&name, scope);
    ps_buffer_add_string(&name, "::");
    ps_buffer_add(&name, own);
    struct ps_function *function = ps_reader_add(reader, is_label, start, size, ps_buffer_text(&name));
    ps_buffer_free(&name);
    return function;
}

static bool leave_out(struct ps_reader *reader, struct ps_text type)
{
    if (!reader->has_warned_of_type)
        ps_warn(reader->error, "%s: rows of unknown types, such as `%.*s`, are left out", reader->list->name,
                PS_QUOTE(type));
    return reader->has_warned_of_type = true;
}

bool ps_record_add(struct ps_reader *reader, const struct ps_text fields[PS_FIELDS])
{
    const bool is_ghidra = reader->dialect == PS_DIALECT_GHIDRA, is_ida = reader->dialect == PS_DIALECT_IDA;
    const struct ps_text type = fields[PS_FIELD_TYPE];
    struct ps_text signature = fields[PS_FIELD_SIGNATURE];
    const bool is_thunk = (is_ida && ps_text_starts(fields[PS_FIELD_NAME], "j_")) ||
                          ps_text_is_nocase(type, "Thunk Function") ||
                          ps_text_is_nocase(ps_text_word(&signature), "thunk");
    const enum ps_kind kind = is_thunk ? PS_KIND_CODE : ps_kind_of_type(type);
    // External[...], Stack[...] and Register[...] are not in the image, nor is IDA's segment `extern`.
    if (kind == PS_KIND_DATA || ps_text_last_byte(fields[PS_FIELD_START], '[') ||
        ps_text_starts(fields[PS_FIELD_START], "EXTERNAL:") || ps_text_is(fields[PS_FIELD_SEGMENT], "extern"))
        return true;
    uint64_t start = 0, size = 0;
    const bool is_unknown = kind == PS_KIND_UNKNOWN && type.length > 0;
    if (is_unknown && is_ghidra)
        return leave_out(reader, type);
    if (!read_address(reader, fields[PS_FIELD_START], &start))
        return false;
    if (is_unknown && reader->dialect == PS_DIALECT_TYPED)
        return leave_out(reader, type);
    if (!read_size(reader, fields, start, &size))
        return false;
    const bool is_label = !is_ghidra && !is_ida && kind == PS_KIND_UNKNOWN && size == 0;
    struct ps_function *function = add_named(reader, fields, is_label, start, size, is_thunk);
    if (function)
        function->is_thunk = is_thunk;
    return function != NULL;
}

static bool starts_below(const struct ps_functions *table, uint64_t va)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->items[i].start < va)
            return true;
    return false;
}

bool ps_records_finish(struct ps_reader *reader, enum ps_size_doubt usual)
{
    struct ps_list *list = reader->list;
    const enum ps_dialect dialect = reader->dialect;
    if (!ps_reader_check_cells(reader) || !ps_reader_end_sizes(reader, usual) ||
        (dialect == PS_DIALECT_RVA && !ps_reader_need_base(reader)))
        return false;
    if (reader->has_ends && !reader->size_marks.has_any)
        list->doubt = PS_DOUBT_LAST_BYTE;
    const uint64_t base = ps_reader_base(reader);
    if (dialect == PS_DIALECT_RVA || (dialect == PS_DIALECT_OFFSET && (starts_below(&list->functions, base) ||
                                                                       starts_below(&list->labels, base))))
        ps_list_move(list, base);
    return true;
}
