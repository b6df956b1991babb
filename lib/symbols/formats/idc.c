// IDA's IDC scripts, and the same calls in IDAPython. The script is not run: its calls that make a function
// or give a name are picked out, where their arguments are written as plain numbers and strings.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

enum call { OTHER, NAMES, MAKES_FUNCTION };

struct state {
    bool is_in_comment;
    uint64_t computed_calls, first_computed_line;
};

static void drop(struct ps_text *rest, size_t count)
{
    *rest = (struct ps_text){rest->bytes + count, rest->length - count};
}

static bool is_word_byte(char byte)
{
    return byte == '_' || (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'z') ||
           (byte >= 'A' && byte <= 'Z');
}

// Takes a word, a number, a string with its quotes, or one other byte.
static struct ps_text take_token(struct ps_text *rest)
{
    while (rest->length > 0 && (rest->bytes[0] == ' ' || rest->bytes[0] == '\t'))
        drop(rest, 1);
    if (rest->length == 0)
        return *rest;
    const char first = rest->bytes[0];
    size_t length = 1;
    if (first == '"' || first == '\'') {
        while (length < rest->length && rest->bytes[length] != first)
            length += rest->bytes[length] == '\\' ? 2 : 1;
        length = PS_MIN(length + 1, rest->length);
    } else if (is_word_byte(first)) {
        while (length < rest->length && is_word_byte(rest->bytes[length]))
            length++;
    }
    const struct ps_text token = {rest->bytes, length};
    drop(rest, length);
    return token;
}

static bool take_sign(struct ps_text *rest, char sign)
{
    struct ps_text after = *rest;
    const struct ps_text token = take_token(&after);
    if (token.length != 1 || token.bytes[0] != sign)
        return false;
    *rest = after;
    return true;
}

static bool take_number(struct ps_text *rest, uint64_t *value)
{
    struct ps_text token = take_token(rest);
    if (ps_text_ends(token, "L")) // as Python 2 prints a long
        token.length--;
    return ps_text_address(token, value) || ps_text_decimal(token, value);
}

static enum call call_of(struct ps_text word)
{
    if (ps_text_is(word, "set_name") || ps_text_is(word, "MakeName") || ps_text_is(word, "MakeNameEx") ||
        ps_text_is(word, "force_name"))
        return NAMES;
    return ps_text_is(word, "add_func") || ps_text_is(word, "MakeFunction") ? MAKES_FUNCTION : OTHER;
}

// IDA's dump of a database can have more types before its first name than fit in a file's head.
static bool claims(struct ps_text head)
{
    for (struct ps_text line; ps_text_split(&head, '\n', &line);)
        if (ps_text_starts(ps_text_trim(line), "#include <idc.idc>"))
            return true;
    return false;
}

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    (void)row;
    for (struct ps_text token; (token = take_token(&line)).length > 0;)
        if (call_of(token) != OTHER && take_sign(&line, '(') && take_number(&line, &(uint64_t){0}))
            return PS_VOTE_ROW;
    return PS_VOTE_NONE;
}

static bool note_computed(struct ps_reader *reader)
{
    struct state *state = reader->state;
    if (state->computed_calls++ == 0)
        state->first_computed_line = reader->input->line;
    return true;
}

static bool read_name(struct ps_reader *reader, struct ps_text *rest, uint64_t start)
{
    const struct ps_text string = take_sign(rest, ',') ? take_token(rest) : (struct ps_text){0};
    if (!ps_text_starts(string, "\"") && !ps_text_starts(string, "'"))
        return note_computed(reader);
    if (rest->length == 0)
        return ps_fail(reader->error, "the call ends within or just after its name; is the line cut short?");
    if (!take_sign(rest, ',') && !take_sign(rest, ')'))
        return note_computed(reader);
    struct ps_text after = *rest, flags = {0};
    ps_text_split(&after, ';', &flags);
    if (string.length == 2 || ps_text_find(flags, "SN_LOCAL"))
        return true;
    struct ps_buffer *name = &reader->row.bytes;
    name->length = 0;
    for (size_t i = 1; i + 1 < string.length; i++) {
        i += string.bytes[i] == '\\';
        ps_buffer_add_byte(name, string.bytes[i]);
    }
    return ps_reader_add(reader, true, start, 0, ps_buffer_text(name));
}

// The end may be left out, or be BADADDR, which is all ones.
static bool read_function(struct ps_reader *reader, struct ps_text *rest, uint64_t start)
{
    uint64_t end = 0, size = 0;
    const bool has_more = take_sign(rest, ',');
    if (!has_more && !take_sign(rest, ')'))
        return note_computed(reader);
    const bool has_end = has_more && take_number(rest, &end) && take_sign(rest, ')') && end != 0 &&
                         end != UINT32_MAX && end != UINT64_MAX;
    return (!has_end || ps_reader_span(reader, start, end, &size)) &&
           ps_reader_add(reader, false, start, size, (struct ps_text){0});
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct state *state = reader->state;
    while (line.length > 0) {
        if (state->is_in_comment) {
            const char *end = ps_text_find(line, "*/");
            state->is_in_comment = !end;
            drop(&line, end ? (size_t)(end + 2 - line.bytes) : line.length);
        }
        const struct ps_text token = take_token(&line);
        if (ps_text_is(token, "#") || (ps_text_is(token, "/") && ps_text_starts(line, "/")))
            break;
        if (ps_text_is(token, "/"))
            state->is_in_comment = ps_text_skip(&line, "*");
        const enum call call = call_of(token);
        uint64_t start = 0;
        if (call == OTHER || !take_sign(&line, '('))
            continue;
        if (!take_number(&line, &start))
            note_computed(reader);
        else if (call == NAMES ? !read_name(reader, &line, start) : !read_function(reader, &line, start))
            return false;
    }
    return true;
}

static bool finish(struct ps_reader *reader)
{
    const struct state *state = reader->state;
    if (state->computed_calls > 0)
        ps_warn(reader->error,
                "%s:%" PRIu64
                ": a call is left out, since its arguments are computed or on another line (%" PRIu64
                " in all)",
                reader->input->name, state->first_computed_line, state->computed_calls);
    return ps_reader_join_names(reader);
}

const struct ps_list_format ps_idc_script = {.name = "IDC script",
                                             .id = "idc",
                                             .state_size = sizeof(struct state),
                                             .vote = vote,
                                             .claims = claims,
                                             .read = read_line,
                                             .has_prologue = true,
                                             .finish = finish};
