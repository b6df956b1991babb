// The symbol tables that objdump -t and -T print, for ELF and for PE:
//
//     0000000000401106 g     F .text  000000000000000f              add_points
//     [ 69](sec  1)(fl 0x00)(ty   20)(scl   2) (nx 1) 0x000005b0 _add_points
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

enum { COFF_FUNCTION = 0x20, COFF_EXTERNAL = 2, LEAST_ADDRESS = 0x1000 };

struct state {
    bool has_coff;
    size_t rows, reversed_rows; // the second seem to have the size first, and then the address
};

struct symbol {
    uint64_t start, size;
    struct ps_text section, name;
    bool is_function, is_typed, is_dynamic;
};

static bool take_flags(struct ps_text word, struct symbol *symbol)
{
    for (size_t i = 0; i < word.length; i++)
        if (!strchr("lgu!wCWIidDFfO", word.bytes[i]))
            return false;
    for (size_t i = 0; i < word.length; i++) {
        const char flag = word.bytes[i];
        symbol->is_function |= flag == 'F' || flag == 'i';
        symbol->is_typed |= flag == 'O' || flag == 'f' || flag == 'd';
        symbol->is_dynamic |= flag == 'D';
    }
    return word.length > 0;
}

// Such as Base, GLIBC_2.2.5 or (GLIBC_2.2.5), and not the first word of a demangled name.
static bool is_version(struct ps_text word)
{
    if (ps_text_starts(word, "(") && ps_text_ends(word, ")"))
        return true;
    if (ps_text_find(word, ":") || ps_text_find(word, "<") || ps_text_find(word, "("))
        return false;
    return (word.bytes[0] >= 'A' && word.bytes[0] <= 'Z') || ps_text_find(word, ".") ||
           ps_text_find(word, "_");
}

// These parts of a row are objdump's alone, wherever in the line they are.
static bool has_marks(struct ps_text line)
{
    static const char *const marks[] = {"F .text", "O .data", "O .bss", "O .rodata", "g     F", "l     F",
                                        "w    F",  "g    DF", "w   DF", "*UND*",     "*ABS*"};
    for (size_t i = 0; i < PS_COUNT(marks); i++)
        if (ps_text_find(line, marks[i]))
            return true;
    return false;
}

static bool parse_elf(struct ps_text line, struct symbol *symbol)
{
    *symbol = (struct symbol){0};
    const struct ps_text address = ps_text_word(&line);
    if ((address.length != 8 && address.length != 16) || !ps_text_hex(address, &symbol->start))
        return false;
    do
        symbol->section = ps_text_word(&line);
    while (take_flags(symbol->section, symbol));
    const struct ps_text size = ps_text_word(&line);
    if (size.length != address.length || !ps_text_hex(size, &symbol->size) ||
        ps_text_hex(symbol->section, &(uint64_t){0}))
        return false;
    for (bool may_be_version = symbol->is_dynamic;; may_be_version = false) {
        symbol->name = ps_text_trim(line);
        const struct ps_text word = ps_text_word(&line);
        const bool is_visibility =
            ps_text_is(word, ".hidden") || ps_text_is(word, ".protected") || ps_text_is(word, ".internal");
        if (line.length == 0 || !(is_visibility || (may_be_version && is_version(word))))
            return line.length == 0 || !has_marks(symbol->name);
    }
}

static bool is_coff(struct ps_text line)
{
    return ps_text_starts(line, "[") && ps_text_find(line, "](sec ");
}

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    (void)row;
    struct symbol symbol;
    if (ps_text_is(line, "SYMBOL TABLE:") || ps_text_is(line, "DYNAMIC SYMBOL TABLE:"))
        return PS_VOTE_HEADER;
    // A row whose columns were moved is claimed too, and outweighs the rows with no mark, since another
    // format would take their sizes for addresses.
    if (has_marks(line))
        return PS_VOTE_SURE_ROW;
    // `00401000 f name 00000010` would be an odd plain row, but a section most often starts with a dot.
    const bool is_elf = parse_elf(line, &symbol) && symbol.section.bytes[0] == '.';
    return is_elf || is_coff(line) ? PS_VOTE_CLOSER_ROW : PS_VOTE_NONE;
}

// Takes the text from `opening` to the next closing bracket.
static struct ps_text take_field(struct ps_text *rest, const char *opening)
{
    struct ps_text field = {0};
    const char *at = ps_text_find(*rest, opening);
    if (at) {
        *rest = ps_text_between(at + strlen(opening), rest->bytes + rest->length);
        ps_text_split(rest, ')', &field);
    }
    return ps_text_trim(field);
}

// The value is an offset in a section, and the sections are counted from 1.
static bool read_coff(struct ps_reader *reader, struct ps_text line)
{
    const struct ps_image *image = reader->origin->image;
    uint64_t number = 0, type = 0, class = 0, offset = 0, section = 0;
    if (!ps_text_decimal(take_field(&line, "(sec"), &number) || number == 0)
        return true;
    if (!ps_reader_need_sections(reader) || !ps_reader_hex(reader, take_field(&line, "(ty"), "type", &type) ||
        !ps_reader_hex(reader, take_field(&line, "(scl"), "class", &class))
        return false;
    take_field(&line, "(nx");
    if (!ps_reader_hex(reader, ps_text_word(&line), "offset", &offset))
        return false;
    const struct ps_text name = ps_text_trim(line);
    const bool is_label = type != COFF_FUNCTION;
    if (!ps_reader_section(reader, number, &section) || ps_text_starts(name, ".") ||
        (is_label && (!image || class != COFF_EXTERNAL)))
        return true;
    return ps_reader_add(reader, is_label, section + offset, 0, name);
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct symbol symbol;
    struct state *state = reader->state;
    if (is_coff(line)) {
        state->has_coff = true;
        return read_coff(reader, line);
    }
    if (!parse_elf(line, &symbol)) {
        // Other lines are headings, or a PE symbol's auxiliary records.
        return state->has_coff || ps_text_ends(line, ":") || ps_text_find(line, "file format") ||
               ps_text_is(line, "no symbols") ||
               ps_fail(reader->error, "expected `ADDRESS FLAGS SECTION SIZE name`, as objdump -t prints; is "
                                      "the row cut short, or are its columns in another order?");
    }
    // Code written in assembly often has no type.
    const bool may_be_code = !symbol.is_typed && ps_kind_of_section(symbol.section) == PS_KIND_CODE;
    if (symbol.section.bytes[0] == '*' || ps_text_starts(symbol.name, ".") ||
        !(symbol.is_function || may_be_code))
        return true;
    state->rows++;
    state->reversed_rows += symbol.size >= LEAST_ADDRESS && symbol.size / 4 > symbol.start;
    // No name has a tab, so what follows one is a column that someone added.
    struct ps_text name = {0};
    ps_text_split(&symbol.name, '\t', &name);
    return ps_reader_add(reader, !symbol.is_function, symbol.start, symbol.size, name);
}

static bool finish(struct ps_reader *reader)
{
    const struct state *state = reader->state;
    return state->reversed_rows * 2 <= state->rows ||
           ps_fail(reader->error,
                   "most sizes are far greater than their addresses; are those columns swapped? "
                   "objdump -t prints `ADDRESS FLAGS SECTION SIZE name`");
}

const struct ps_list_format ps_objdump_list = {.name = "objdump symbol table",
                                               .id = "objdump",
                                               .state_size = sizeof(struct state),
                                               .vote = vote,
                                               .read = read_line,
                                               .finish = finish};
