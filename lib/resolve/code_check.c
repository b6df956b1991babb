// Noticing a module that was rebuilt, or one that is packed.
#include "code_check.h"

#include "profstream/base/alloc.h"
#include "profstream/image/identity.h"
#include "profstream/image/match.h"

#include <inttypes.h>

enum { PLACES_TO_SEE = 32, FEWEST_PLACES = 4, SURROUNDING_BYTES = 1024 };

bool ps_check_build(struct ps_image_set *set, const struct ps_image *image, const struct ps_module *module,
                    struct ps_error *error)
{
    if (ps_image_is_build(image, module->identity, module->size, error))
        return true;
    char *key = ps_format("%s/%s", module->identity, module->name);
    bool is_news = false;
    ps_map_add(set->warned, ps_text_of(key), &is_news);
    free(key);
    if (is_news && set->options->force)
        ps_warn(error, "%s; going on, as --force says", error->message);
    else if (is_news)
        ps_warn(error, "%s; %s is left unresolved. Give the old build, or --force", error->message,
                module->name);
    return set->options->force;
}

static void warn_of_packing(struct ps_module_file *file, uint64_t va, const struct ps_error *error)
{
    const char *advice =
        file->image->dump_of
            ? "it was saved at another moment; record with --dump again, and stop while that code is in use"
            : "it is packed or changes itself, so its stacks will be wrong. Record with `ps-record --dump "
              "DIR`, and resolve with --images DIR";
    ps_warn(error, "%s: is not the code that ran, as at 0x%" PRIx64 ": %s", file->image->path, va, advice);
    file->is_known_packed = true;
}

void ps_check_changed_code(struct ps_module_file *file, uint64_t va, const char *hex,
                           const struct ps_error *error)
{
    uint8_t ran[PS_CODE_WINDOW_BYTES], saved[PS_CODE_WINDOW_BYTES] = {0};
    if (file->is_known_packed || strlen(hex) != 2 * sizeof ran)
        return;
    struct ps_buffer scratch = {0};
    for (size_t i = 0; i < sizeof ran; i++) {
        uint64_t byte = 0;
        ps_text_hex((struct ps_text){hex + 2 * i, 2}, &byte);
        ran[i] = (uint8_t)byte;
        // The window may span two sections.
        struct ps_cursor cursor = ps_image_read(file->image, va + i, 1, &scratch);
        saved[i] = cursor.size ? ps_cursor_u8(&cursor) : 0;
    }
    ps_buffer_free(&scratch);
    if (ps_code_windows_differ(ran, saved))
        warn_of_packing(file, va, error);
}

// The commonest opcodes, prefixes, displacements and padding make up a third or more of most x86 code, and a
// sixteenth of bytes that are compressed or encrypted.
static bool looks_like_code(struct ps_cursor bytes)
{
    static const uint8_t common[] = {0x00, 0x0f, 0x24, 0x48, 0x66, 0x83, 0x89, 0x8b,
                                     0x90, 0xc3, 0xc4, 0xc5, 0xcc, 0xd9, 0xe8, 0xff};
    size_t count = 0;
    for (size_t i = 0; i < bytes.size; i++)
        count += memchr(common, bytes.bytes[i], sizeof common) != NULL;
    return bytes.size < SURROUNDING_BYTES / 4 || count * 10 >= bytes.size;
}

static void check_place(struct ps_module_file *file, uint64_t va, const struct ps_error *error)
{
    if (file->is_known_packed || file->places_seen == PLACES_TO_SEE || file->image->dump_of)
        return;
    const struct ps_section *section = ps_image_section_at(file->image, va);
    bool has_code = true;
    if (section) {
        struct ps_buffer scratch = {0};
        const uint64_t start = PS_MAX(va / SURROUNDING_BYTES * SURROUNDING_BYTES, section->va);
        has_code = looks_like_code(ps_image_read(file->image, start, SURROUNDING_BYTES, &scratch));
        ps_buffer_free(&scratch);
    }
    // A packer leaves an executable section with no bytes, to unpack into.
    for (size_t i = 0; !section && i < file->image->section_count; i++) {
        const struct ps_section *empty = &file->image->sections[i];
        has_code &= !empty->is_executable || va - empty->va >= empty->memory_size;
    }
    file->places_seen++;
    file->places_without_code += !has_code;
    if (file->places_without_code >= FEWEST_PLACES && 2 * file->places_without_code > file->places_seen)
        warn_of_packing(file, va, error);
}

void ps_check_sampled_code(struct ps_module_file *file, uint64_t va, const struct ps_error *error)
{
    pthread_mutex_lock(&file->lock);
    check_place(file, va, error);
    pthread_mutex_unlock(&file->lock);
}
