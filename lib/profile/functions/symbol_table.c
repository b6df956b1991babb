// Building the symbol table from a stream's notes.
#include "profstream/profile/functions/symbol_table.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

struct ps_symbol_table *ps_symbol_table_create(void)
{
    struct ps_symbol_table *table = ps_alloc(1, sizeof *table);
    *table = (struct ps_symbol_table){
        .labels = ps_label_table_create(),
        .modules = ps_map_create(sizeof(struct ps_stream_module)),
        .images = ps_map_create(sizeof(struct ps_stream_image)),
        .symbols = ps_map_create(sizeof(struct ps_stream_symbol)),
        .program = PS_NO_ID,
        .pieces = ps_map_create(0),
        .image_of = ps_map_create(sizeof(uint32_t)),
        .symbol_of = ps_map_create(sizeof(uint32_t)),
    };
    return table;
}

void ps_symbol_table_destroy(struct ps_symbol_table *table)
{
    if (!table)
        return;
    for (uint32_t id = 0; id < ps_map_count(table->modules); id++) {
        free(ps_module_of(table, id)->name);
        free(ps_module_of(table, id)->path);
        free(ps_module_of(table, id)->id);
    }
    for (uint32_t id = 0; id < ps_map_count(table->images); id++) {
        free(ps_image_of(table, id)->module);
        free(ps_image_of(table, id)->path);
        free(ps_image_of(table, id)->export_id);
        free(ps_image_of(table, id)->build_id);
    }
    for (uint32_t id = 0; id < ps_map_count(table->symbols); id++) {
        free(ps_symbol_of(table, id)->label);
        free(ps_symbol_of(table, id)->linker_name);
        free(ps_symbol_of(table, id)->pieces);
    }
    struct ps_map *maps[] = {table->modules, table->images,   table->symbols,
                             table->pieces,  table->image_of, table->symbol_of};
    for (size_t i = 0; i < PS_COUNT(maps); i++)
        ps_map_destroy(maps[i]);
    ps_label_table_destroy(table->labels);
    free(table);
}

uint32_t ps_symbol_table_add_module(struct ps_symbol_table *table, struct ps_text name)
{
    struct ps_buffer key = {0};
    ps_buffer_add_lower(&key, name);
    bool is_new;
    const uint32_t id = ps_map_add(table->modules, ps_text_of(ps_buffer_string(&key)), &is_new);
    if (is_new && name.length > 0)
        ps_module_of(table, id)->name = ps_text_copy(name);
    ps_buffer_free(&key);
    return id;
}

// An image whose hash is unknown goes by the name of its module, and its build id.
static uint32_t add_image(struct ps_symbol_table *table, struct ps_text module, struct ps_sha256 sha256,
                          struct ps_text build_id, bool *is_new)
{
    struct ps_buffer key = {0};
    ps_buffer_format(&key, "%s!", sha256.hex);
    if (!sha256.hex[0]) {
        ps_buffer_add(&key, build_id);
        ps_buffer_add_byte(&key, '!');
        ps_buffer_add(&key, module);
    }
    const uint32_t id = ps_map_add(table->images, ps_buffer_text(&key), is_new);
    if (*is_new)
        *ps_image_of(table, id) =
            (struct ps_stream_image){.module = module.length ? ps_text_copy(module) : NULL, .sha256 = sha256};
    ps_buffer_free(&key);
    return id;
}

// Returns the image of a function. `module` is the name that its note gave, or NULL.
static uint32_t find_image(struct ps_symbol_table *table, struct ps_text label, const char *module)
{
    const struct ps_text prefix = ps_label_parse(label).module;
    const uint32_t *known = ps_map_get(table->image_of, module ? ps_text_of(module) : prefix);
    bool is_new;
    return known ? *known : add_image(table, prefix, (struct ps_sha256){0}, (struct ps_text){0}, &is_new);
}

static uint32_t add_symbol(struct ps_symbol_table *table, uint32_t label, struct ps_text text,
                           bool is_outside, const char *module)
{
    const uint32_t *known = ps_map_get(table->symbol_of, PS_KEY(label));
    if (known)
        return *known;
    // A caller whose function is unknown is in brackets, as an outside leaf is.
    const uint32_t image =
        is_outside || ps_label_parse(text).outside ? PS_NO_ID : find_image(table, text, module);
    const uint32_t key[] = {image, label};
    bool is_new;
    const uint32_t id = ps_map_add(table->symbols, PS_KEY(key), &is_new);
    if (is_new)
        *ps_symbol_of(table, id) = (struct ps_stream_symbol){.label = ps_text_copy(text), .image = image};
    *(uint32_t *)ps_map_at(table->symbol_of, PS_KEY(label)) = id;
    return id;
}

uint32_t ps_symbol_table_add_symbol(struct ps_symbol_table *table, uint32_t label, bool is_outside)
{
    return add_symbol(table, label, ps_label_table_text(table->labels, label), is_outside, NULL);
}

// Takes a `#module` or an `#image` note.
static void note_module(struct ps_symbol_table *table, const struct ps_note *note, const char *name)
{
    const bool is_image = note->kind == PS_NOTE_IMAGE;
    const uint32_t id = ps_symbol_table_add_module(table, ps_text_of(name));
    struct ps_stream_module *module = ps_module_of(table, id);
    // An image's path is where the file was really found.
    if (!module->path || (is_image && !module->id)) {
        free(module->path);
        module->path = ps_note_string(note, "path");
    }
    ps_note_number(note, "size", &module->size);
    if (!is_image)
        return;
    if (!module->id)
        module->id = ps_note_string(note, ps_note_value(note, "sha256").length ? "sha256" : "build_id");
    if (!module->has_base)
        module->has_base = ps_note_number(note, "base", &module->base);
    if (table->program == PS_NO_ID)
        table->program = id;
}

static void note_image(struct ps_symbol_table *table, const struct ps_note *note, const char *module)
{
    struct ps_sha256 sha256;
    char *hash = ps_note_string(note, "sha256");
    ps_sha256_parse(hash, &sha256);
    free(hash);
    bool is_new;
    const uint32_t id =
        add_image(table, ps_text_of(module), sha256, ps_note_value(note, "build_id"), &is_new);
    if (is_new) {
        struct ps_stream_image *image = ps_image_of(table, id);
        uint64_t base = 0;
        image->path = ps_note_string(note, "path");
        image->build_id = ps_note_string(note, "build_id");
        image->export_id = ps_note_string(note, "id");
        image->is_at_zero = ps_note_number(note, "base", &base) && base == 0;
    }
    // The labels of a capture's first image have no module, so the empty name stands for it too.
    if (ps_map_count(table->image_of) == 0)
        *(uint32_t *)ps_map_at(table->image_of, ps_text_of("")) = id;
    *(uint32_t *)ps_map_at(table->image_of, ps_text_of(module)) = id;
}

static void note_function(struct ps_symbol_table *table, const struct ps_note *note, const char *module)
{
    const struct ps_text label = ps_note_value(note, "label");
    if (module && ps_label_parse(label).module.length == 0)
        table->program = ps_symbol_table_add_module(table, ps_text_of(module));
    if (label.length == 0)
        return;
    struct ps_declaration *latest = &table->latest;
    latest->symbol = add_symbol(table, ps_label_table_add(table->labels, label), label, false, module);
    latest->has_start = ps_note_number(note, "start", &latest->range.start);
    ps_note_number(note, "end", &latest->range.end);

    struct ps_stream_symbol *symbol = ps_symbol_of(table, latest->symbol);
    char *linker_name = ps_note_string(note, "symbol");
    if (linker_name) {
        free(symbol->linker_name);
        symbol->linker_name = linker_name;
    }
    const uint64_t piece[] = {latest->symbol, latest->range.start, latest->range.end};
    bool is_new = false;
    if (latest->has_start && latest->range.start < latest->range.end)
        ps_map_add(table->pieces, PS_KEY(piece), &is_new);
    if (is_new) {
        symbol->pieces =
            ps_grow(symbol->pieces, &symbol->piece_capacity, symbol->piece_count + 1, sizeof *symbol->pieces);
        symbol->pieces[symbol->piece_count++] = latest->range;
    }
}

void ps_symbol_table_note(struct ps_symbol_table *table, const struct ps_note *note)
{
    char *module = ps_note_string(note, note->kind == PS_NOTE_MODULE ? "name" : "module");
    table->latest = (struct ps_declaration){.symbol = PS_NO_ID};
    if (note->kind == PS_NOTE_START) {
        table->program = PS_NO_ID;
        ps_map_clear(table->image_of);
        ps_map_clear(table->symbol_of);
    } else if (note->kind == PS_NOTE_MODULE) {
        note_module(table, note, module);
    } else if (note->kind == PS_NOTE_IMAGE) {
        ps_map_clear(table->symbol_of);
        note_module(table, note, module);
        note_image(table, note, module);
    } else if (note->kind == PS_NOTE_FUNCTION) {
        note_function(table, note, module);
    }
    free(module);
}

bool ps_symbol_table_check(const struct ps_symbol_table *table, struct ps_error *error)
{
    const size_t bytes = ps_map_bytes(table->modules) + ps_map_bytes(table->images) +
                         ps_map_bytes(table->symbols) + ps_map_bytes(table->pieces);
    return ps_label_table_check(table->labels, bytes, error);
}
