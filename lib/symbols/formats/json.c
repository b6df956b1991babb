// Lists in JSON: an array of objects whose keys are like a table's headings, x64dbg's databases, and
// Il2CppDumper's script.json.
//
// x64dbg keeps ranges under "functions" and names under "labels". Each entry names its module, and has RVAs:
//
//     {"module": "game.exe", "start": "0x1000", "end": "0x10df"}
//     {"module": "game.exe", "address": "0x1000", "text": "f"}
//
// Il2CppDumper has RVAs too. "ScriptMethod" has records, and "Addresses" all the starts, with or without one.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"
#include "profstream/base/digits.h"
#include "profstream/base/json_walk.h"
#include "profstream/base/lz4.h"

struct module {
    char *name;
    struct ps_list list;
};

struct state {
    struct module *modules; // of an x64dbg database
    size_t module_count, module_capacity;
    bool has_records, has_more_than_starts, has_sorted;
    struct ps_functions starts; // of the functions that Il2CppDumper does not name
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

// Returns NULL if the element has no such member.
static const char *find_member(struct ps_text element, const char *key)
{
    for (struct ps_json_member member; ps_json_take_member(&element, &member);)
        if (ps_text_is(member.key, key))
            return member.value.bytes;
    return NULL;
}

// Some writers give a whole number as 16.0.
static bool parse_count(struct ps_text number, uint64_t *count)
{
    if (ps_text_decimal(number, count))
        return true;
    const double real = strtod(number.bytes, NULL);
    *count = real >= 0 && real <= 0x1p53 ? (uint64_t)real : 0;
    return (double)*count == real;
}

static bool read_record(struct ps_reader *reader, struct ps_text element)
{
    struct ps_heading best[PS_FIELDS] = {0};
    struct ps_text fields[PS_FIELDS] = {0};
    char numerals[PS_FIELDS][PS_DIGITS_ROOM];
    for (struct ps_json_member member; ps_json_take_member(&element, &member);) {
        const struct ps_heading heading = ps_heading_find(member.key);
        uint64_t number = 0;
        if (heading.merit <= best[heading.field].merit ||
            (member.is_number && !parse_count(member.value, &number)))
            continue;
        char *numeral = numerals[heading.field];
        fields[heading.field] = member.is_number ? ps_text_between(numeral, ps_put_address(numeral, number))
                                                 : ps_text_trim(member.value);
        best[heading.field] = heading;
    }
    if (!best[PS_FIELD_START].merit)
        return ps_fail(reader->error,
                       "the object has no `address`, `addr` or `start` that is a string or a whole number");
    struct state *state = reader->state;
    state->has_records = true;
    state->has_more_than_starts |= best[PS_FIELD_NAME].merit || best[PS_FIELD_SYMBOL].merit ||
                                   best[PS_FIELD_SIZE].merit || best[PS_FIELD_END].merit;
    reader->dialect = best[PS_FIELD_START].dialect;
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

static bool read_rva(struct ps_reader *reader, struct ps_text entry, const char *key, uint64_t *va)
{
    if (!ps_reader_hex(reader, ps_text_of(find_member(entry, key)), key, va))
        return false;
    *va += ps_reader_base(reader);
    return true;
}

static bool read_x64dbg_entry(struct ps_reader *reader, struct ps_text entry, const char *module,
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
               ps_functions_add(&list->labels, start, 0, ps_text_of(find_member(entry, "text")),
                                reader->error);
    return read_rva(reader, entry, "start", &start) && read_rva(reader, entry, "end", &last) &&
           ps_reader_span(reader, start, last, &size) &&
           ps_functions_add(&list->functions, start, size + 1, (struct ps_text){0}, reader->error);
}

static bool read_il2cpp_start(struct ps_reader *reader, struct ps_text number, uint64_t *va)
{
    if (!ps_reader_need_base(reader))
        return false;
    if (!ps_text_address(number, va) && !ps_text_decimal(number, va))
        return ps_fail(reader->error, "the entry has no `Address` that is a whole number");
    *va += ps_reader_base(reader);
    return true;
}

static bool read_il2cpp_method(struct ps_reader *reader, struct ps_text entry)
{
    uint64_t start = 0;
    const char *name = find_member(entry, "Name");
    return read_il2cpp_start(reader, ps_text_of(find_member(entry, "Address")), &start) &&
           (name ? ps_reader_add(reader, false, start, 0, ps_text_of(name)) != NULL
                 : ps_fail(reader->error, "the method has no `Name`"));
}

// Most starts are a method's too, and must not count twice against the limit on functions.
static bool read_il2cpp_address(struct ps_reader *reader, struct ps_text entry)
{
    struct state *state = reader->state;
    uint64_t start = 0;
    if (!state->has_sorted)
        ps_functions_sort(&reader->list->functions);
    state->has_sorted = true;
    return read_il2cpp_start(reader, ps_text_of(find_member(entry, "")), &start) &&
           (ps_functions_starting(&reader->list->functions, start) ||
            ps_functions_add(&state->starts, start, 0, (struct ps_text){0}, reader->error));
}

static bool visit(void *context, struct ps_text key, struct ps_text element)
{
    struct ps_reader *reader = context;
    if (ps_text_is_nocase(key, "ScriptMethod"))
        return read_il2cpp_method(reader, element);
    if (ps_text_is(key, "Addresses"))
        return read_il2cpp_address(reader, element);
    const bool has_labels = ps_text_is(key, "labels") || ps_text_is(key, "autolabels");
    if (key.length > 0 && !has_labels && !ps_text_ends_nocase(key, "functions") &&
        !ps_text_is_nocase(key, "funcs") && !ps_text_is_nocase(key, "symbols"))
        return true;
    const char *module =
        key.length > 0 && !find_member(element, "name") ? find_member(element, "module") : NULL;
    return module ? read_x64dbg_entry(reader, element, module, has_labels)
                  : has_labels || read_record(reader, element);
}

static bool read_whole(struct ps_reader *reader, struct ps_input *input)
{
    struct state *state = reader->state;
    const bool ok = ps_json_walk(input, visit, reader, reader->error);
    return (state->starts.count == 0 ||
            ps_functions_absorb(&reader->list->functions, &state->starts, reader->error)) &&
           ok;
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
        return !state->has_records || ps_records_finish(reader, PS_DOUBT_USUALLY_DECIMAL);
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

const struct ps_list_format ps_json_list = {.name = "JSON array, x64dbg database or script.json",
                                            .id = "json",
                                            .state_size = sizeof(struct state),
                                            .claims = claims,
                                            .read_whole = read_whole,
                                            .finish = finish};
