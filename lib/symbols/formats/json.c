// Lists in JSON: an array of objects whose keys are like a table's headings, and x64dbg's databases.
//
// x64dbg keeps ranges under "functions" and names under "labels". Each entry names its module, and has RVAs:
//
//     {"module": "game.exe", "start": "0x1000", "end": "0x10df"}
//     {"module": "game.exe", "address": "0x1000", "text": "f"}
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"
#include "profstream/base/digits.h"
#include "profstream/base/json.h"
#include "profstream/base/json_walk.h"
#include "profstream/base/lz4.h"

struct module {
    char *name;
    struct ps_list list;
};

struct state {
    struct module *modules; // of an x64dbg database
    size_t module_count, module_capacity;
    bool has_more_than_starts;
};

static bool claims(struct ps_text head)
{
    if (ps_text_starts(head, "{") || ps_text_starts(head, PS_LZ4_MAGIC))
        return true;
    // A prompt of radare2's, a symbol of objdump's or a title may start with a bracket too.
    if (!ps_text_skip(&head, "["))
        return false;
    head = ps_text_trim(head);
    return head.length > 0 && strchr("{[]\"\r\n", head.bytes[0]);
}

static bool read_record(struct ps_reader *reader, const struct ps_json *object)
{
    const struct ps_heading *best[PS_FIELDS] = {0};
    struct ps_text fields[PS_FIELDS] = {0};
    char numerals[PS_FIELDS][PS_DIGITS_ROOM];
    for (const struct ps_json *member = ps_json_members(object); member; member = ps_json_next(member)) {
        const struct ps_heading *heading = ps_heading_find(ps_text_of(ps_json_key(member)));
        if (!heading || (best[heading->field] && best[heading->field] < heading))
            continue;
        char *numeral = numerals[heading->field];
        uint64_t number = 0;
        if (ps_json_as_string(member))
            fields[heading->field] = ps_text_trim(ps_text_of(ps_json_as_string(member)));
        else if (ps_json_as_count(member, &number))
            fields[heading->field] = ps_text_between(numeral, ps_put_address(numeral, number));
        else
            continue;
        best[heading->field] = heading;
    }
    if (!best[PS_FIELD_START])
        return ps_fail(reader->error,
                       "the object has no `address`, `addr` or `start` that is a string or a whole number");
    struct state *state = reader->state;
    state->has_more_than_starts |=
        best[PS_FIELD_NAME] || best[PS_FIELD_SYMBOL] || best[PS_FIELD_SIZE] || best[PS_FIELD_END];
    reader->start_trait = best[PS_FIELD_START]->trait;
    return ps_record_add(reader, fields);
}

static struct ps_list *list_of_module(struct ps_reader *reader, const char *name)
{
    struct state *state = reader->state;
    for (size_t i = state->module_count; i-- > 0;)
        if (ps_text_is_nocase(ps_text_of(name), state->modules[i].name))
            return &state->modules[i].list;
    if (state->module_count == PS_MAX_MODULES) {
        ps_fail(reader->error, "more modules than the limit of %d", PS_MAX_MODULES);
        return NULL;
    }
    state->modules =
        ps_grow(state->modules, &state->module_capacity, state->module_count + 1, sizeof *state->modules);
    state->modules[state->module_count] = (struct module){.name = ps_text_copy(ps_text_of(name))};
    return &state->modules[state->module_count++].list;
}

static bool read_rva(struct ps_reader *reader, const struct ps_json *entry, const char *key, uint64_t *va)
{
    if (!ps_reader_hex(reader, ps_text_of(ps_json_string(entry, key)), key, va))
        return false;
    *va += ps_reader_base(reader);
    return true;
}

static bool read_x64dbg_entry(struct ps_reader *reader, const struct ps_json *entry, const char *module,
                              bool is_label)
{
    // An entry with no module is in memory that belongs to no file.
    if (!*module)
        return true;
    struct ps_list *list = ps_reader_need_base(reader) ? list_of_module(reader, module) : NULL;
    uint64_t start = 0, last = 0, size = 0;
    if (!list)
        return false;
    if (is_label)
        return read_rva(reader, entry, "address", &start) &&
               ps_functions_add(&list->labels, start, 0, ps_text_of(ps_json_string(entry, "text")),
                                reader->error);
    return read_rva(reader, entry, "start", &start) && read_rva(reader, entry, "end", &last) &&
           ps_reader_span(reader, start, last, &size) &&
           ps_functions_add(&list->functions, start, size + 1, (struct ps_text){0}, reader->error);
}

static bool visit(void *context, struct ps_text key, struct ps_text element)
{
    struct ps_reader *reader = context;
    const bool has_labels = ps_text_is(key, "labels") || ps_text_is(key, "autolabels");
    if (key.length > 0 && !has_labels && !ps_text_ends_nocase(key, "functions") &&
        !ps_text_is_nocase(key, "funcs") && !ps_text_is_nocase(key, "symbols"))
        return true;
    struct ps_json *object = ps_json_parse(element, reader->error);
    if (!object)
        return false;
    const char *module =
        key.length > 0 && !ps_json_has(object, "name") ? ps_json_string(object, "module") : NULL;
    const bool ok = module ? read_x64dbg_entry(reader, object, module, has_labels)
                           : has_labels || read_record(reader, object);
    ps_json_destroy(object);
    return ok;
}

static bool read_whole(struct ps_reader *reader, struct ps_input *input)
{
    return ps_json_walk(input, visit, reader, reader->error);
}

// Returns the image's module, else the only one, else the only program if a library is not wanted, else NULL.
static struct module *choose_module(const struct ps_reader *reader)
{
    const struct state *state = reader->state;
    const struct ps_image *image = reader->origin->image;
    struct module *program = NULL;
    size_t programs = 0;
    for (size_t i = 0; i < state->module_count; i++) {
        struct module *module = &state->modules[i];
        if (image && ps_text_is_nocase(ps_text_basename(ps_text_of(image->path)), module->name))
            return module;
        if (ps_text_ends_nocase(ps_text_of(module->name), ".exe")) {
            program = module;
            programs++;
        }
    }
    if (state->module_count == 1)
        return state->modules;
    return programs == 1 && !(image && image->is_library) ? program : NULL;
}

static bool finish(struct ps_reader *reader)
{
    struct state *state = reader->state;
    if (state->module_count == 0 && !state->has_more_than_starts && reader->list->labels.count > 0)
        return ps_fail(reader->error, "no object has a `name`");
    if (state->module_count == 0)
        return ps_records_finish(reader, PS_DOUBT_USUALLY_DECIMAL);
    struct module *chosen = choose_module(reader);
    if (chosen) {
        ps_list_free(reader->list);
        reader->list->functions = chosen->list.functions;
        reader->list->labels = chosen->list.labels;
        chosen->list = (struct ps_list){0};
    } else {
        ps_fail(reader->error,
                "has several modules, such as %s and %s; give --image a file with the name of one",
                state->modules[0].name, state->modules[1].name);
    }
    for (size_t i = 0; i < state->module_count; i++) {
        free(state->modules[i].name);
        ps_list_free(&state->modules[i].list);
    }
    const bool ok = chosen && ps_reader_join_names(reader);
    free(state->modules);
    return ok;
}

const struct ps_list_format ps_json_list = {.name = "JSON array or x64dbg database",
                                            .id = "json",
                                            .state_size = sizeof(struct state),
                                            .claims = claims,
                                            .read_whole = read_whole,
                                            .finish = finish};
