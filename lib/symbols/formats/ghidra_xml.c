// Ghidra's XML export of a program, through Expat. These are the parts that are read:
//
//     <PROGRAM IMAGE_BASE="00400000"> <FUNCTIONS>
//         <FUNCTION ENTRY_POINT="00401000" NAME="f"> <ADDRESS_RANGE START="00401000" END="004010df"/>
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

#include <expat.h>

enum { DEEPEST = 256 };

struct state {
    XML_Parser parser;
    struct ps_function *function; // whose element is open, or NULL
    size_t depth;
    bool has_failed;
};

static bool claims(struct ps_text head)
{
    return ps_text_starts(head, "<?xml") || ps_text_starts(head, "<PROGRAM") || ps_text_starts(head, "<!");
}

static struct ps_text attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (strcmp(attributes[0], name) == 0)
            return ps_text_of(attributes[1]);
    return ps_text_of("");
}

// The address space may come first, as in ram:00401000.
static bool read_address(struct ps_reader *reader, const char **attributes, const char *name, uint64_t *va)
{
    struct ps_text text = attribute(attributes, name);
    const char *colon = ps_text_last_byte(text, ':');
    if (colon)
        text = ps_text_between(colon + 1, text.bytes + text.length);
    if (!ps_reader_hex(reader, text, name, va))
        return false;
    *va += reader->shift;
    return true;
}

static bool open_program(struct ps_reader *reader, const char *name, const char **attributes)
{
    uint64_t base = 0;
    if (strcmp(name, "PROGRAM") != 0)
        return ps_fail(reader->error, "this XML is not Ghidra's, whose outer element is PROGRAM");
    if (reader->origin->image && !reader->origin->has_base &&
        ps_text_hex(attribute(attributes, "IMAGE_BASE"), &base))
        reader->shift = reader->origin->image->base - base;
    return true;
}

static bool open_function(struct ps_reader *reader, const char **attributes)
{
    struct state *state = reader->state;
    uint64_t start = 0;
    state->function = NULL;
    if (ps_text_starts(attribute(attributes, "ENTRY_POINT"), "EXTERNAL"))
        return true;
    return read_address(reader, attributes, "ENTRY_POINT", &start) &&
           (state->function = ps_reader_add(reader, false, start, 0, attribute(attributes, "NAME")));
}

// END is the last byte. A function in several pieces gets the size of the one that it starts in.
static bool open_range(struct ps_reader *reader, struct ps_function *function, const char **attributes)
{
    uint64_t first = 0, last = 0;
    if (!read_address(reader, attributes, "START", &first) || !read_address(reader, attributes, "END", &last))
        return false;
    if (first <= function->start && function->start <= last && last < UINT64_MAX)
        function->size = last - function->start + 1;
    return true;
}

static void open_element(void *context, const char *name, const char **attributes)
{
    struct ps_reader *reader = context;
    struct state *state = reader->state;
    bool ok = true;
    if (state->depth++ == 0)
        ok = open_program(reader, name, attributes);
    else if (state->depth > DEEPEST)
        ok = ps_fail(reader->error, "elements are nested deeper than the limit of %d", DEEPEST);
    else if (strcmp(name, "FUNCTION") == 0)
        ok = open_function(reader, attributes);
    else if (state->function && strcmp(name, "ADDRESS_RANGE") == 0)
        ok = open_range(reader, state->function, attributes);
    if (!ok) {
        state->has_failed = true;
        XML_StopParser(state->parser, XML_FALSE);
    }
}

static void close_element(void *context, const char *name)
{
    struct state *state = ((struct ps_reader *)context)->state;
    state->depth--;
    if (strcmp(name, "FUNCTION") == 0)
        state->function = NULL;
}

static bool parse(struct ps_reader *reader, struct ps_input *input)
{
    struct state *state = reader->state;
    for (bool is_last = false; !is_last;) {
        if (!ps_input_fill(input, 1, reader->error))
            return false;
        const struct ps_text bytes = ps_input_bytes(input);
        is_last = bytes.length == 0;
        if (XML_Parse(state->parser, bytes.bytes, (int)bytes.length, is_last) != XML_STATUS_OK) {
            input->line = XML_GetCurrentLineNumber(state->parser);
            if (!state->has_failed)
                ps_fail(reader->error, "the XML is damaged or cut short: %s",
                        XML_ErrorString(XML_GetErrorCode(state->parser)));
            return false;
        }
        ps_input_consume(input, bytes.length);
    }
    return true;
}

static bool read_whole(struct ps_reader *reader, struct ps_input *input)
{
    struct state *state = reader->state;
    state->parser = ps_must_exist(XML_ParserCreate(NULL));
    XML_SetUserData(state->parser, reader);
    XML_SetElementHandler(state->parser, open_element, close_element);
    const bool ok = parse(reader, input);
    XML_ParserFree(state->parser);
    return ok;
}

const struct ps_list_format ps_ghidra_xml = {.name = "Ghidra XML",
                                             .id = "xml",
                                             .state_size = sizeof(struct state),
                                             .claims = claims,
                                             .read_whole = read_whole};
