// Giving new names to the labels of a resolved stream.
//
// A label holds its function's module and start, so `FUN_00401f90` becomes `Sphere_Hit (0x401f90)` if the
// module's list has that name at 0x401f90.
#include "relabel.h"

#include "new_names.h"
#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

struct renaming {
    bool is_made;
    bool has_start; // a `#function` note gave the start that the label lacks
    uint64_t start;
    char *label;        // or NULL if it stays as it is
    const char *symbol; // borrowed from the list
};

struct ps_relabeller {
    struct ps_address_space *space;
    struct ps_sink next;
    struct ps_buffer stack;
    struct ps_map *images; // a struct ps_new_names for each image of any capture

    // Of the present capture.
    struct ps_map *image_of;  // an id in `images`, by the module that labels start with; empty for the first
    struct ps_map *renamings; // by old label
    size_t label_bytes;
};

struct ps_relabeller *ps_relabeller_create(struct ps_address_space *space, struct ps_sink next)
{
    struct ps_relabeller *relabeller = ps_alloc(1, sizeof *relabeller);
    *relabeller = (struct ps_relabeller){
        .space = space,
        .next = next,
        .images = ps_map_create(sizeof(struct ps_new_names)),
        .image_of = ps_map_create(sizeof(uint32_t)),
        .renamings = ps_map_create(sizeof(struct renaming)),
    };
    return relabeller;
}

static void forget_renamings(struct ps_relabeller *relabeller)
{
    for (uint32_t id = 0; id < ps_map_count(relabeller->renamings); id++)
        free(((struct renaming *)ps_map_value(relabeller->renamings, id))->label);
    ps_map_clear(relabeller->renamings);
    relabeller->label_bytes = 0;
}

void ps_relabeller_destroy(struct ps_relabeller *relabeller)
{
    if (!relabeller)
        return;
    forget_renamings(relabeller);
    for (uint32_t id = 0; id < ps_map_count(relabeller->images); id++)
        ps_new_names_free(ps_map_value(relabeller->images, id));
    ps_map_destroy(relabeller->images);
    ps_map_destroy(relabeller->image_of);
    ps_map_destroy(relabeller->renamings);
    ps_buffer_free(&relabeller->stack);
    free(relabeller);
}

// Learning from the notes

// Makes the image the one for labels that start with `prefix`, and returns it until the next is added.
static struct ps_new_names *add_image(struct ps_relabeller *relabeller, struct ps_text prefix,
                                      struct ps_text module, struct ps_text build)
{
    struct ps_buffer key = {0};
    ps_buffer_format(&key, "%d%zu!", prefix.length == 0, build.length);
    ps_buffer_add(&key, build);
    ps_buffer_add(&key, module);
    bool is_new;
    const uint32_t id = ps_map_add(relabeller->images, ps_buffer_text(&key), &is_new);
    ps_buffer_free(&key);
    struct ps_new_names *names = ps_map_value(relabeller->images, id);
    if (is_new)
        *names = (struct ps_new_names){.module = module.length ? ps_text_copy(module) : NULL,
                                       .is_first = prefix.length == 0,
                                       .ends = ps_map_create(sizeof(uint64_t))};
    // Another build of a library may be loaded in the place of the first.
    const uint32_t *before = ps_map_get(relabeller->image_of, prefix);
    if (before && *before != id)
        forget_renamings(relabeller);
    *(uint32_t *)ps_map_at(relabeller->image_of, prefix) = id;
    return names;
}

static struct ps_new_names *image_of(struct ps_relabeller *relabeller, const struct ps_label *label)
{
    const struct ps_text prefix = label->module.length ? label->module : ps_text_of("");
    const uint32_t *id = ps_map_get(relabeller->image_of, prefix);
    return id ? ps_map_value(relabeller->images, *id)
              : add_image(relabeller, prefix, prefix, ps_text_of(NULL));
}

static void locate_code(const struct ps_address_space *space, struct ps_new_names *names)
{
    const struct ps_module *module = NULL;
    for (size_t i = 0; i < ps_modules_count(space->modules); i++)
        if (strcmp(ps_modules_get(space->modules, i)->name, names->module) == 0)
            module = ps_modules_get(space->modules, i);
    if (!module || !names->has_base)
        return;
    struct ps_address_range hull = {UINT64_MAX, 0};
    for (const struct ps_address_range *code = space->code; code < space->code + space->code_count; code++)
        if (code->start - module->base < module->size)
            hull = (struct ps_address_range){PS_MIN(hull.start, code->start), PS_MAX(hull.end, code->end)};
    names->code_start = hull.end ? hull.start - module->base : 0;
    names->code_end = hull.end ? hull.end - module->base : module->size;
}

static void learn_image(struct ps_relabeller *relabeller, const struct ps_note *note)
{
    char *module = ps_note_string(note, "module"), *hash = ps_note_string(note, "sha256");
    if (module && module[0]) {
        const bool is_first = !ps_map_get(relabeller->image_of, ps_text_of(""));
        struct ps_new_names *names =
            add_image(relabeller, ps_text_of(is_first ? "" : module), ps_text_of(module),
                      ps_note_value(note, hash ? "sha256" : "build_id"));
        ps_sha256_parse(hash, &names->sha256);
        free(names->build_id);
        names->build_id = ps_note_string(note, "build_id");
        free(names->path);
        names->path = ps_note_string(note, "path");
        names->has_base = ps_note_number(note, "base", &names->base);
        locate_code(relabeller->space, names);
    }
    free(hash);
    free(module);
}

static void learn_function(struct ps_relabeller *relabeller, const struct ps_note *note)
{
    const struct ps_text text = ps_note_value(note, "label");
    const struct ps_label label = ps_label_parse(text);
    struct ps_address_range range = {0};
    if (text.length == 0 || label.outside || !ps_note_number(note, "start", &range.start))
        return;
    ps_note_number(note, "end", &range.end);
    // A name that starts with FUN_ stands alone, even if it holds no address, or one at Ghidra's own base.
    const bool lacks_start = !label.has_start || (ps_text_starts(label.name, "FUN_") &&
                                                  (label.start - range.start) % 0x10000 == 0);
    if (lacks_start || label.start == range.start)
        *(uint64_t *)ps_map_at(image_of(relabeller, &label)->ends, PS_KEY(range.start)) = range.end;
    struct renaming *renaming = ps_map_at(relabeller->renamings, text);
    if (lacks_start && !renaming->has_start) {
        renaming->has_start = true;
        renaming->start = range.start;
    }
}

static bool check_limits(const struct ps_relabeller *relabeller, struct ps_error *error)
{
    if (ps_map_count(relabeller->images) > PS_MAX_MODULE_FILES)
        return ps_fail(error, "more different modules than the limit of %d", PS_MAX_MODULE_FILES);
    if (ps_map_bytes(relabeller->renamings) + relabeller->label_bytes > PS_MAX_TABLE_BYTES)
        return ps_fail(error, "the stream's labels take more than the limit of %d MiB",
                       (int)(PS_MAX_TABLE_BYTES >> 20));
    return true;
}

bool ps_relabeller_learn(struct ps_relabeller *relabeller, const struct ps_note *note, struct ps_error *error)
{
    if (note->kind == PS_NOTE_START) {
        forget_renamings(relabeller);
        ps_map_clear(relabeller->image_of);
    } else if (note->kind == PS_NOTE_IMAGE) {
        learn_image(relabeller, note);
    } else if (note->kind == PS_NOTE_FUNCTION) {
        learn_function(relabeller, note);
    }
    return check_limits(relabeller, error);
}

// Rewriting

// Returns what becomes of a label, until the next call; or NULL if its module's list cannot be used.
static const struct renaming *rename_label(struct ps_relabeller *relabeller, struct ps_text text,
                                           struct ps_error *error)
{
    struct renaming *renaming = ps_map_at(relabeller->renamings, text);
    if (renaming->is_made)
        return renaming;
    renaming->is_made = true;
    struct ps_label label = ps_label_parse(text);
    if (renaming->has_start)
        label.start = renaming->start;
    if (!label.outside && (label.has_start || renaming->has_start)) {
        struct ps_new_names *names = image_of(relabeller, &label);
        ps_map_add(names->ends, PS_KEY(label.start), NULL);
        if (!ps_new_names_read(names, &relabeller->space->images, error))
            return NULL;
        const struct ps_function *function = ps_new_names_find(names, label.start);
        if (function) {
            struct ps_buffer new_text = {0};
            label.name = ps_text_of(function->name);
            ps_label_format(&label, &new_text);
            ps_buffer_string(&new_text);
            renaming->label = new_text.bytes;
            renaming->symbol = function->symbol ? function->symbol : function->name;
            relabeller->label_bytes += new_text.capacity;
        }
    }
    return check_limits(relabeller, error) ? renaming : NULL;
}

bool ps_relabel_note(struct ps_relabeller *relabeller, const struct ps_note *note, struct ps_error *error)
{
    const struct ps_text label = ps_note_value(note, "label");
    if (label.length == 0 || (note->kind != PS_NOTE_FUNCTION && note->kind != PS_NOTE_THREAD))
        return ps_sink_note(&relabeller->next, note, error);
    const struct renaming *renaming = rename_label(relabeller, label, error);
    if (!renaming || !renaming->label)
        return renaming && ps_sink_note(&relabeller->next, note, error);

    struct ps_note_draft old = ps_note_start_from(note), draft = {.kind = note->kind};
    struct ps_text rest = ps_buffer_text(&old.line);
    ps_buffer_add(&draft.line, ps_text_word(&rest));
    for (struct ps_text word; (word = ps_text_word(&rest)).length > 0;) {
        // Only a function without a name is described.
        if (ps_text_starts(word, "symbol=") || ps_text_starts(word, "description="))
            continue;
        ps_buffer_add_byte(&draft.line, ' ');
        ps_buffer_add(&draft.line, word);
    }
    ps_buffer_free(&old.line);
    if (note->kind == PS_NOTE_FUNCTION)
        ps_note_add_text(&draft, "symbol", ps_text_of(renaming->symbol));
    ps_note_add_label(&draft, ps_text_of(renaming->label));
    return ps_sink_send(&relabeller->next, &draft, error);
}

bool ps_relabel_sample(struct ps_relabeller *relabeller, const struct ps_sample *sample,
                       struct ps_error *error)
{
    struct ps_buffer *stack = &relabeller->stack;
    stack->length = 0;
    struct ps_text rest = sample->stack;
    for (struct ps_text label; ps_text_split(&rest, ';', &label);) {
        const struct renaming *renaming = rename_label(relabeller, label, error);
        if (!renaming)
            return false;
        ps_buffer_add_printable(stack, renaming->label ? ps_text_of(renaming->label) : label);
        ps_buffer_add_byte(stack, ';');
        if (sample->line.length - sample->stack.length + stack->length >= PS_MAX_LINE_BYTES)
            return ps_fail(error, "the sample's stack would pass the limit of %d MiB a line",
                           PS_MAX_LINE_BYTES >> 20);
    }
    struct ps_sample renamed = *sample;
    ps_sample_set_stack(&renamed, (struct ps_text){stack->bytes, stack->length - 1});
    return ps_sink_sample(&relabeller->next, &renamed, error);
}

static void warn_if_unused(const struct ps_relabeller *relabeller, const char *list,
                           const struct ps_error *error)
{
    for (uint32_t id = 0; id < ps_map_count(relabeller->images); id++) {
        const struct ps_new_names *names = ps_map_value(relabeller->images, id);
        if (names->list_path && strcmp(names->list_path, list) == 0)
            return;
    }
    ps_warn(error,
            "%s: was not used: the stream shows no function of its module; if that is a library, resolve "
            "the raw samples with -a",
            list);
}

void ps_relabeller_finish(const struct ps_relabeller *relabeller, const struct ps_error *error)
{
    const struct ps_resolve_options *options = relabeller->space->images.options;
    ps_module_lists_warn_unused(relabeller->space->images.lists, error);
    for (uint32_t id = 0; id < ps_map_count(relabeller->images); id++)
        ps_new_names_report(ps_map_value(relabeller->images, id), error);
    for (size_t i = 0; i < options->image_count; i++)
        if (options->images[i].functions)
            warn_if_unused(relabeller, options->images[i].functions, error);
}
