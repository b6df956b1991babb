// Asking llvm-symbolizer for source lines.
#include "lines.h"

#include "profstream/base/alloc.h"
#include "profstream/base/json.h"
#include "profstream/base/process.h"

#include <inttypes.h>

struct place {
    uint64_t image, va;
};

struct answer {
    size_t first, count; // in the positions
};

void ps_lines_start(struct ps_lines *lines)
{
    *lines = (struct ps_lines){.files = ps_map_create(sizeof(char *)),
                               .names = ps_map_create(0),
                               .addresses = ps_map_create(sizeof(struct answer))};
}

void ps_lines_free(struct ps_lines *lines)
{
    for (uint32_t id = 0; id < ps_map_count(lines->files); id++)
        free(*(char **)ps_map_value(lines->files, id));
    ps_map_destroy(lines->files);
    ps_map_destroy(lines->names);
    ps_map_destroy(lines->addresses);
    free(lines->positions);
    free(lines->tool);
}

char *ps_path_plain(const char *path)
{
    struct ps_buffer plain = {0};
    const bool is_absolute = path[0] == '/' || path[0] == '\\';
    size_t depth = 0; // of the parts that `..` can undo
    while (*path) {
        const struct ps_text part = {path, strcspn(path, "/\\")};
        path += part.length + (path[part.length] != '\0');
        const bool is_up = ps_text_is(part, "..");
        if (is_up && depth > 0) {
            depth--;
            while (plain.length > 0 && plain.bytes[--plain.length] != '/')
                continue;
        } else if (part.length > 0 && !ps_text_is(part, ".") && !(is_up && is_absolute)) {
            depth += !is_up;
            ps_buffer_add_string(&plain, is_absolute || plain.length ? "/" : "");
            ps_buffer_add(&plain, part);
        }
    }
    ps_buffer_string(&plain);
    return plain.bytes;
}

void ps_lines_request(struct ps_lines *lines, uint32_t image, uint64_t va)
{
    const struct place place = {image, va};
    ps_map_add(lines->addresses, PS_KEY(place), NULL);
}

struct ps_source_lines ps_lines_at(const struct ps_lines *lines, uint32_t image, uint64_t va)
{
    const struct place place = {image, va};
    const uint32_t id = ps_map_find(lines->addresses, PS_KEY(place));
    const struct answer *answer = id == PS_NO_ID ? NULL : ps_map_value(lines->addresses, id);
    if (!answer || answer->count == 0)
        return (struct ps_source_lines){0};
    return (struct ps_source_lines){lines->positions + answer->first, answer->count};
}

static uint32_t add_file(struct ps_lines *lines, const char *recorded)
{
    char *plain = ps_path_plain(recorded);
    bool is_new = false;
    const uint32_t id = ps_map_add(lines->files, ps_text_of(plain), &is_new);
    if (is_new)
        *(char **)ps_map_value(lines->files, id) = ps_text_copy(ps_text_of(recorded));
    free(plain);
    return id;
}

// Line 0 marks code that belongs to no one line. If it was inlined, it counts where that happened.
static void add_position(struct ps_lines *lines, const struct ps_json *frame)
{
    const char *file = ps_json_string(frame, "FileName"), *name = ps_json_string(frame, "FunctionName");
    uint64_t line = 0;
    if (!file || !*file || !ps_json_count(frame, "Line", &line) || line == 0 || line > UINT32_MAX)
        return;
    lines->positions = ps_grow(lines->positions, &lines->position_capacity, lines->position_count + 1,
                               sizeof *lines->positions);
    lines->positions[lines->position_count++] = (struct ps_source_line){
        add_file(lines, file), (uint32_t)line,
        ps_json_next(frame) ? ps_map_add(lines->names, ps_text_of(name && *name ? name : "?"), NULL)
                            : PS_NO_ID};
}

static bool read_answer(struct ps_lines *lines, struct ps_text *answers, struct answer *answer,
                        struct ps_error *error)
{
    struct ps_text text;
    if (!ps_text_split(answers, '\n', &text) || text.length == 0)
        return ps_fail(error,
                       "llvm-symbolizer did not answer for every address; it must be version 13 or later");
    struct ps_json *record = ps_json_parse(text, error);
    const bool ok = record && !ps_json_has(record, "Error");
    answer->first = lines->position_count;
    for (const struct ps_json *frame = ok ? ps_json_first(record, "Symbol") : NULL; frame;
         frame = ps_json_next(frame))
        add_position(lines, frame);
    answer->count = lines->position_count - answer->first;
    if (!ok) {
        const char *cause = ps_json_string(ps_json_object(record, "Error"), "Message");
        if (cause)
            text = ps_text_of(cause);
        ps_fail(error, "llvm-symbolizer could not read its debug information: %.*s",
                (int)PS_MIN(text.length, 400), text.bytes);
    }
    ps_json_destroy(record);
    return ok;
}

static struct place place_of(const struct ps_lines *lines, uint32_t id)
{
    struct place place;
    memcpy(&place, ps_map_key(lines->addresses, id).bytes, sizeof place);
    return place;
}

bool ps_lines_find_tool(struct ps_lines *lines, struct ps_error *error)
{
    if (!lines->tool)
        lines->tool = ps_process_find("llvm-symbolizer");
    return lines->tool ||
           ps_fail_placed(error, "--source needs llvm-symbolizer on PATH; Debian has it in the package llvm");
}

bool ps_lines_look_up(struct ps_lines *lines, uint32_t image, const char *path, struct ps_error *error)
{
    const uint32_t count = ps_map_count(lines->addresses);
    struct ps_buffer questions = {0}, answers = {0};
    for (uint32_t id = 0; id < count; id++)
        if (place_of(lines, id).image == image)
            ps_buffer_format(&questions, "0x%" PRIx64 "\n", place_of(lines, id).va);
    char *object = ps_format("--obj=%s", path);
    const char *const arguments[] = {lines->tool, object, "--output-style=JSON", "--inlines", NULL};
    bool ok = ps_process_run(arguments, ps_buffer_text(&questions), &answers, error);
    struct ps_text rest = ps_buffer_text(&answers);
    for (uint32_t id = 0; ok && id < count; id++)
        if (place_of(lines, id).image == image)
            ok = read_answer(lines, &rest, ps_map_value(lines->addresses, id), error);
    ps_buffer_free(&questions);
    ps_buffer_free(&answers);
    free(object);
    return ok || ps_error_place(error, "%s", path);
}
