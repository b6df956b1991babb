// Looking addresses up in the address space, and checking a sample against it.
#include "address_space.h"

#include "profstream/base/rank.h"

#include <inttypes.h>

struct ps_file_address ps_address_space_locate_chosen(const struct ps_address_space *space, uint64_t address)
{
    const size_t rank = PS_RANK(space->placements, space->placement_count, base, address);
    const struct ps_placed_file *placement = rank ? &space->placements[rank - 1] : NULL;
    if (!placement || address - placement->base >= placement->file->image->size)
        return (struct ps_file_address){NULL, address};
    return (struct ps_file_address){placement->file,
                                    address - placement->base + placement->file->image->base};
}

bool ps_address_space_locate(struct ps_address_space *space, uint64_t address,
                             struct ps_file_address *location, struct ps_error *error)
{
    *location = ps_address_space_locate_chosen(space, address);
    if (location->file || space->images.options->method == PS_METHOD_CLASSIC)
        return true;
    const struct ps_module *module = ps_modules_at(space->modules, address);
    if (!module)
        return true;
    location->file = ps_image_set_find(&space->images, module, error);
    if (location->file && location->file->image)
        location->va = address - module->base + location->file->image->base;
    return location->file != NULL;
}

bool ps_address_space_is_code(const struct ps_address_space *space, const struct ps_image *image, uint64_t va)
{
    for (size_t i = 0; space->code_count > 0 && i < space->placement_count; i++) {
        if (space->placements[i].file != space->exe || space->exe->image != image)
            continue;
        const uint64_t address = va - image->base + space->placements[i].base;
        for (size_t j = 0; j < space->code_count; j++)
            if (address >= space->code[j].start && address < space->code[j].end)
                return true;
        return false;
    }
    for (size_t i = 0; i < image->section_count; i++)
        if (image->sections[i].is_code && va - image->sections[i].va < image->sections[i].memory_size)
            return true;
    return false;
}

bool ps_is_named_library(const struct ps_address_space *space, const struct ps_module_file *file)
{
    return file != space->exe && file->choice->path && file->image && file->image->is_library;
}

// Returns the chosen file that cannot be where it is taken to be, given where the sample has this module.
static const struct ps_module_file *contradicted(const struct ps_address_space *space,
                                                 const struct ps_sample *sample, struct ps_text module)
{
    for (size_t i = 0; i < space->placement_count; i++) {
        const struct ps_placed_file *placement = &space->placements[i];
        const struct ps_module_file *file = placement->file;
        if (!placement->is_base_assumed || sample->ip - sample->module_offset == placement->base)
            continue;
        // A dump has another name than its exe, but a process has one exe, and modules do not overlap.
        if (ps_module_file_is_named(file, module) ||
            (file == space->exe && ps_text_ends_nocase(module, ".exe")) ||
            sample->ip - placement->base < file->image->size)
            return file;
    }
    for (size_t i = 0; i < space->images.chosen.count; i++) {
        const struct ps_module_file *file = space->images.chosen.items[i];
        if (file->load_count == 0 && !file->is_known_rebuilt && ps_is_named_library(space, file) &&
            ps_module_file_is_named(file, module))
            return file;
    }
    return NULL;
}

bool ps_address_space_check(const struct ps_address_space *space, const struct ps_sample *sample,
                            struct ps_error *error)
{
    struct ps_buffer module = {0};
    ps_percent_decode(&module, sample->module);
    const struct ps_module_file *file =
        module.length ? contradicted(space, sample, ps_buffer_text(&module)) : NULL;
    const uint64_t base = sample->ip - sample->module_offset;
    if (file)
        ps_fail(error,
                "this line shows %s loaded at 0x%" PRIx64 ", so %s is not where it was taken to be. "
                "Keep the stream's # lines, or give its address after its --image, as in --base 0x%" PRIx64,
                ps_buffer_string(&module), base, file->image->path, base);
    ps_buffer_free(&module);
    return !file;
}
