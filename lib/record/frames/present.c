// Finding the functions in a process whose calls may be its video frames.
#include "present.h"

#include "profstream/base/alloc.h"
#include "profstream/base/name_match.h"
#include "profstream/image/image.h"
#include "profstream/symbols/demangle.h"

#include <inttypes.h>
#include <stdio.h>

// From the outermost layer inwards. Direct3D's Present and DirectDraw's Flip are COM methods and have no
// export, but under Wine they end in wined3d's function, and under DXVK in Vulkan's.
static const char *const usual_names[] = {
    "SDL_Flip",
    "SDL_GL_SwapBuffers",
    "SDL_RenderPresent",
    "SDL_GL_SwapWindow",
    "SDL_UpdateWindowSurface",
    "SDL_UpdateWindowSurfaceRects",
    "wined3d_swapchain_present",
    "SwapBuffers",
    "wglSwapBuffers",
    "vkQueuePresentKHR",
    "glXSwapBuffers",
    "eglSwapBuffers",
};

struct ps_new_module {
    uint64_t base, size, preferred_base;
    uint32_t bits;
    char *name, *path; // the second may be NULL
};

static void free_module(struct ps_new_module *module)
{
    free(module->name);
    free(module->path);
}

static bool has_base(const struct ps_module_changes *changes, uint64_t base)
{
    for (size_t i = 0; i < changes->base_count; i++)
        if (changes->bases[i] == base)
            return true;
    return false;
}

// Says whether a module at this base is still the one that was there.
static bool has_stayed(const struct ps_space *space, uint64_t base)
{
    for (size_t i = 0; i < space->file_count; i++)
        if (space->files[i].base == base)
            return space->files[i].is_module && !space->files[i].is_new;
    return false;
}

void ps_module_changes_add(struct ps_module_changes *changes, const struct ps_space *space, bool is_first)
{
    size_t kept = 0;
    for (size_t i = 0; i < changes->loaded_count; i++) {
        if (has_stayed(space, changes->loaded[i].base))
            changes->loaded[kept++] = changes->loaded[i];
        else
            free_module(&changes->loaded[i]);
    }
    changes->loaded_count = kept;
    changes->bases = ps_resize(changes->bases, space->file_count + 1, sizeof *changes->bases);
    changes->base_count = 0;
    for (size_t i = 0; i < space->file_count; i++) {
        const struct ps_loaded *file = &space->files[i];
        if (!file->is_module)
            continue;
        changes->bases[changes->base_count++] = file->base;
        if (!file->is_new && !is_first)
            continue;
        changes->loaded = ps_grow(changes->loaded, &changes->loaded_capacity, changes->loaded_count + 1,
                                  sizeof *changes->loaded);
        changes->loaded[changes->loaded_count++] =
            (struct ps_new_module){file->base,
                                   file->size,
                                   file->preferred_base,
                                   file->bits,
                                   ps_text_copy(ps_text_of(file->name)),
                                   file->path ? ps_text_copy(ps_text_of(file->path)) : NULL};
    }
}

void ps_module_changes_free(struct ps_module_changes *changes)
{
    for (size_t i = 0; i < changes->loaded_count; i++)
        free_module(&changes->loaded[i]);
    free(changes->loaded);
    free(changes->bases);
}

// A 32-bit DLL may export `Present` as `Present@4` or `_Present@4`.
static bool is_function_named(const char *symbol, struct ps_text name)
{
    struct ps_text rest = ps_text_of(symbol), stem = {0};
    if (ps_text_equal(rest, name))
        return true;
    uint64_t argument_bytes;
    return ps_text_split(&rest, '@', &stem) && ps_text_decimal(rest, &argument_bytes) &&
           (ps_text_equal(stem, name) || (ps_text_skip(&stem, "_") && ps_text_equal(stem, name)));
}

// `libGL` and `libGL.so.1` both name libGL.so.1.7.0.
static bool is_module_named(const struct ps_new_module *file, struct ps_text name)
{
    return strlen(file->name) >= name.length &&
           ps_text_equal_nocase((struct ps_text){file->name, name.length}, name) &&
           (file->name[name.length] == '\0' || file->name[name.length] == '.');
}

static bool holds(const struct ps_new_module *file, uint64_t address)
{
    return address - file->base < file->size;
}

// Returns the place of `symbol` among the usual names, or their count.
static uint32_t usual_layer(const char *symbol)
{
    uint32_t layer = 0;
    while (layer < PS_COUNT(usual_names) && !is_function_named(symbol, ps_text_of(usual_names[layer])))
        layer++;
    return layer;
}

// `name` is zeroed for a function that was given by its address.
static void add_function(struct ps_present_search *search, const struct ps_new_module *file, uint64_t offset,
                         struct ps_text name, uint32_t layer)
{
    struct ps_present_list *list = &search->found;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].address == file->base + offset)
            return;
    if (list->count == PS_MAX_PRESENT_FUNCTIONS)
        return;
    struct ps_present_function *function = &list->items[list->count++];
    *function = (struct ps_present_function){
        .address = file->base + offset, .module_base = file->base, .layer = layer};
    if (name.bytes)
        snprintf(function->label, sizeof function->label, "%s!%.*s", file->name, (int)name.length,
                 name.bytes);
    else
        snprintf(function->label, sizeof function->label, "%s+0x%" PRIx64, file->name, offset);
}

static void read_exe_imports(struct ps_present_search *search, const struct ps_image *image)
{
    for (size_t i = 0; i < image->import_count; i++)
        search->imported |= UINT32_C(1) << usual_layer(image->imports[i].name);
}

static void find_usual(struct ps_present_search *search, const struct ps_new_module *file,
                       const struct ps_image *image)
{
    // Nearly every Windows program loads gdi32, and its SwapBuffers only calls wglSwapBuffers.
    if (is_module_named(file, ps_text_of("gdi32.dll")))
        return;
    ps_image_read_exports(image);
    for (size_t i = 0; i < image->symbol_count; i++) {
        const uint32_t layer = usual_layer(image->symbols[i].name);
        if (layer < PS_COUNT(usual_names))
            add_function(search, file, image->symbols[i].va - image->base, ps_text_of(usual_names[layer]),
                         layer);
    }
}

// Returns the word that a function's mangled name must hold: `Present` for `Screen<int>::Present(int)`. A
// constructor's name repeats its class's, and an operator's is in code, so for that it is empty.
static struct ps_text last_identifier(struct ps_text name)
{
    if (ps_text_find(name, "operator"))
        return (struct ps_text){0};
    struct ps_text word = {0};
    size_t depth = 0, start = 0;
    for (size_t i = 0; i < name.length; i++) {
        const char byte = name.bytes[i];
        if (byte == '(' && depth == 0 && word.length > 0)
            break;
        depth += byte == '<' || byte == '(' || byte == '[';
        if (depth > 0 || byte == ':' || byte == ' ' || byte == '~' || byte == '*' || byte == '&')
            start = i + 1;
        else
            word = (struct ps_text){name.bytes + start, i + 1 - start};
        depth -= depth > 0 && (byte == '>' || byte == ')' || byte == ']');
    }
    return word;
}

// Only the symbols that might match are demangled, since that is slow. All of the closest match
// count, as overloads do when no parameters are given.
static void find_demangled(struct ps_present_search *search, const struct ps_new_module *file,
                           const struct ps_image *image, const struct ps_error *error)
{
    const struct ps_text name = search->wanted->name, word = last_identifier(name);
    struct ps_functions table = {0};
    for (size_t i = 0; i < image->symbol_count; i++) {
        const struct ps_text symbol = ps_text_of(image->symbols[i].name);
        if (word.length == 0 || ps_text_search(symbol, word))
            ps_functions_add(&table, image->symbols[i].va, 0, symbol, &(struct ps_error){0});
    }
    ps_functions_demangle(&table, error);
    // A part of a name, such as a method's without its class,
    // would match in libraries that the user never meant.
    enum ps_name_match best = PS_LIKE_UNTYPED;
    for (size_t i = 0; i < table.count; i++)
        if (table.items[i].symbol)
            best = PS_MAX(best, ps_name_match(ps_text_of(table.items[i].name), name));
    for (size_t i = 0; i < table.count; i++)
        if (table.items[i].symbol && ps_name_match(ps_text_of(table.items[i].name), name) == best)
            add_function(search, file, table.items[i].start - image->base, name, 0);
    ps_functions_free(&table);
}

static void find_named(struct ps_present_search *search, const struct ps_new_module *file,
                       const struct ps_image *image, const struct ps_error *error)
{
    // Reading every library's whole tables would take so long that the first frames were missed.
    if (search->wanted->module.bytes || holds(file, search->entry))
        ps_image_read_tables(image);
    else
        ps_image_read_exports(image);
    for (size_t i = 0; i < image->symbol_count; i++)
        if (is_function_named(image->symbols[i].name, search->wanted->name))
            add_function(search, file, image->symbols[i].va - image->base, search->wanted->name, 0);
    if (search->found.count == 0)
        find_demangled(search, file, image, error);
}

// The bytes need not be in the file, nor yet be code, since a packed exe makes them later.
static void find_by_address(struct ps_present_search *search, const struct ps_new_module *file,
                            const struct ps_error *error)
{
    const struct ps_frame_call *wanted = search->wanted;
    if (!wanted->module.bytes && !holds(file, search->entry))
        return;
    const uint64_t offset = wanted->address - (wanted->module.bytes ? 0 : file->preferred_base);
    if (offset < file->size)
        add_function(search, file, offset, (struct ps_text){0}, 0);
    else
        ps_warn(error,
                "--frame-call %s lies outside the module, which has 0x%" PRIx64
                " bytes and a preferred base of 0x%" PRIx64 "; an offset counts from that base",
                wanted->text, file->size, file->preferred_base);
}

static void examine(struct ps_present_search *search, const struct ps_new_module *file,
                    const struct ps_error *error)
{
    if (holds(file, search->entry))
        search->bits = file->bits;
    const struct ps_frame_call *wanted = search->wanted;
    if (wanted->module.bytes && !is_module_named(file, wanted->module))
        return;
    if (wanted->kind == PS_FRAME_CALL_ADDRESS) {
        find_by_address(search, file, error);
        return;
    }
    struct ps_image *image = file->path ? ps_image_open(file->path, &(struct ps_error){0}) : NULL;
    if (image && holds(file, search->entry))
        read_exe_imports(search, image);
    if (image && wanted->kind == PS_FRAME_CALL_AUTO)
        find_usual(search, file, image);
    else if (image)
        find_named(search, file, image, error);
    ps_image_destroy(image);
}

// Says whether any function was forgotten.
static bool forget_unloaded(struct ps_present_list *list, const struct ps_module_changes *changes)
{
    const size_t count = list->count;
    list->count = 0;
    for (size_t i = 0; i < count; i++) {
        bool has_gone = !has_base(changes, list->items[i].module_base);
        for (size_t j = 0; j < changes->loaded_count; j++)
            has_gone |= changes->loaded[j].base == list->items[i].module_base;
        if (!has_gone)
            list->items[list->count++] = list->items[i];
    }
    return list->count < count;
}

static int compare_functions(const void *left, const void *right)
{
    const struct ps_present_function *a = left, *b = right;
    if (a->is_imported != b->is_imported)
        return PS_COMPARE(b->is_imported, a->is_imported);
    return a->layer != b->layer ? PS_COMPARE(a->layer, b->layer) : strcmp(a->label, b->label);
}

bool ps_present_search_update(struct ps_present_search *search, const struct ps_module_changes *changes,
                              const struct ps_error *error)
{
    if (!changes->bases)
        return false;
    struct ps_present_list *list = &search->found;
    const bool has_lost = forget_unloaded(list, changes);
    const size_t count_before = list->count;
    for (size_t i = 0; i < changes->loaded_count; i++)
        examine(search, &changes->loaded[i], error);
    for (size_t i = 0; i < list->count; i++)
        list->items[i].is_imported = search->imported >> list->items[i].layer & 1;
    ps_sort(list->items, list->count, sizeof *list->items, compare_functions);
    return has_lost || list->count > count_before;
}
