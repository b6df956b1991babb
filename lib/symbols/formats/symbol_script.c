// The input of Ghidra's ImportSymbolsScript: `name ADDRESS`, and then `f` for a function or `l` for a label.
// Some projects add attributes, of which `end=ADDRESS` is used, and a comment after `;`.
#include "profstream/symbols/formats/reader.h"

struct symbol {
    struct ps_text name, address, flag, attributes;
};

// Ghidra allows no space in a name, but people's exports have them. Such a name runs to the address and flag.
static bool parse(struct ps_text line, struct symbol *symbol)
{
    symbol->name = ps_text_word(&line);
    symbol->address = ps_text_word(&line);
    symbol->flag = ps_text_word(&line);
    const bool has_flag = symbol->flag.length > 0;
    while (has_flag && !ps_text_is_nocase(symbol->flag, "f") && !ps_text_is_nocase(symbol->flag, "l")) {
        if (line.length == 0)
            return false;
        symbol->name = ps_text_between(symbol->name.bytes, symbol->address.bytes + symbol->address.length);
        symbol->address = symbol->flag;
        symbol->flag = ps_text_word(&line);
    }
    symbol->attributes = line;
    const char *space_end = ps_text_last_byte(symbol->address, ':');
    if (space_end)
        symbol->address = ps_text_between(space_end + 1, symbol->address.bytes + symbol->address.length);
    return symbol->address.length > 0;
}

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    (void)row;
    struct symbol symbol;
    struct ps_text rest = line;
    // A row of an MSVC map starts with a place, and goes on alike.
    if (!parse(line, &symbol) || !ps_is_address(symbol.address) || ps_is_address(symbol.name) ||
        ps_segment_place(ps_text_word(&rest), &(uint64_t){0}, &(uint64_t){0}))
        return PS_VOTE_NONE;
    // With tabs between its words, the line is also a table's row.
    return symbol.flag.length > 0 ? PS_VOTE_CLOSER_ROW : PS_VOTE_ROW;
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct symbol symbol;
    uint64_t start = 0, end = 0, size = 0;
    if (line.bytes[0] == ';')
        return true;
    if (!parse(line, &symbol))
        return ps_fail(reader->error, "expected `name ADDRESS`, and then `f` or `l`; is the row cut short?");
    if (!ps_reader_hex(reader, symbol.address, "address", &start))
        return false;
    if (ps_text_is_nocase(symbol.flag, "l"))
        return true;
    for (struct ps_text word; (word = ps_text_word(&symbol.attributes)).length > 0 && word.bytes[0] != ';';)
        if (ps_text_skip(&word, "end=") &&
            !(ps_reader_hex(reader, word, "end", &end) && ps_reader_span(reader, start, end, &size)))
            return false;
    return ps_reader_add(reader, symbol.flag.length == 0, start, size, symbol.name);
}

const struct ps_list_format ps_symbol_script = {.name = "Ghidra symbol script",
                                                .id = "symbol-script",
                                                .vote = vote,
                                                .read = read_line,
                                                .finish = ps_reader_join_names};
