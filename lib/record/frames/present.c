// Finding the functions in a process whose calls may be its video frames.
#include "present.h"

#include "../linux/proc.h"

#include "profstream/base/alloc.h"
#include "profstream/image/image.h"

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

void ps_present_search_free(struct ps_present_search *search)
{
    free(search->examined);
    free(search->register_user);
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
static bool is_module_named(const struct ps_loaded *file, struct ps_text name)
{
    return strlen(file->name) >= name.length &&
           ps_text_equal_nocase((struct ps_text){file->name, name.length}, name) &&
           (file->name[name.length] == '\0' || file->name[name.length] == '.');
}

static bool holds(const struct ps_loaded *file, uint64_t address)
{
    return file->is_module && address - file->base < file->size;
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
static void add_function(struct ps_present_search *search, const struct ps_loaded *file, uint64_t offset,
                         struct ps_text name, uint32_t layer)
{
    struct ps_present_list *list = &search->found;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].address == file->base + offset)
            return;
    if (list->count == PS_MAX_PRESENT_FUNCTIONS)
        return;
    struct ps_present_function *function = &list->items[list->count++];
    *function = (struct ps_present_function){.address = file->base + offset, .layer = layer};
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

// Wine marks its own DLLs just after the DOS header.
static bool is_wines_own(const struct ps_space *space, const struct ps_loaded *file)
{
    enum { DOS_HEADER_BYTES = 0x40 };
    static const char mark[] = "Wine builtin DLL";
    char bytes[sizeof mark] = {0};
    ps_memory_read(space->memory, file->base + DOS_HEADER_BYTES, bytes, sizeof bytes - 1);
    return strcmp(bytes, mark) == 0;
}

// Wine's DLLs only pass such a call on, and MinGW's thread library sets other registers, to cancel a thread.
static bool may_set_debug_registers(const struct ps_space *space, const struct ps_loaded *file,
                                    const struct ps_image *image)
{
    for (size_t i = 0; i < image->import_count; i++) {
        const struct ps_text name = ps_text_of(image->imports[i].name);
        if (ps_text_is(name, "SetThreadContext") || ps_text_ends(name, "SetContextThread"))
            return file->is_pe && !is_wines_own(space, file) &&
                   !is_module_named(file, ps_text_of("libwinpthread-1"));
    }
    return false;
}

static void find_usual(struct ps_present_search *search, const struct ps_loaded *file,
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

static void find_named(struct ps_present_search *search, const struct ps_loaded *file,
                       const struct ps_image *image)
{
    // Reading every library's whole tables would take so long that the first frames were missed.
    if (search->wanted->module.bytes || holds(file, search->entry))
        ps_image_read_tables(image);
    else
        ps_image_read_exports(image);
    for (size_t i = 0; i < image->symbol_count; i++)
        if (is_function_named(image->symbols[i].name, search->wanted->name))
            add_function(search, file, image->symbols[i].va - image->base, search->wanted->name, 0);
}

// The bytes need not be in the file, nor yet be code, since a packed exe makes them later.
static void find_by_address(struct ps_present_search *search, const struct ps_loaded *file,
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

static void examine(struct ps_present_search *search, const struct ps_space *space,
                    const struct ps_loaded *file, const struct ps_error *error)
{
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
    if (image && !search->register_user && may_set_debug_registers(space, file, image))
        search->register_user = ps_text_copy(ps_text_of(file->name));
    if (image && wanted->kind == PS_FRAME_CALL_AUTO)
        find_usual(search, file, image);
    else if (image)
        find_named(search, file, image);
    ps_image_destroy(image);
}

static bool was_examined(const struct ps_present_search *search, const struct ps_loaded *file)
{
    for (size_t i = 0; i < search->examined_count; i++)
        if (search->examined[i].base == file->base && search->examined[i].inode == file->inode)
            return true;
    return false;
}

// Says whether any function was forgotten.
static bool forget_unloaded(struct ps_present_search *search, const struct ps_space *space)
{
    struct ps_present_list *list = &search->found;
    const size_t count = list->count;
    list->count = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_loaded = false;
        for (size_t j = 0; j < space->file_count; j++)
            is_loaded |=
                holds(&space->files[j], list->items[i].address) && was_examined(search, &space->files[j]);
        if (is_loaded)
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

bool ps_present_search_update(struct ps_present_search *search, const struct ps_space *space,
                              const struct ps_error *error)
{
    const bool has_lost = forget_unloaded(search, space);
    struct ps_present_list *list = &search->found;
    const size_t count_before = list->count;
    const char *user_before = search->register_user;
    struct ps_examined *examined = ps_alloc(space->file_count + 1, sizeof *examined);
    size_t count = 0;
    for (size_t i = 0; i < space->file_count; i++) {
        const struct ps_loaded *file = &space->files[i];
        if (!file->is_module)
            continue;
        if (!was_examined(search, file))
            examine(search, space, file, error);
        examined[count++] = (struct ps_examined){file->base, file->inode};
    }
    free(search->examined);
    search->examined = examined;
    search->examined_count = count;
    for (size_t i = 0; i < list->count; i++)
        list->items[i].is_imported = search->imported >> list->items[i].layer & 1;
    ps_sort(list->items, list->count, sizeof *list->items, compare_functions);
    return has_lost || list->count > count_before || search->register_user != user_before;
}
