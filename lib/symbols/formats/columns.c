// What the columns of a table, or the keys of a JSON object, are called, and the function that they describe.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

enum { LONGEST_HEADING = 24, FEWEST_TO_BE_DECIMAL = 16 };

// In lower case, without what parts their words. Of two for one field, the earlier is the better.
static const struct ps_heading headings[] = {
    {"name", PS_FIELD_NAME, PS_HEADING_PLAIN},
    {"location", PS_FIELD_START, PS_HEADING_GHIDRA},
    {"address", PS_FIELD_START, PS_HEADING_PLAIN},
    {"addr", PS_FIELD_START, PS_HEADING_PLAIN},
    {"start", PS_FIELD_START, PS_HEADING_PLAIN},
    {"functionsize", PS_FIELD_SIZE, PS_HEADING_PLAIN},
    {"size", PS_FIELD_SIZE, PS_HEADING_PLAIN},
    {"end", PS_FIELD_END, PS_HEADING_PLAIN},
    {"type", PS_FIELD_TYPE, PS_HEADING_PLAIN},
    {"label", PS_FIELD_NAME, PS_HEADING_PLAIN},
    {"functionname", PS_FIELD_NAME, PS_HEADING_PLAIN},
    {"funcname", PS_FIELD_NAME, PS_HEADING_PLAIN},
    {"function", PS_FIELD_NAME, PS_HEADING_PLAIN},
    {"func", PS_FIELD_NAME, PS_HEADING_PLAIN},
    {"symbol", PS_FIELD_SYMBOL, PS_HEADING_PLAIN},
    {"symbolname", PS_FIELD_SYMBOL, PS_HEADING_PLAIN},
    {"mangled", PS_FIELD_SYMBOL, PS_HEADING_PLAIN},
    {"mangledname", PS_FIELD_SYMBOL, PS_HEADING_PLAIN},
    {"namespace", PS_FIELD_SCOPE, PS_HEADING_PLAIN},
    {"va", PS_FIELD_START, PS_HEADING_PLAIN},
    {"vaddr", PS_FIELD_START, PS_HEADING_PLAIN},
    {"virtualaddress", PS_FIELD_START, PS_HEADING_PLAIN},
    {"startaddress", PS_FIELD_START, PS_HEADING_PLAIN},
    {"startaddr", PS_FIELD_START, PS_HEADING_PLAIN},
    {"startea", PS_FIELD_START, PS_HEADING_PLAIN},
    {"functionaddress", PS_FIELD_START, PS_HEADING_PLAIN},
    {"entry", PS_FIELD_START, PS_HEADING_PLAIN},
    {"entrypoint", PS_FIELD_START, PS_HEADING_PLAIN},
    {"ea", PS_FIELD_START, PS_HEADING_PLAIN},
    {"begin", PS_FIELD_START, PS_HEADING_PLAIN},
    {"endaddress", PS_FIELD_END, PS_HEADING_PLAIN},
    {"endaddr", PS_FIELD_END, PS_HEADING_PLAIN},
    {"endea", PS_FIELD_END, PS_HEADING_PLAIN},
    {"length", PS_FIELD_SIZE, PS_HEADING_PLAIN},
    {"len", PS_FIELD_SIZE, PS_HEADING_PLAIN},
    {"sizebytes", PS_FIELD_SIZE, PS_HEADING_PLAIN},
    {"bytes", PS_FIELD_SIZE, PS_HEADING_PLAIN},
    {"symboltype", PS_FIELD_TYPE, PS_HEADING_PLAIN},
    {"kind", PS_FIELD_TYPE, PS_HEADING_PLAIN},
    {"functionsignature", PS_FIELD_SIGNATURE, PS_HEADING_PLAIN},
    {"rva", PS_FIELD_START, PS_HEADING_RVA},
    {"offset", PS_FIELD_START, PS_HEADING_OFFSET},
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

const struct ps_heading *ps_heading_find(struct ps_text name)
{
    char folded[LONGEST_HEADING];
    if (!fold(name, folded))
        return NULL;
    for (size_t i = 0; i < PS_COUNT(headings); i++)
        if (is_same(folded, headings[i].name))
            return &headings[i];
    return NULL;
}

enum ps_kind ps_kind_of_type(struct ps_text type)
{
    // The words of reccmp, Ghidra, radare2, dtk and ELF.
    static const char *const code[] = {"function", "template",      "synthetic", "library", "stub",
                                       "thunk",    "thunkfunction", "func",      "fcn",     "ifunc",
                                       "method",   "procedure",     "code"};
    static const char *const data[] = {
        "global",    "string",           "widechar",     "float",   "vtable", "line",     "data",
        "datalabel", "instructionlabel", "label",        "object",  "obj",    "variable", "var",
        "tls",       "externalfunction", "externaldata", "section", "file"};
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
    if (colon && reader->start_trait != PS_HEADING_GHIDRA && ps_segment_place(cell, &segment, &offset))
        return ps_fail(reader->error, "`%.*s` is an offset in a segment, not an address", PS_QUOTE(cell));
    if (colon)
        cell = ps_text_between(colon + 1, cell.bytes + cell.length);
    return ps_reader_address_cell(reader, cell, va);
}

static bool read_size(struct ps_reader *reader, const struct ps_text *fields, uint64_t start, uint64_t *size)
{
    const struct ps_text cell = fields[PS_FIELD_SIZE];
    uint64_t end = 0;
    if (cell.length > 0 && reader->start_trait == PS_HEADING_GHIDRA &&
        reader->origin->sizes == PS_SIZES_GUESS)
        return ps_reader_decimal_size(reader, cell, size);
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

bool ps_record_add(struct ps_reader *reader, const struct ps_text fields[PS_FIELDS])
{
    const bool is_ghidra = reader->start_trait == PS_HEADING_GHIDRA;
    const struct ps_text type = fields[PS_FIELD_TYPE];
    struct ps_text signature = fields[PS_FIELD_SIGNATURE];
    const bool is_thunk =
        ps_text_is_nocase(type, "Thunk Function") || ps_text_is_nocase(ps_text_word(&signature), "thunk");
    const enum ps_kind kind = is_thunk ? PS_KIND_CODE : ps_kind_of_type(type);
    // External[...], Stack[...] and Register[...] are not in the image.
    if (kind == PS_KIND_DATA || (is_ghidra && type.length > 0 && kind != PS_KIND_CODE) ||
        ps_text_last_byte(fields[PS_FIELD_START], '[') || ps_text_starts(fields[PS_FIELD_START], "EXTERNAL:"))
        return true;
    uint64_t start = 0, size = 0;
    if (!read_address(reader, fields[PS_FIELD_START], &start) || !read_size(reader, fields, start, &size))
        return false;
    const bool is_label = !is_ghidra && kind == PS_KIND_UNKNOWN && size == 0;
    struct ps_function *function = add_named(reader, fields, is_label, start, size, is_thunk);
    if (function)
        function->is_thunk = is_thunk;
    return function != NULL;
}

bool ps_record_add_row(struct ps_reader *reader)
{
    struct ps_text fields[PS_FIELDS];
    for (size_t i = 0; i < PS_FIELDS; i++)
        fields[i] = ps_row_cell(&reader->row, reader->columns[i]);
    return ps_record_add(reader, fields);
}

static bool starts_below(const struct ps_functions *table, uint64_t va)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->items[i].start < va)
            return true;
    return false;
}

static void add_base(struct ps_functions *table, uint64_t base)
{
    for (size_t i = 0; i < table->count; i++) {
        struct ps_function *function = &table->items[i];
        function->start += base;
        function->size = PS_MIN(function->size, UINT64_MAX - function->start);
    }
}

bool ps_records_finish(struct ps_reader *reader, enum ps_size_doubt usual)
{
    struct ps_list *list = reader->list;
    const enum ps_heading_trait trait = reader->start_trait;
    if (trait != PS_HEADING_GHIDRA && !reader->greatest_intact &&
        list->functions.count + list->labels.count >= FEWEST_TO_BE_DECIMAL)
        return ps_fail(reader->error,
                       "no address has a letter, so they may be decimal; write them in hex, with 0x");
    if (!ps_reader_check_cells(reader) || !ps_reader_end_sizes(reader, usual) ||
        (trait == PS_HEADING_RVA && !ps_reader_need_base(reader)))
        return false;
    if (reader->has_ends && !reader->size_marks.has_any)
        list->doubt = PS_DOUBT_LAST_BYTE;
    const uint64_t base = ps_reader_base(reader);
    if (trait == PS_HEADING_RVA || (trait == PS_HEADING_OFFSET && (starts_below(&list->functions, base) ||
                                                                   starts_below(&list->labels, base)))) {
        add_base(&list->functions, base);
        add_base(&list->labels, base);
    }
    return true;
}
