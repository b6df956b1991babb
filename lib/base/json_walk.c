// Streaming JSON through yajl. An element is gathered as KEY NUL TYPE VALUE NUL for each of its members.
#include "profstream/base/json_walk.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/lz4.h"

#include <yajl/yajl_parse.h>

enum { CHUNK_BYTES = 1 << 20, DEEPEST = 1000, STRING = 's', NUMBER = 'n' };

struct walk {
    size_t depth, array_depth; // the second is that of the array whose elements are visited, or 0
    size_t silent_bytes;       // parsed since the last value, all of which yajl may be holding
    struct ps_buffer array_key, key, element;
    ps_json_visitor *visit;
    void *context;
    struct ps_error *error;
};

bool ps_json_take_member(struct ps_text *element, struct ps_json_member *member)
{
    if (element->length == 0)
        return false;
    ps_text_split(element, '\0', &member->key);
    ps_text_split(element, '\0', &member->value);
    member->is_number = *member->value.bytes++ == NUMBER;
    member->value.length--;
    return true;
}

static bool check_size(struct walk *walk, size_t bytes)
{
    return bytes < PS_MAX_LINE_BYTES ||
           ps_fail(walk->error, "a JSON value reaches the limit of %d MiB", PS_MAX_LINE_BYTES >> 20);
}

static bool end_value(struct walk *walk)
{
    walk->silent_bytes = walk->key.length = 0;
    if (!walk->array_depth || walk->depth != walk->array_depth)
        return true;
    const struct ps_text element = ps_buffer_text(&walk->element);
    walk->element.length = 0;
    return walk->visit(walk->context, ps_buffer_text(&walk->array_key), element);
}

static void add_text(struct ps_buffer *buffer, const char *bytes, size_t length)
{
    ps_buffer_add(buffer, (struct ps_text){bytes, strnlen(bytes, length)});
}

static bool add_value(struct walk *walk, char type, const char *bytes, size_t length)
{
    if (walk->array_depth && walk->depth <= walk->array_depth + 1) {
        ps_buffer_add(&walk->element, ps_buffer_text(&walk->key));
        ps_buffer_add(&walk->element, (struct ps_text){(const char[]){'\0', type}, 2});
        add_text(&walk->element, bytes, length);
        ps_buffer_add_byte(&walk->element, '\0');
    }
    return check_size(walk, walk->element.length) && end_value(walk);
}

static int on_number(void *walk, const char *bytes, size_t length)
{
    return add_value(walk, NUMBER, bytes, length);
}

static int on_string(void *walk, const unsigned char *bytes, size_t length)
{
    return add_value(walk, STRING, (const char *)bytes, length);
}

static int on_key(void *context, const unsigned char *bytes, size_t length)
{
    struct walk *walk = context;
    struct ps_buffer *key = walk->array_depth ? &walk->key : &walk->array_key;
    key->length = walk->silent_bytes = 0;
    add_text(key, (const char *)bytes, length);
    return true;
}

static int on_open(void *context)
{
    struct walk *walk = context;
    return ++walk->depth <= DEEPEST || ps_fail(walk->error, "the JSON nests past the limit of %d", DEEPEST);
}

static int on_open_array(void *context)
{
    struct walk *walk = context;
    if (!walk->array_depth && walk->depth <= 1)
        walk->array_depth = walk->depth + 1;
    return on_open(walk);
}

static int on_close(void *context)
{
    struct walk *walk = context;
    if (walk->depth-- == walk->array_depth)
        walk->array_depth = 0;
    return end_value(walk);
}

static bool parse(struct walk *walk, yajl_handle parser, struct ps_text text, uint64_t *line)
{
    walk->silent_bytes += text.length;
    const yajl_status status = yajl_parse(parser, (const unsigned char *)text.bytes, text.length);
    if (status != yajl_status_ok)
        text.length = PS_MIN(text.length, yajl_get_bytes_consumed(parser));
    for (struct ps_text part; ps_text_split(&text, '\n', &part) && text.bytes;)
        ++*line;
    if (status != yajl_status_error)
        return status == yajl_status_ok && check_size(walk, walk->silent_bytes);
    unsigned char *cause = ps_must_exist(yajl_get_error(parser, 0, NULL, 0));
    ps_fail(walk->error, "the JSON is damaged: %.*s", (int)strcspn((char *)cause, "\n"), (char *)cause);
    yajl_free_error(parser, cause);
    return false;
}

static bool parse_all(struct walk *walk, yajl_handle parser, struct ps_input *input,
                      struct ps_buffer *unpacked)
{
    const bool is_packed = ps_text_starts(ps_input_bytes(input), PS_LZ4_MAGIC);
    bool ends_line = false;
    for (bool is_first = true; ps_input_bytes(input).length > 0; is_first = false) {
        unpacked->length = 0;
        if (is_packed && !ps_lz4_read_block(input, unpacked, walk->error))
            return false;
        struct ps_text text = is_packed ? ps_buffer_text(unpacked) : ps_input_bytes(input);
        ps_input_consume(input, is_packed ? 0 : text.length);
        if (is_first)
            ps_text_skip(&text, "\xef\xbb\xbf");
        ends_line = ps_text_ends(text, "\n");
        if (!parse(walk, parser, text, &input->line) || !ps_input_fill(input, CHUNK_BYTES, walk->error))
            return false;
    }
    input->line -= ends_line;
    return (walk->depth == 0 && yajl_complete_parse(parser) == yajl_status_ok) ||
           ps_fail(walk->error, "the JSON is cut short, or a quote or a bracket is left open");
}

bool ps_json_walk(struct ps_input *input, ps_json_visitor *visit, void *context, struct ps_error *error)
{
    static const yajl_callbacks callbacks = {.yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_open,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_close,
                                             .yajl_start_array = on_open_array,
                                             .yajl_end_array = on_close};
    struct walk walk = {.visit = visit, .context = context, .error = error};
    struct ps_buffer unpacked = {0};
    yajl_handle parser = ps_must_exist(yajl_alloc(&callbacks, NULL, &walk));
    yajl_config(parser, yajl_dont_validate_strings, 1);
    input->line = 1;
    const bool ok = ps_input_fill(input, CHUNK_BYTES, error) && parse_all(&walk, parser, input, &unpacked);
    yajl_free(parser);
    ps_buffer_free(&unpacked);
    ps_buffer_free(&walk.array_key);
    ps_buffer_free(&walk.key);
    ps_buffer_free(&walk.element);
    return ok;
}
