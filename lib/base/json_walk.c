// Finding where each value of a JSON document ends, by its quotes and brackets alone.
#include "profstream/base/json_walk.h"

#include "profstream/base/limits.h"
#include "profstream/base/lz4.h"

struct walk {
    struct ps_input *input;
    bool is_packed;
    struct ps_buffer text, key;
    size_t at; // in `text`, of the first byte not yet taken
    ps_json_visitor *visit;
    void *context;
    struct ps_error *error;
    bool has_failed; // in reading, so that the end of the text is not the document's fault
};

// Reads on until the byte at `offset` past `at` is in the text. Returns false if there is none.
static bool refill(struct walk *walk, size_t offset)
{
    struct ps_buffer *text = &walk->text;
    if (walk->at > 0)
        memmove(text->bytes, text->bytes + walk->at, text->length - walk->at);
    text->length -= walk->at;
    walk->at = 0;
    while (offset >= text->length && !walk->has_failed) {
        walk->has_failed = !ps_input_fill(walk->input, 1, walk->error);
        const struct ps_text bytes = ps_input_bytes(walk->input);
        if (walk->has_failed || bytes.length == 0)
            return false;
        if (walk->is_packed) {
            walk->has_failed = !ps_lz4_read_block(walk->input, text, walk->error);
        } else {
            ps_buffer_add(text, bytes);
            ps_input_consume(walk->input, bytes.length);
        }
    }
    return !walk->has_failed;
}

static bool reach(struct walk *walk, size_t offset)
{
    return walk->at + offset < walk->text.length || refill(walk, offset);
}

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

// Passes over spaces, and returns the next byte, or -1 at the end.
static int peek(struct walk *walk)
{
    for (; reach(walk, 0); walk->at++) {
        const char byte = walk->text.bytes[walk->at];
        if (!is_space(byte))
            return (uint8_t)byte;
        walk->input->line += byte == '\n';
    }
    return -1;
}

static bool take(struct walk *walk, char sign)
{
    const bool is_there = peek(walk) == sign;
    walk->at += is_there;
    return is_there;
}

static bool fail_expected(struct walk *walk, const char *what)
{
    const bool has_ended = peek(walk) < 0;
    if (walk->has_failed)
        return false;
    return ps_fail(walk->error, "the JSON is %s where it needs %s", has_ended ? "cut short" : "damaged",
                   what);
}

// Takes a value, which lasts until the walk next reads, and adds the lines that it spans to `*lines`.
static bool take_value(struct walk *walk, struct ps_text *value, uint64_t *lines)
{
    size_t length = 0, depth = 0;
    bool is_in_string = false;
    for (peek(walk); length < PS_MAX_LINE_BYTES; length++) {
        if (!reach(walk, length))
            return !walk->has_failed &&
                   ps_fail(walk->error, "the JSON is cut short, or a quote or a bracket is left open");
        // Most bytes are within a string, and need no other look. The last that was read is always looked at.
        const char *bytes = walk->text.bytes + walk->at;
        const size_t last = walk->text.length - walk->at - 1;
        while (is_in_string && length < last && bytes[length] != '"' && bytes[length] != '\\')
            length++;
        const char byte = bytes[length];
        if (is_in_string) {
            length += byte == '\\';
            is_in_string = byte != '"';
        } else if (byte == '"') {
            is_in_string = true;
        } else if (byte == '{' || byte == '[') {
            depth++;
        } else if (depth > 0) {
            depth -= byte == '}' || byte == ']';
            *lines += byte == '\n';
        } else if (byte == ',' || byte == ':' || byte == '}' || byte == ']' || is_space(byte)) {
            *value = (struct ps_text){walk->text.bytes + walk->at, length};
            walk->at += length;
            return length > 0 || fail_expected(walk, "a value");
        }
    }
    return ps_fail(walk->error, "a JSON value reaches the limit of %d MiB", PS_MAX_LINE_BYTES >> 20);
}

static bool walk_array(struct walk *walk)
{
    if (take(walk, ']'))
        return true;
    do {
        struct ps_text element = {0};
        uint64_t lines = 0;
        if (!take_value(walk, &element, &lines) ||
            !walk->visit(walk->context, ps_buffer_text(&walk->key), element))
            return false;
        walk->input->line += lines;
    } while (take(walk, ','));
    return take(walk, ']') || fail_expected(walk, "`,` or `]`");
}

static bool walk_object(struct walk *walk)
{
    if (take(walk, '}'))
        return true;
    do {
        struct ps_text value = {0};
        if (peek(walk) != '"')
            return fail_expected(walk, "a key");
        if (!take_value(walk, &value, &walk->input->line))
            return false;
        walk->key.length = 0;
        ps_buffer_add(&walk->key, (struct ps_text){value.bytes + 1, value.length - 2});
        if (!take(walk, ':'))
            return fail_expected(walk, "`:`");
        if (take(walk, '[') ? !walk_array(walk) : !take_value(walk, &value, &walk->input->line))
            return false;
    } while (take(walk, ','));
    return take(walk, '}') || fail_expected(walk, "`,` or `}`");
}

static bool walk_document(struct walk *walk)
{
    if (reach(walk, 2) && ps_text_starts(ps_buffer_text(&walk->text), "\xef\xbb\xbf"))
        walk->at = 3;
    if (take(walk, '['))
        return walk_array(walk);
    return take(walk, '{') ? walk_object(walk) : fail_expected(walk, "`[` or `{`");
}

bool ps_json_walk(struct ps_input *input, ps_json_visitor *visit, void *context, struct ps_error *error)
{
    struct walk walk = {.input = input, .visit = visit, .context = context, .error = error};
    input->line = 1;
    bool ok = ps_input_fill(input, strlen(PS_LZ4_MAGIC), error);
    walk.is_packed = ps_text_starts(ps_input_bytes(input), PS_LZ4_MAGIC);
    ok =
        ok && walk_document(&walk) && (peek(&walk) < 0 || fail_expected(&walk, "to end")) && !walk.has_failed;
    ps_buffer_free(&walk.text);
    ps_buffer_free(&walk.key);
    return ok;
}
