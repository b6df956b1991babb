// decomp-toolkit's symbols.txt, and the like lines of splat and of linker scripts, which have no section:
//
//     load_level = .text:0x00401140; // type:function size:0x101 scope:global
#include "profstream/symbols/formats/reader.h"

struct symbol {
    struct ps_text name, section, address, attributes;
};

static bool parse(struct ps_text line, struct symbol *symbol)
{
    *symbol = (struct symbol){0};
    const char *comment = ps_text_find(line, "//");
    if (comment) {
        symbol->attributes = ps_text_between(comment + 2, line.bytes + line.length);
        line = ps_text_trim(ps_text_between(line.bytes, comment));
    }
    if (ps_text_ends(line, ";"))
        line.length--;
    // A name such as operator= may have the sign too.
    const char *sign = ps_text_last_byte(line, '=');
    if (!sign)
        return false;
    symbol->name = ps_text_trim(ps_text_between(line.bytes, sign));
    symbol->address = ps_text_trim(ps_text_between(sign + 1, line.bytes + line.length));
    if (ps_text_last_byte(symbol->address, ':'))
        ps_text_split(&symbol->address, ':', &symbol->section);
    return symbol->name.length > 0 &&
           (ps_text_starts(symbol->address, "0x") || ps_text_starts(symbol->address, "0X"));
}

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    (void)row;
    struct symbol symbol;
    return parse(line, &symbol) && ps_is_address(symbol.address) ? PS_VOTE_ROW : PS_VOTE_NONE;
}

// Takes the next attribute, which may be written `size:0x20`, `Size = 0x20,` or `size 0x20`. Returns its key.
// A word of an ordinary comment has no value.
static struct ps_text take_attribute(struct ps_text *rest, struct ps_text *value)
{
    *rest = ps_text_trim(*rest);
    size_t length = 0;
    while (length < rest->length && !strchr(":= \t", rest->bytes[length]))
        length++;
    const struct ps_text key = {rest->bytes, length};
    *rest = ps_text_trim((struct ps_text){rest->bytes + length, rest->length - length});
    const bool has_sign = ps_text_skip(rest, ":") || ps_text_skip(rest, "=");
    struct ps_text after = *rest;
    *value = ps_text_word(&after);
    if (ps_text_ends(*value, ",") || ps_text_ends(*value, ";"))
        value->length--;
    uint64_t number = 0;
    if (has_sign || ps_text_address(*value, &number) || ps_text_decimal(*value, &number))
        *rest = after;
    else
        value->length = 0;
    return key;
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct symbol symbol;
    uint64_t start = 0, size = 0;
    if (!parse(line, &symbol))
        return ps_fail(reader->error, "expected `name = SECTION:0xADDRESS;`; is the row cut short?");
    if (!ps_reader_hex(reader, symbol.address, "address", &start))
        return false;
    struct ps_text type = {0};
    while (symbol.attributes.length > 0) {
        struct ps_text value;
        const struct ps_heading heading = ps_heading_find(take_attribute(&symbol.attributes, &value));
        if (!heading.merit || value.length == 0)
            continue;
        if (heading.field == PS_FIELD_TYPE)
            type = value;
        else if (heading.field == PS_FIELD_SIZE && !ps_reader_decimal_size(reader, value, &size))
            return false;
    }
    if (type.length > 0)
        return ps_kind_of_type(type) != PS_KIND_CODE ||
               ps_reader_add(reader, false, start, size, symbol.name);
    return ps_kind_of_section(symbol.section) == PS_KIND_DATA ||
           ps_reader_add(reader, true, start, size, symbol.name);
}

const struct ps_list_format ps_dtk_list = {
    .name = "dtk symbols.txt", .id = "dtk", .vote = vote, .read = read_line};
