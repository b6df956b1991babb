// Placing programs in the captured process.
#include "layout.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

bool ps_layout_open(struct ps_layout *layout, const struct ps_resolve_options *options, struct ps_sink next,
                    struct ps_error *error)
{
    layout->next = next;
    layout->modules = ps_modules_create();
    return ps_shelf_open(&layout->shelf, options, error);
}

void ps_layout_close(struct ps_layout *layout)
{
    ps_modules_destroy(layout->modules);
    ps_shelf_close(&layout->shelf);
}

static const struct ps_module *module_of(const struct ps_layout *layout, const struct ps_program *program)
{
    for (size_t i = ps_modules_count(layout->modules); i-- > 0;)
        if (ps_program_is_named(program, ps_text_of(ps_modules_get(layout->modules, i)->name)))
            return ps_modules_get(layout->modules, i);
    return NULL;
}

static bool send_image(const struct ps_layout *layout, const struct ps_program *program,
                       const struct ps_dump *dump, struct ps_error *error)
{
    struct ps_note_draft note = ps_note_start(PS_NOTE_IMAGE);
    ps_note_add_text(&note, "module", ps_text_of(program->module));
    ps_note_add_text(&note, "sha256", ps_text_of(program->sha256.hex));
    ps_note_add_hex(&note, "base", program->image->base);
    ps_note_add_text(&note, "id", ps_text_of(program->export_id));
    ps_note_add_text(&note, "build", ps_text_of(dump->build));
    ps_note_add_text(&note, "version", ps_text_of(dump->code_version));
    ps_note_add_text(&note, "layout", ps_text_of(dump->layout));
    ps_note_add_text(&note, "path", ps_text_of(program->real_path));
    return ps_sink_send(&layout->next, &note, error);
}

// Places the program at `module`, or without one where the stream, the user or the image says.
static bool load(struct ps_layout *layout, struct ps_program *program, const struct ps_module *module,
                 const struct ps_dump *dump, struct ps_error *error)
{
    const bool is_dump = ps_sha256_equal(&program->sha256, &dump->sha256);
    if (!ps_program_prepare(program, layout->shelf.options, is_dump ? dump->image_id : NULL, error))
        return false;
    const bool has_base = program->is_exe && layout->has_base;
    program->is_base_assumed = !has_base && !module;
    program->load_base = has_base                    ? layout->base
                         : module                    ? module->base
                         : program->choice->has_base ? program->choice->base
                                                     : program->image->base;
    if (program->choice->has_base && program->choice->base != program->load_base)
        ps_warn(error, "%s: --base is not used: the stream says that it was loaded at 0x%" PRIx64,
                program->image->path, program->load_base);
    free(program->module);
    program->module =
        ps_text_copy(module ? ps_text_of(module->name) : ps_text_basename(ps_text_of(program->image->path)));
    program->is_loaded = true;
    program->placement++;
    return send_image(layout, program, dump, error);
}

static bool load_library(struct ps_layout *layout, struct ps_program *program, const struct ps_module *module,
                         struct ps_error *error)
{
    if (module && !ps_image_has_size(program->image, module->size))
        ps_warn(error,
                "%s: takes 0x%" PRIx64 " bytes when loaded, and the captured %s took 0x%" PRIx64
                "; if it is another build, its stacks are wrong",
                program->image->path, program->image->size, module->name, module->size);
    return load(layout, program, module, &(struct ps_dump){0}, error);
}

static bool load_exe(struct ps_layout *layout, struct ps_error *error)
{
    struct ps_exe exe = {layout->sha256,
                         layout->has_base ? ps_modules_at(layout->modules, layout->base) : NULL};
    struct ps_program *program = NULL;
    struct ps_dump dump;
    if (!ps_shelf_find_exe(&layout->shelf, &exe, &program, &dump, error))
        return false;
    if (!program)
        return true;
    program->is_exe = true;
    return load(layout, program, layout->has_base ? exe.module : module_of(layout, program), &dump, error);
}

static bool is_named_library(const struct ps_program *program)
{
    return !program->is_exe && program->choice->path && program->image->is_library;
}

bool ps_layout_settle(struct ps_layout *layout, struct ps_error *error)
{
    if (!load_exe(layout, error))
        return false;
    for (size_t i = 0; i < layout->shelf.count; i++) {
        struct ps_program *program = layout->shelf.programs[i];
        if (!is_named_library(program))
            continue;
        // In a whole stream, a library without its note is one that loads later.
        const struct ps_module *module = module_of(layout, program);
        if ((module || !layout->has_capture || program->choice->has_base) &&
            !load_library(layout, program, module, error))
            return false;
    }
    layout->is_settled = true;
    layout->version++;
    return true;
}

static bool follow_new_module(struct ps_layout *layout, const struct ps_module *module,
                              struct ps_error *error)
{
    layout->version++;
    for (size_t i = 0; i < layout->shelf.count; i++) {
        struct ps_program *program = layout->shelf.programs[i];
        // A dump has another name than its exe.
        const bool is_same = ps_text_is_nocase(ps_text_of(program->module), module->name) ||
                             (program->is_exe && ps_image_has_size(program->image, module->size));
        if (program->is_loaded && program->load_base == module->base && is_same)
            continue;
        if (module->base - program->load_base < program->image->size ||
            program->load_base - module->base < module->size)
            program->is_loaded = false;
        if (is_named_library(program) && ps_program_is_named(program, ps_text_of(module->name)) &&
            !load_library(layout, program, module, error))
            return false;
    }
    return true;
}

static bool note_module(struct ps_layout *layout, const struct ps_note *note, struct ps_error *error)
{
    uint64_t base = 0;
    if (!ps_modules_add_note(layout->modules, note, layout->is_settled, error))
        return false;
    const struct ps_module *module =
        ps_note_number(note, "base", &base) ? ps_modules_at(layout->modules, base) : NULL;
    return !layout->is_settled || !module || follow_new_module(layout, module, error);
}

static bool note_capture(struct ps_layout *layout, const struct ps_note *note, struct ps_error *error)
{
    char *sha256 = ps_note_string(note, "sha256");
    const bool ok = ps_sha256_parse(sha256, &layout->sha256) || !sha256 ||
                    ps_fail(error, "#capture has a sha256 that is not 64 hex digits");
    free(sha256);
    layout->has_capture = true;
    layout->has_base = ps_note_number(note, "base", &layout->base);
    return ok;
}

static bool note_code(struct ps_layout *layout, const struct ps_note *note, struct ps_error *error)
{
    if (layout->code_count == PS_MAX_CODE_RANGES)
        return ps_fail(error, "more #code lines than the limit of %d", PS_MAX_CODE_RANGES);
    layout->code_count += ps_note_number(note, "start", &layout->code[layout->code_count].start) &&
                          ps_note_number(note, "end", &layout->code[layout->code_count].end);
    layout->version++;
    return true;
}

static void forget_capture(struct ps_layout *layout)
{
    layout->has_capture = layout->has_base = layout->is_settled = false;
    layout->sha256 = (struct ps_sha256){0};
    layout->code_count = 0;
    ps_modules_clear(layout->modules);
    for (size_t i = 0; i < layout->shelf.count; i++)
        layout->shelf.programs[i]->is_loaded = layout->shelf.programs[i]->is_exe = false;
}

bool ps_layout_note(struct ps_layout *layout, const struct ps_note *note, struct ps_error *error)
{
    switch (note->kind) {
    case PS_NOTE_START:
        forget_capture(layout);
        return true;
    case PS_NOTE_CAPTURE:
        return note_capture(layout, note, error);
    case PS_NOTE_MODULE:
        return note_module(layout, note, error);
    case PS_NOTE_CODE:
        return note_code(layout, note, error);
    default:
        return true;
    }
}

struct ps_program *ps_layout_locate(const struct ps_layout *layout, uint64_t address, uint64_t *va)
{
    *va = address;
    for (size_t i = 0; i < layout->shelf.count; i++) {
        struct ps_program *program = layout->shelf.programs[i];
        if (program->is_loaded && address - program->load_base < program->image->size) {
            *va = address - program->load_base + program->image->base;
            return program;
        }
    }
    return NULL;
}

struct ps_routine *ps_layout_find_export(const struct ps_layout *layout, const struct ps_import *import,
                                         bool *is_unnamed)
{
    for (size_t i = 0; i < layout->shelf.count; i++) {
        const struct ps_program *program = layout->shelf.programs[i];
        if (!program->is_loaded ||
            (import->module && !ps_text_is_nocase(ps_text_of(program->module), import->module)))
            continue;
        const uint32_t id = ps_map_find(program->exports, ps_text_of(import->name));
        if (id != PS_NO_ID)
            return ps_program_routine_at(program, *(const uint64_t *)ps_map_value(program->exports, id));
        *is_unnamed |= import->module != NULL;
    }
    return NULL;
}

bool ps_layout_is_code(const struct ps_layout *layout, const struct ps_program *program, uint64_t va)
{
    const struct ps_image *image = program->image;
    if (program->is_exe && layout->code_count > 0) {
        const uint64_t address = va - image->base + program->load_base;
        for (size_t i = 0; i < layout->code_count; i++)
            if (address >= layout->code[i].start && address < layout->code[i].end)
                return true;
        return false;
    }
    for (size_t i = 0; i < image->section_count; i++)
        if (image->sections[i].is_code && va - image->sections[i].va < image->sections[i].memory_size)
            return true;
    return false;
}

static bool contradicts(const struct ps_program *program, const struct ps_sample *sample,
                        struct ps_text module)
{
    const bool is_named = ps_program_is_named(program, module);
    if (!program->is_loaded)
        return is_named && is_named_library(program) && program->placement == 0;
    // A dump has another name than its exe, but a process has one exe, and modules do not overlap.
    const bool is_exe = program->is_exe && ps_text_ends_nocase(module, ".exe");
    return program->is_base_assumed && sample->ip - sample->module_offset != program->load_base &&
           (is_named || is_exe || sample->ip - program->load_base < program->image->size);
}

bool ps_layout_check(const struct ps_layout *layout, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_buffer module = {0};
    ps_percent_decode(&module, sample->module);
    bool ok = true;
    for (size_t i = 0; ok && module.length > 0 && i < layout->shelf.count; i++) {
        const struct ps_program *program = layout->shelf.programs[i];
        const uint64_t base = sample->ip - sample->module_offset;
        if (contradicts(program, sample, ps_buffer_text(&module)))
            ok = ps_fail(
                error,
                "this line shows %s loaded at 0x%" PRIx64 ", so %s is not where it was taken to be. "
                "Keep the stream's # lines, or give its address after its --image, as in --base 0x%" PRIx64,
                ps_buffer_string(&module), base, program->image->path, base);
    }
    ps_buffer_free(&module);
    return ok;
}

void ps_layout_warn_unused(const struct ps_layout *layout, const struct ps_error *error)
{
    for (size_t i = 0; i < layout->shelf.count; i++) {
        const struct ps_program *program = layout->shelf.programs[i];
        if (program->choice->path && program->placement == 0)
            ps_warn(error, "%s: was not used: the stream has no #module of that name", program->image->path);
    }
}
