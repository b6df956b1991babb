// Placing modules' files in the captured process.
#include "address_space.h"

#include "code_check.h"
#include "exe_choice.h"
#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"
#include "profstream/image/match.h"

#include <inttypes.h>

static const struct ps_address_range everything = {0, UINT64_MAX};

bool ps_address_space_open(struct ps_address_space *space, const struct ps_resolve_options *options,
                           struct ps_sink next, struct ps_error *error)
{
    space->next = next;
    space->modules = ps_modules_create();
    return ps_image_set_open(&space->images, options, error);
}

void ps_address_space_close(struct ps_address_space *space)
{
    free(space->placements);
    ps_jit_free(&space->jit);
    ps_modules_destroy(space->modules);
    ps_image_set_close(&space->images);
}

static const struct ps_module *module_of(const struct ps_address_space *space,
                                         const struct ps_module_file *file)
{
    for (size_t i = ps_modules_count(space->modules); i-- > 0;)
        if (ps_module_file_is_named(file, ps_text_of(ps_modules_get(space->modules, i)->name)))
            return ps_modules_get(space->modules, i);
    return NULL;
}

bool ps_send_image_note(const struct ps_sink *sink, const struct ps_module_file *file,
                        const struct ps_dump *dump, struct ps_error *error)
{
    struct ps_note_draft note = ps_note_start(PS_NOTE_IMAGE);
    ps_note_add_text(&note, "module", ps_text_of(file->module));
    ps_note_add_text(&note, "sha256", ps_text_of(file->sha256.hex));
    ps_note_add_text(&note, "build_id", ps_text_of(file->sha256.hex[0] ? NULL : file->build_id));
    ps_note_add_hex(&note, "base", file->image->base);
    ps_note_add_text(&note, "id", ps_text_of(file->export_id));
    ps_note_add_text(&note, "build", ps_text_of(dump->build));
    ps_note_add_text(&note, "version", ps_text_of(dump->code_version));
    ps_note_add_text(&note, "layout", ps_text_of(dump->layout));
    ps_note_add_text(&note, "path", ps_text_of(file->real_path));
    return ps_sink_send(sink, &note, error);
}

static void remove_placement(struct ps_address_space *space, size_t index)
{
    space->placement_count--;
    memmove(space->placements + index, space->placements + index + 1,
            (space->placement_count - index) * sizeof *space->placements);
    space->changed = everything;
}

// A call from one chosen file is followed into another, so a new placement changes what every address means.
static void add_placement(struct ps_address_space *space, struct ps_placed_file placement)
{
    for (size_t i = space->placement_count; i-- > 0;)
        if (space->placements[i].file == placement.file)
            remove_placement(space, i);
    space->placements =
        ps_grow(space->placements, &space->placement_capacity, space->placement_count + 1, sizeof placement);
    // Of two at one base, the first to be placed comes last, and so is found.
    const size_t index =
        placement.base ? PS_RANK(space->placements, space->placement_count, base, placement.base - 1) : 0;
    memmove(space->placements + index + 1, space->placements + index,
            (space->placement_count++ - index) * sizeof placement);
    space->placements[index] = placement;
    space->changed = everything;
}

// Places the file at `module`, or without one where the stream, the user or the image says.
static bool load(struct ps_address_space *space, struct ps_module_file *file, const struct ps_module *module,
                 const struct ps_dump *dump, struct ps_error *error)
{
    const bool is_exe = file == space->exe, is_dump = ps_sha256_equal(&file->sha256, &dump->sha256);
    free(file->module);
    file->module =
        ps_text_copy(module ? ps_text_of(module->name) : ps_text_basename(ps_text_of(file->image->path)));
    if (!ps_image_set_find_list(&space->images, file, error) ||
        !ps_module_file_analyse(file, space->images.options, space->images.has_offsets, is_exe,
                                is_dump ? dump->image_id : NULL, error))
        return false;
    struct ps_placed_file placement = {file->choice->has_base ? file->choice->base : file->image->base, file,
                                       true};
    if (is_exe && space->has_base)
        placement = (struct ps_placed_file){space->base, file, false};
    else if (module)
        placement = (struct ps_placed_file){module->base, file, false};
    if (file->choice->has_base && file->choice->base != placement.base)
        ps_warn(error, "%s: --base is not used: the stream says that it was loaded at 0x%" PRIx64,
                file->image->path, placement.base);
    file->load_count++;
    add_placement(space, placement);
    return ps_send_image_note(&space->next, file, dump, error);
}

static bool load_library(struct ps_address_space *space, struct ps_module_file *file,
                         const struct ps_module *module, struct ps_error *error)
{
    if (!ps_image_set_prefer_dump(&space->images, file, module, &(struct ps_sha256){0}, error))
        return false;
    if (module && !ps_check_build(&space->images, file->image, module, error)) {
        file->is_known_rebuilt = true;
        return true;
    }
    if (module && !module->identity && !ps_image_has_size(file->image, module->size))
        ps_warn(error,
                "%s: takes 0x%" PRIx64 " bytes when loaded, and the captured %s took 0x%" PRIx64
                "; if it is another build, its stacks are wrong",
                file->image->path, file->image->size, module->name, module->size);
    return load(space, file, module, &(struct ps_dump){0}, error);
}

static bool load_exe(struct ps_address_space *space, struct ps_error *error)
{
    const struct ps_exe exe = {space->sha256,
                               space->has_base ? ps_modules_at(space->modules, space->base) : NULL,
                               .is_optional = space->is_live && space->images.shows_all_modules};
    struct ps_module_file *file = NULL;
    struct ps_dump dump;
    if (!ps_choose_exe(&space->images, &exe, &file, &dump, error))
        return false;
    if (file && !dump.image_id &&
        !ps_image_set_prefer_dump(&space->images, file, exe.module, &exe.sha256, error))
        return false;
    space->exe = file;
    if (file)
        space->bits = file->image->bits;
    return !file || load(space, file, space->has_base ? exe.module : module_of(space, file), &dump, error);
}

// A bare name that no module has yet is a mistake, unless it is a library's, which may be loaded later.
static bool open_waiting_files(struct ps_address_space *space, struct ps_error *error)
{
    for (size_t i = 0; i < space->images.chosen.count; i++) {
        struct ps_module_file *file = space->images.chosen.items[i];
        if (file->image)
            continue;
        const struct ps_module *module = module_of(space, file);
        const char *name = file->choice->path;
        if (module && !ps_image_set_open_waiting(&space->images, file, module, error))
            return false;
        if (!module &&
            (!space->has_capture || !strchr(name, '.') || ps_text_ends_nocase(ps_text_of(name), ".exe")))
            return ps_image_set_fail_waiting(file, error);
    }
    return true;
}

static bool check_changed_code(struct ps_address_space *space, const struct ps_module *module,
                               struct ps_error *error)
{
    struct ps_file_address location = {0};
    if (module->changed_to &&
        !ps_address_space_locate(space, module->base + module->changed_at, &location, error))
        return false;
    if (location.file && location.file->image)
        ps_check_changed_code(location.file, location.va, module->changed_to, error);
    return true;
}

bool ps_address_space_settle(struct ps_address_space *space, struct ps_error *error)
{
    const struct ps_resolve_options *options = space->images.options;
    space->images.shows_all_modules =
        options->shows_all_modules ||
        (space->is_live && !options->images[0].path && options->method == PS_METHOD_CHAIN);
    if (!open_waiting_files(space, error) || !load_exe(space, error) ||
        !ps_jit_start(&space->jit, space->images.lists, error))
        return false;
    for (size_t i = 0; i < ps_modules_count(space->modules); i++) {
        const struct ps_module *module = ps_modules_get(space->modules, i);
        const bool is_exe = space->has_base && module->base == space->base;
        if (!is_exe && !ps_image_set_choose_listed(&space->images, module, error))
            return false;
    }
    for (size_t i = 0; i < space->images.chosen.count; i++) {
        struct ps_module_file *file = space->images.chosen.items[i];
        if (!ps_is_named_library(space, file))
            continue;
        // In a whole stream, a library without its note is one that loads later.
        const struct ps_module *module = module_of(space, file);
        if ((module || !space->has_capture || file->choice->has_base) &&
            !load_library(space, file, module, error))
            return false;
    }
    for (size_t i = 0; i < ps_modules_count(space->modules); i++)
        if (!check_changed_code(space, ps_modules_get(space->modules, i), error))
            return false;
    space->is_settled = space->has_ever_settled = true;
    space->changed = everything;
    return true;
}

// Removes the placements that the module overlaps. Returns the file, if the note only repeats its placement.
static const struct ps_module_file *make_room(struct ps_address_space *space, const struct ps_module *module)
{
    const struct ps_module_file *repeated = NULL;
    for (size_t i = space->placement_count; i-- > 0;) {
        const struct ps_module_file *file = space->placements[i].file;
        const uint64_t base = space->placements[i].base;
        // A dump has another name than its exe.
        const bool is_same = ps_text_is_nocase(ps_text_of(file->module), module->name) ||
                             (file == space->exe && ps_image_has_size(file->image, module->size));
        if (base == module->base && is_same &&
            (file == space->exe ||
             ps_image_is_build(file->image, module->identity, module->size, &(struct ps_error){0})))
            repeated = file;
        else if (module->base - base < file->image->size || base - module->base < module->size)
            remove_placement(space, i);
    }
    return repeated;
}

static bool follow_new_module(struct ps_address_space *space, const struct ps_module *module,
                              struct ps_error *error)
{
    const struct ps_module_file *repeated = make_room(space, module);
    if (!ps_image_set_choose_listed(&space->images, module, error))
        return false;
    for (size_t i = 0; i < space->images.chosen.count; i++) {
        struct ps_module_file *file = space->images.chosen.items[i];
        if (file == repeated || !ps_module_file_is_named(file, ps_text_of(module->name)))
            continue;
        if (!file->image && !ps_image_set_open_waiting(&space->images, file, module, error))
            return false;
        if (ps_is_named_library(space, file) && !load_library(space, file, module, error))
            return false;
    }
    return true;
}

static void mark_changed(struct ps_address_space *space, uint64_t start, uint64_t size)
{
    const struct ps_address_range range = {start, start + PS_MIN(size, UINT64_MAX - start)};
    if (space->changed.start == space->changed.end)
        space->changed = range;
    space->changed.start = PS_MIN(space->changed.start, range.start);
    space->changed.end = PS_MAX(space->changed.end, range.end);
}

static bool note_module(struct ps_address_space *space, const struct ps_note *note, struct ps_error *error)
{
    uint64_t base = 0, size = 0;
    if (!space->is_settled || !ps_note_number(note, "base", &base) || !ps_note_number(note, "size", &size))
        return ps_modules_add_note(space->modules, note, space->is_settled, error);
    // A module that the new one overlaps goes whole, and may reach past either end.
    const uint64_t ends[] = {base, base + size - 1};
    for (size_t i = 0; i < PS_COUNT(ends); i++) {
        const struct ps_module *old = ps_modules_at(space->modules, ends[i]);
        if (old)
            mark_changed(space, old->base, old->size);
    }
    mark_changed(space, base, size);
    if (!ps_modules_add_note(space->modules, note, true, error))
        return false;
    const struct ps_module *module = ps_modules_at(space->modules, base);
    return !module || (follow_new_module(space, module, error) && check_changed_code(space, module, error));
}

static bool note_capture(struct ps_address_space *space, const struct ps_note *note, struct ps_error *error)
{
    char *sha256 = ps_note_string(note, "sha256");
    const bool ok = ps_sha256_parse(sha256, &space->sha256) || !sha256 ||
                    ps_fail(error, "#capture has a sha256 that is not 64 hex digits");
    free(sha256);
    uint64_t bits = 0;
    ps_note_number(note, "bits", &bits);
    space->bits = bits == 32 || bits == 64 ? (uint32_t)bits : 0;
    space->has_capture = true;
    space->has_base = ps_note_number(note, "base", &space->base);
    return ok;
}

static bool note_code(struct ps_address_space *space, const struct ps_note *note, struct ps_error *error)
{
    if (space->code_count == PS_MAX_CODE_RANGES)
        return ps_fail(error, "more #code notes than the limit of %d", PS_MAX_CODE_RANGES);
    struct ps_address_range *range = &space->code[space->code_count];
    if (ps_note_number(note, "start", &range->start) && ps_note_number(note, "end", &range->end))
        space->code_count++;
    space->changed = everything;
    return true;
}

static void forget_capture(struct ps_address_space *space)
{
    space->capture_number++;
    space->has_capture = space->has_base = space->is_settled = space->is_live = false;
    space->bits = 0;
    space->sha256 = (struct ps_sha256){0};
    space->code_count = space->placement_count = 0;
    space->exe = NULL;
    ps_jit_free(&space->jit);
    ps_modules_clear(space->modules);
}

bool ps_address_space_note(struct ps_address_space *space, const struct ps_note *note, struct ps_error *error)
{
    switch (note->kind) {
    case PS_NOTE_START:
        forget_capture(space);
        return true;
    case PS_NOTE_CAPTURE:
        return note_capture(space, note, error);
    case PS_NOTE_PROCESS:
        space->is_live = true;
        ps_note_number(note, "pid", &space->jit.pid);
        return true;
    case PS_NOTE_BUILD:
        space->is_live = true;
        return ps_modules_add_note(space->modules, note, false, error);
    case PS_NOTE_MODULE:
        return note_module(space, note, error);
    case PS_NOTE_CODE:
        return note_code(space, note, error);
    case PS_NOTE_GENERATED:
        mark_changed(space, ps_jit_note(&space->jit, note), 1);
        return true;
    default:
        return true;
    }
}

bool ps_address_space_finish(const struct ps_address_space *space, struct ps_error *error)
{
    for (size_t i = 0; i < space->images.chosen.count; i++) {
        const struct ps_module_file *file = space->images.chosen.items[i];
        if (!file->image)
            return ps_image_set_fail_waiting(file, error);
        if (file->choice->path && file->load_count == 0 && !file->is_known_rebuilt && space->has_ever_settled)
            ps_warn(error, "%s: was not used: the stream has no #module of that name", file->image->path);
    }
    if (space->has_ever_settled)
        ps_module_lists_warn_unused(space->images.lists, error);
    return true;
}
