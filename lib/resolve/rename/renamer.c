// Giving new names to the labels of a resolved stream.
//
// A label holds its function's module and start, so `FUN_00401f90` becomes `Sphere_Hit (0x401f90)` if the
// module's list has that name at 0x401f90. Notes are held until the next sample and then read twice: once to
// learn of the images and their functions, and once to rewrite them. That is because a `#thread` note has a
// label before any note has said which image it is of.
#include "profstream/resolve/renamer.h"

#include "new_names.h"
#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"
#include "profstream/stream/stream.h"

enum { MOST_HELD_BYTES = 16 << 20, MOST_CODE_RANGES = 4096 };

struct range {
    uint64_t start, end;
};

struct renaming {
    bool is_made;
    bool has_start; // a `#function` note gave the start that the label lacks
    uint64_t start;
    char *label;        // or NULL if it stays as it is
    const char *symbol; // borrowed from the list
};

struct ps_renamer {
    const struct ps_resolve_options *options;
    struct ps_module_lists *lists;
    struct ps_resolver *resolver;
    struct ps_sink raw, next; // the resolver's sink, and that for what was renamed
    enum ps_stage stage;      // PS_STAGE_ANY until the stream shows it
    bool has_image_note;      // only a resolved stream has one
    struct ps_buffer held;    // notes, one a line
    struct ps_buffer stack;
    struct ps_map *images; // a struct ps_new_names for each image of any capture

    // Of the present capture.
    struct ps_map *image_of;  // an id in `images`, by the module that labels start with; empty for the first
    struct ps_map *loaded;    // where each module lay in the process, by name
    struct ps_map *code;      // the set of `#code` ranges
    struct ps_map *renamings; // by old label
    size_t label_bytes;
};

bool ps_has_lists(const struct ps_resolve_options *options)
{
    for (size_t i = 0; i < options->image_count; i++)
        if (options->images[i].functions)
            return true;
    return options->module_list_count > 0;
}

struct ps_renamer *ps_renamer_create(const struct ps_resolve_options *options, struct ps_resolver *resolver,
                                     struct ps_sink next, struct ps_error *error)
{
    struct ps_module_lists *lists =
        ps_module_lists_create(options->module_lists, options->module_list_count, error);
    if (!lists)
        return NULL;
    struct ps_renamer *renamer = ps_alloc(1, sizeof *renamer);
    *renamer = (struct ps_renamer){
        .options = options,
        .lists = lists,
        .resolver = resolver,
        .raw = ps_resolver_sink(resolver),
        .next = next,
        .images = ps_map_create(sizeof(struct ps_new_names)),
        .image_of = ps_map_create(sizeof(uint32_t)),
        .loaded = ps_map_create(sizeof(struct range)),
        .code = ps_map_create(0),
        .renamings = ps_map_create(sizeof(struct renaming)),
    };
    return renamer;
}

static void forget_renamings(struct ps_renamer *renamer)
{
    for (uint32_t id = 0; id < ps_map_count(renamer->renamings); id++)
        free(((struct renaming *)ps_map_value(renamer->renamings, id))->label);
    ps_map_clear(renamer->renamings);
    renamer->label_bytes = 0;
}

void ps_renamer_destroy(struct ps_renamer *renamer)
{
    if (!renamer)
        return;
    forget_renamings(renamer);
    for (uint32_t id = 0; id < ps_map_count(renamer->images); id++)
        ps_new_names_free(ps_map_value(renamer->images, id));
    struct ps_map *maps[] = {renamer->images, renamer->image_of, renamer->loaded, renamer->code,
                             renamer->renamings};
    for (size_t i = 0; i < PS_COUNT(maps); i++)
        ps_map_destroy(maps[i]);
    ps_module_lists_destroy(renamer->lists);
    ps_buffer_free(&renamer->held);
    ps_buffer_free(&renamer->stack);
    free(renamer);
}

// Learning from the notes

// Makes the image the one for labels that start with `prefix`, and returns it until the next is added.
static struct ps_new_names *add_image(struct ps_renamer *renamer, struct ps_text prefix,
                                      struct ps_text module, struct ps_sha256 sha256)
{
    struct ps_buffer key = {0};
    ps_buffer_format(&key, "%d%s!", prefix.length == 0, sha256.hex);
    ps_buffer_add(&key, module);
    bool is_new;
    const uint32_t id = ps_map_add(renamer->images, ps_buffer_text(&key), &is_new);
    ps_buffer_free(&key);
    struct ps_new_names *names = ps_map_value(renamer->images, id);
    if (is_new)
        *names = (struct ps_new_names){.module = module.length ? ps_text_copy(module) : NULL,
                                       .is_first = prefix.length == 0,
                                       .sha256 = sha256,
                                       .ends = ps_map_create(sizeof(uint64_t))};
    // Another build of a library may be loaded in the place of the first.
    const uint32_t *before = ps_map_get(renamer->image_of, prefix);
    if (before && *before != id)
        forget_renamings(renamer);
    *(uint32_t *)ps_map_at(renamer->image_of, prefix) = id;
    return names;
}

static struct ps_new_names *image_of(struct ps_renamer *renamer, const struct ps_label *label)
{
    const struct ps_text prefix = label->module.length ? label->module : ps_text_of("");
    const uint32_t *id = ps_map_get(renamer->image_of, prefix);
    return id ? ps_map_value(renamer->images, *id)
              : add_image(renamer, prefix, prefix, (struct ps_sha256){0});
}

static void locate_code(const struct ps_renamer *renamer, struct ps_new_names *names)
{
    const struct range *module = ps_map_get(renamer->loaded, ps_text_of(names->module));
    if (!module || !names->has_base)
        return;
    struct range hull = {UINT64_MAX, 0};
    for (uint32_t id = 0; id < ps_map_count(renamer->code); id++) {
        const struct range *code = ps_map_key_struct(renamer->code, id);
        if (code->start >= module->start && code->start < module->end)
            hull = (struct range){PS_MIN(hull.start, code->start), PS_MAX(hull.end, code->end)};
    }
    if (hull.end == 0)
        hull = *module;
    names->code_start = hull.start - module->start;
    names->code_end = hull.end - module->start;
}

static void learn_image(struct ps_renamer *renamer, const struct ps_note *note, const char *module)
{
    struct ps_sha256 sha256;
    char *hash = ps_note_string(note, "sha256");
    ps_sha256_parse(hash, &sha256);
    free(hash);
    const bool is_first = !ps_map_get(renamer->image_of, ps_text_of(""));
    struct ps_new_names *names =
        add_image(renamer, ps_text_of(is_first ? "" : module), ps_text_of(module), sha256);
    free(names->path);
    names->path = ps_note_string(note, "path");
    names->has_base = ps_note_number(note, "base", &names->base);
    locate_code(renamer, names);
}

static void learn_function(struct ps_renamer *renamer, const struct ps_note *note)
{
    const struct ps_text text = ps_note_value(note, "label");
    const struct ps_label label = ps_label_parse(text);
    struct range range = {0};
    if (text.length == 0 || label.outside || !ps_note_number(note, "start", &range.start))
        return;
    ps_note_number(note, "end", &range.end);
    // A name that starts with FUN_ stands alone, even if it holds no address, or one at Ghidra's own base.
    const bool lacks_start = !label.has_start || (ps_text_starts(label.name, "FUN_") &&
                                                  (label.start - range.start) % 0x10000 == 0);
    if (lacks_start || label.start == range.start)
        *(uint64_t *)ps_map_at(image_of(renamer, &label)->ends, PS_KEY(range.start)) = range.end;
    struct renaming *renaming = ps_map_at(renamer->renamings, text);
    if (lacks_start && !renaming->has_start) {
        renaming->has_start = true;
        renaming->start = range.start;
    }
}

static void learn(struct ps_renamer *renamer, const struct ps_note *note)
{
    char *module = ps_note_string(note, note->kind == PS_NOTE_MODULE ? "name" : "module");
    struct range range = {0};
    uint64_t size = 0;
    if (note->kind == PS_NOTE_START) {
        forget_renamings(renamer);
        ps_map_clear(renamer->image_of);
        ps_map_clear(renamer->loaded);
        ps_map_clear(renamer->code);
    } else if (note->kind == PS_NOTE_MODULE && module && ps_note_number(note, "base", &range.start) &&
               ps_note_number(note, "size", &size)) {
        range.end = range.start + size;
        *(struct range *)ps_map_at(renamer->loaded, ps_text_of(module)) = range;
    } else if (note->kind == PS_NOTE_CODE && ps_map_count(renamer->code) < MOST_CODE_RANGES &&
               ps_note_number(note, "start", &range.start) && ps_note_number(note, "end", &range.end)) {
        ps_map_add(renamer->code, PS_KEY(range), NULL);
    } else if (note->kind == PS_NOTE_IMAGE && module && module[0]) {
        learn_image(renamer, note, module);
    } else if (note->kind == PS_NOTE_FUNCTION) {
        learn_function(renamer, note);
    }
    free(module);
}

// Rewriting

static bool check_limits(const struct ps_renamer *renamer, struct ps_error *error)
{
    if (ps_map_count(renamer->images) > PS_MAX_MODULE_FILES)
        return ps_fail(error, "more different modules than the limit of %d", PS_MAX_MODULE_FILES);
    if (ps_map_bytes(renamer->renamings) + ps_map_bytes(renamer->loaded) + renamer->label_bytes >
        PS_MAX_TABLE_BYTES)
        return ps_fail(error, "the stream's labels take more than the limit of %d MiB",
                       (int)(PS_MAX_TABLE_BYTES >> 20));
    return true;
}

// Returns what becomes of a label, until the next call; or NULL if its module's list cannot be used.
static const struct renaming *rename_label(struct ps_renamer *renamer, struct ps_text text,
                                           struct ps_error *error)
{
    struct renaming *renaming = ps_map_at(renamer->renamings, text);
    if (renaming->is_made)
        return renaming;
    renaming->is_made = true;
    struct ps_label label = ps_label_parse(text);
    if (renaming->has_start)
        label.start = renaming->start;
    if (!label.outside && (label.has_start || renaming->has_start)) {
        struct ps_new_names *names = image_of(renamer, &label);
        ps_map_add(names->ends, PS_KEY(label.start), NULL);
        if (!ps_new_names_read(names, renamer->options, renamer->lists, error))
            return NULL;
        const struct ps_function *function = ps_new_names_find(names, label.start);
        if (function) {
            struct ps_buffer new_text = {0};
            label.name = ps_text_of(function->name);
            ps_label_format(&label, &new_text);
            ps_buffer_string(&new_text);
            renaming->label = new_text.bytes;
            renaming->symbol = function->symbol ? function->symbol : function->name;
            renamer->label_bytes += new_text.capacity;
        }
    }
    return check_limits(renamer, error) ? renaming : NULL;
}

static bool rewrite_note(struct ps_renamer *renamer, const struct ps_note *note, struct ps_error *error)
{
    const struct ps_text label = ps_note_value(note, "label");
    if (label.length == 0 || (note->kind != PS_NOTE_FUNCTION && note->kind != PS_NOTE_THREAD))
        return ps_sink_note(&renamer->next, note, error);
    const struct renaming *renaming = rename_label(renamer, label, error);
    if (!renaming || !renaming->label)
        return renaming && ps_sink_note(&renamer->next, note, error);

    struct ps_note_draft old = ps_note_start_from(note), draft = {.kind = note->kind};
    struct ps_text rest = ps_buffer_text(&old.line);
    ps_buffer_add(&draft.line, ps_text_word(&rest));
    for (struct ps_text word; (word = ps_text_word(&rest)).length > 0;) {
        if (ps_text_starts(word, "symbol="))
            continue;
        ps_buffer_add_byte(&draft.line, ' ');
        ps_buffer_add(&draft.line, word);
    }
    ps_buffer_free(&old.line);
    if (note->kind == PS_NOTE_FUNCTION)
        ps_note_add_text(&draft, "symbol", ps_text_of(renaming->symbol));
    ps_note_add_label(&draft, ps_text_of(renaming->label));
    return ps_sink_send(&renamer->next, &draft, error);
}

static bool rewrite_sample(struct ps_renamer *renamer, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_buffer *stack = &renamer->stack;
    stack->length = 0;
    struct ps_text rest = sample->stack;
    for (struct ps_text label; ps_text_split(&rest, ';', &label);) {
        const struct renaming *renaming = rename_label(renamer, label, error);
        if (!renaming)
            return false;
        ps_buffer_add(stack, renaming->label ? ps_text_of(renaming->label) : label);
        ps_buffer_add_byte(stack, ';');
        if (sample->line.length - sample->stack.length + stack->length >= PS_MAX_LINE_BYTES)
            return ps_fail(error, "the sample's stack would pass the limit of %d MiB a line",
                           PS_MAX_LINE_BYTES >> 20);
    }
    struct ps_sample renamed = *sample;
    ps_sample_set_stack(&renamed, (struct ps_text){stack->bytes, stack->length - 1});
    return ps_sink_sample(&renamer->next, &renamed, error);
}

// The sink

static bool next_held(struct ps_text *rest, struct ps_note *note)
{
    struct ps_text line;
    return ps_text_split(rest, '\n', &line) && line.length > 0 &&
           ps_note_parse(line, note, &(struct ps_error){0});
}

static bool release_notes(struct ps_renamer *renamer, struct ps_error *error)
{
    if (renamer->stage == PS_STAGE_ANY)
        renamer->stage = renamer->has_image_note ? PS_STAGE_RESOLVED : PS_STAGE_RAW;
    const bool is_raw = renamer->stage == PS_STAGE_RAW;
    struct ps_note note;
    for (struct ps_text rest = ps_buffer_text(&renamer->held); !is_raw && next_held(&rest, &note);)
        learn(renamer, &note);
    bool ok = check_limits(renamer, error);
    for (struct ps_text rest = ps_buffer_text(&renamer->held); ok && next_held(&rest, &note);)
        ok = is_raw ? ps_sink_note(&renamer->raw, &note, error) : rewrite_note(renamer, &note, error);
    renamer->held.length = 0;
    return ok;
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_renamer *renamer = context;
    const bool ends_capture = note->kind == PS_NOTE_START && renamer->has_image_note;
    if ((ends_capture || renamer->held.length > MOST_HELD_BYTES) && !release_notes(renamer, error))
        return false;
    if (renamer->stage == PS_STAGE_RAW)
        return ps_sink_note(&renamer->raw, note, error);
    renamer->has_image_note |= note->kind == PS_NOTE_IMAGE;
    ps_buffer_add(&renamer->held, note->line);
    ps_buffer_add_byte(&renamer->held, '\n');
    return true;
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_renamer *renamer = context;
    const bool is_raw = sample->stack.length == 0;
    const enum ps_stage stage = is_raw ? PS_STAGE_RAW : PS_STAGE_RESOLVED;
    if (renamer->stage == PS_STAGE_ANY)
        renamer->stage = stage;
    if (stage != renamer->stage)
        return ps_fail(error,
                       "this line is %s, and those before it are not; give the two kinds to ps-resolve "
                       "separately",
                       is_raw ? "raw" : "resolved already");
    if (renamer->held.length > 0 && !release_notes(renamer, error))
        return false;
    return is_raw ? ps_sink_sample(&renamer->raw, sample, error) : rewrite_sample(renamer, sample, error);
}

static bool flush(void *context, struct ps_error *error)
{
    const struct ps_renamer *renamer = context;
    return ps_sink_flush(renamer->stage == PS_STAGE_RAW ? &renamer->raw : &renamer->next, error);
}

struct ps_sink ps_renamer_sink(struct ps_renamer *renamer)
{
    return (struct ps_sink){renamer, take_note, take_sample, .ignores_words = renamer->raw.ignores_words,
                            .flush = flush};
}

static void warn_if_unused(const struct ps_renamer *renamer, const char *list, const struct ps_error *error)
{
    for (uint32_t id = 0; id < ps_map_count(renamer->images); id++) {
        const struct ps_new_names *names = ps_map_value(renamer->images, id);
        if (names->list_path && strcmp(names->list_path, list) == 0)
            return;
    }
    ps_warn(error,
            "%s: was not used: the stream shows no function of its module; if that is a library, resolve "
            "the raw samples with -a",
            list);
}

bool ps_renamer_finish(struct ps_renamer *renamer, struct ps_error *error)
{
    if (!release_notes(renamer, error))
        return false;
    if (renamer->stage == PS_STAGE_RAW)
        return ps_resolver_finish(renamer->resolver, error);
    ps_module_lists_warn_unused(renamer->lists, error);
    for (uint32_t id = 0; id < ps_map_count(renamer->images); id++)
        ps_new_names_report(ps_map_value(renamer->images, id), error);
    for (size_t i = 0; i < renamer->options->image_count; i++)
        if (renamer->options->images[i].functions)
            warn_if_unused(renamer, renamer->options->images[i].functions, error);
    return true;
}
