// The modules loaded in a process, by address.
#include "profstream/stream/modules.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/rank.h"

enum { LONGEST_VALUE = 128 }; // of a key of the identity

// Addresses that one module holds. Ranges are sorted and never overlap.
struct range {
    uint64_t start, end;
    const struct ps_module *module;
};

struct ps_modules {
    struct ps_module **list;
    size_t count, capacity;
    struct range *ranges;
    size_t range_count, range_capacity;
    struct ps_buffer build; // the `#build` note that waits for its module
};

struct ps_modules *ps_modules_create(void)
{
    return ps_alloc(1, sizeof(struct ps_modules));
}

void ps_modules_clear(struct ps_modules *modules)
{
    for (size_t i = 0; i < modules->count; i++)
        free(modules->list[i]);
    modules->count = modules->range_count = 0;
}

void ps_modules_destroy(struct ps_modules *modules)
{
    if (!modules)
        return;
    ps_modules_clear(modules);
    free(modules->list);
    free(modules->ranges);
    ps_buffer_free(&modules->build);
    free(modules);
}

static uint64_t end_of(const struct ps_module *module)
{
    return module->base + PS_MIN(module->size, UINT64_MAX - module->base);
}

static bool overlap(const struct ps_module *a, const struct ps_module *b)
{
    return a->base < end_of(b) && b->base < end_of(a);
}

// Returns the addresses from the first that went to the last, which are none if no module went.
static struct range remove_overlapping(struct ps_modules *modules, const struct ps_module *module)
{
    struct range freed = {.start = UINT64_MAX};
    size_t kept = 0;
    for (size_t i = 0; i < modules->range_count; i++) {
        const struct range range = modules->ranges[i];
        if (overlap(range.module, module))
            freed = (struct range){.start = PS_MIN(freed.start, range.start), .end = range.end};
        else
            modules->ranges[kept++] = range;
    }
    modules->range_count = kept;
    kept = 0;
    for (size_t i = 0; i < modules->count; i++) {
        if (overlap(modules->list[i], module))
            free(modules->list[i]);
        else
            modules->list[kept++] = modules->list[i];
    }
    modules->count = kept;
    return freed;
}

// Returns the index of the first range that ends after `address`.
static size_t first_ending_after(const struct ps_modules *modules, uint64_t address)
{
    return PS_RANK(modules->ranges, modules->range_count, end, address);
}

static void insert_range(struct ps_modules *modules, size_t index, struct range range)
{
    modules->ranges =
        ps_grow(modules->ranges, &modules->range_capacity, modules->range_count + 1, sizeof range);
    memmove(modules->ranges + index + 1, modules->ranges + index,
            (modules->range_count++ - index) * sizeof range);
    modules->ranges[index] = range;
}

static void claim_free_addresses(struct ps_modules *modules, const struct ps_module *module)
{
    const uint64_t end = end_of(module);
    uint64_t at = module->base;
    for (size_t i = first_ending_after(modules, at); at < end; i++) {
        const uint64_t next = i < modules->range_count ? PS_MIN(modules->ranges[i].start, end) : end;
        if (at < next)
            insert_range(modules, i, (struct range){at, next, module});
        at = modules->ranges[i].end;
    }
}

// The copy and its strings are one allocation.
static struct ps_module *copy_module(const struct ps_module *module)
{
    struct ps_module fields = *module;
    const char **strings[] = {&fields.name, &fields.path, &fields.identity, &fields.changed_to};
    struct ps_buffer text = {0};
    for (size_t i = 0; i < PS_COUNT(strings); i++)
        ps_buffer_format(&text, "%s%c", *strings[i] ? *strings[i] : "", 0);
    ps_percent_encode(&text, ps_text_of(module->name));

    struct ps_module *copy = ps_alloc(1, sizeof *copy + text.length);
    const char *bytes = memcpy(copy + 1, text.bytes, text.length), *end = bytes + text.length;
    for (size_t i = 0; i < PS_COUNT(strings); i++) {
        if (*strings[i])
            *strings[i] = bytes;
        bytes += strlen(bytes) + 1;
    }
    fields.encoded_name = ps_text_between(bytes, end);
    *copy = fields;
    ps_buffer_free(&text);
    return copy;
}

bool ps_modules_add(struct ps_modules *modules, const struct ps_module *module, bool replace,
                    struct ps_error *error)
{
    // Those that stay take back the addresses that a removed one kept from them.
    const struct range freed = replace ? remove_overlapping(modules, module) : (struct range){0};
    for (size_t i = 0; freed.start < freed.end && i < modules->count; i++)
        if (modules->list[i]->base < freed.end && freed.start < end_of(modules->list[i]))
            claim_free_addresses(modules, modules->list[i]);
    if (modules->count == PS_MAX_MODULES)
        return ps_fail(error, "more modules than the limit of %d", PS_MAX_MODULES);
    if (strlen(module->name) > PS_MAX_NAME_BYTES || ps_text_of(module->path).length > PS_MAX_NAME_BYTES)
        return ps_fail(error, "a module's name or path passes the limit of %d bytes", PS_MAX_NAME_BYTES);
    modules->list =
        ps_grow(modules->list, &modules->capacity, modules->count + 1, sizeof(struct ps_module *));
    modules->list[modules->count] = copy_module(module);
    claim_free_addresses(modules, modules->list[modules->count++]);
    return true;
}

// Returns the note's identity, for the caller to free, or NULL.
static char *read_identity(const struct ps_note *note)
{
    static const char *const keys[] = {"build_id", "timestamp", "checksum", "codeview", "code_hash"};
    struct ps_buffer text = {0};
    for (size_t i = 0; i < PS_COUNT(keys); i++) {
        const struct ps_text value = ps_note_value(note, keys[i]);
        if (value.length > 0)
            ps_buffer_format(&text, "%s%s=%.*s", text.length ? " " : "", keys[i],
                             (int)PS_MIN(value.length, LONGEST_VALUE), value.bytes);
    }
    char *identity = text.length ? ps_text_copy(ps_buffer_text(&text)) : NULL;
    ps_buffer_free(&text);
    return identity;
}

bool ps_modules_add_note(struct ps_modules *modules, const struct ps_note *note, bool replace,
                         struct ps_error *error)
{
    if (note->kind == PS_NOTE_BUILD) {
        modules->build.length = 0;
        ps_buffer_add(&modules->build, note->line);
        return true;
    }
    struct ps_note build = {PS_NOTE_BUILD, ps_buffer_text(&modules->build)};
    if (!build.line.length || !ps_text_equal(ps_note_value(&build, "base"), ps_note_value(note, "base")))
        build.line = ps_text_of("#build");
    modules->build.length = 0;

    char *name = ps_note_string(note, "name"), *path = ps_note_string(note, "path");
    char *identity = read_identity(&build), *changed_to = NULL;
    struct ps_module module = {.name = name, .path = path, .identity = identity};
    if (ps_note_number(&build, "changed_at", &module.changed_at) &&
        ps_note_value(&build, "changed_to").length <= LONGEST_VALUE)
        module.changed_to = changed_to = ps_note_string(&build, "changed_to");
    const bool whole =
        name && ps_note_number(note, "base", &module.base) && ps_note_number(note, "size", &module.size);
    const bool ok = !whole || ps_modules_add(modules, &module, replace || changed_to, error);
    free(name);
    free(path);
    free(identity);
    free(changed_to);
    return ok;
}

const struct ps_module *ps_modules_at(const struct ps_modules *modules, uint64_t address)
{
    const size_t i = first_ending_after(modules, address);
    return i < modules->range_count && modules->ranges[i].start <= address ? modules->ranges[i].module : NULL;
}

const struct ps_module *ps_modules_get(const struct ps_modules *modules, size_t index)
{
    return modules->list[index];
}

size_t ps_modules_count(const struct ps_modules *modules)
{
    return modules->count;
}

void ps_modules_locate(const struct ps_modules *modules, struct ps_sample *sample)
{
    const struct ps_module *module = ps_modules_at(modules, sample->ip);
    sample->module = module ? module->encoded_name : (struct ps_text){0};
    sample->module_offset = module ? sample->ip - module->base : 0;
}

static struct ps_note_draft start_note(enum ps_note_kind kind, const struct ps_module *module)
{
    struct ps_note_draft note = ps_note_start(kind);
    ps_note_add_hex(&note, "base", module->base);
    ps_note_add_hex(&note, "size", module->size);
    return note;
}

static bool send_build(const struct ps_module *module, const struct ps_sink *sink, struct ps_error *error)
{
    struct ps_note_draft note = start_note(PS_NOTE_BUILD, module);
    if (module->identity)
        ps_buffer_format(&note.line, " %s", module->identity);
    if (module->changed_to) {
        ps_note_add_hex(&note, "changed_at", module->changed_at);
        ps_note_add_text(&note, "changed_to", ps_text_of(module->changed_to));
    }
    return ps_sink_send(sink, &note, error);
}

bool ps_module_send(const struct ps_module *module, const struct ps_sink *sink, struct ps_error *error)
{
    if ((module->identity || module->changed_to) && !send_build(module, sink, error))
        return false;
    struct ps_note_draft note = start_note(PS_NOTE_MODULE, module);
    ps_note_add_text(&note, "name", ps_text_of(module->name));
    ps_note_add_text(&note, "path", ps_text_of(module->path));
    return ps_sink_send(sink, &note, error);
}
