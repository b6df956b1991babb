// An image's file, sections and imports, whatever its format.
#include "format.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/rank.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

static void note_failure(const struct ps_image *image, bool has_errno, uint64_t offset)
{
    struct ps_image_file *file = image->file;
    if (atomic_exchange(&file->is_failing, true))
        return;
    if (has_errno)
        ps_fail_errno(&file->failure, image->path);
    else
        ps_fail_placed(&file->failure, "%s: byte %" PRIu64 ": the file shrank while it was read", image->path,
                       offset);
    file->failed = true;
}

// Returns how many of the bytes lie within the file.
static size_t clamp_to_file(const struct ps_image_file *file, uint64_t offset, size_t size)
{
    return offset < file->size ? (size_t)PS_MIN(size, file->size - offset) : 0;
}

// Every read goes through here, so that ps_image_check can name the cause of one that failed.
static size_t read_bytes(const struct ps_image *image, uint64_t offset, char *bytes, size_t size)
{
    struct ps_image_file *file = image->file;
    size = clamp_to_file(file, offset, size);
    for (size_t done = 0; done < size && !file->is_failing;) {
        const ssize_t count = pread(file->descriptor, bytes + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else
            note_failure(image, count < 0, offset + done);
    }
    return file->is_failing ? 0 : size;
}

static size_t read_source(intptr_t image, uint64_t offset, void *bytes, size_t size)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it was a pointer
    return read_bytes((const struct ps_image *)image, offset, bytes, size);
}

struct ps_byte_source ps_image_source(const struct ps_image *image)
{
    return (struct ps_byte_source){read_source, (intptr_t)image, .is_loaded = image->is_raw_dump};
}

struct ps_cursor ps_image_read_file(const struct ps_image *image, uint64_t offset, size_t size,
                                    struct ps_buffer *scratch)
{
    scratch->length = 0;
    char *bytes = ps_buffer_reserve(scratch, clamp_to_file(image->file, offset, size));
    return ps_cursor_of(bytes, read_bytes(image, offset, bytes, size));
}

struct ps_cursor ps_image_read(const struct ps_image *image, uint64_t va, size_t size,
                               struct ps_buffer *scratch)
{
    const struct ps_section *section = ps_image_section_at(image, va);
    if (!section)
        return ps_cursor_of(NULL, 0);
    const uint64_t offset = va - section->va;
    return ps_image_read_file(image, section->file_offset + offset,
                              (size_t)PS_MIN(size, section->size - offset), scratch);
}

struct ps_cursor ps_image_read_near(const struct ps_image *image, uint64_t va, size_t size,
                                    struct ps_image_window *window)
{
    enum { BEHIND_BYTES = 512, AHEAD_BYTES = 1536 };
    struct ps_buffer *bytes = &window->bytes;
    if (va - window->va >= bytes->length ||
        (bytes->length - (va - window->va) < size && !window->ends_section)) {
        const struct ps_section *section = ps_image_section_at(image, va);
        const size_t behind = section ? (size_t)PS_MIN(va - section->va, BEHIND_BYTES) : 0;
        window->va = va - behind;
        bytes->length = ps_image_read(image, window->va, behind + size + AHEAD_BYTES, bytes).size;
        window->ends_section = bytes->length < behind + size + AHEAD_BYTES;
    }
    const size_t into = (size_t)(va - window->va);
    return bytes->length ? ps_cursor_of(bytes->bytes + into, PS_MIN(size, bytes->length - into))
                         : ps_cursor_of(NULL, 0);
}

char *ps_image_read_name(const struct ps_image *image, uint64_t va)
{
    enum { LONGEST = 4096 }; // what Microsoft's compiler allows a decorated name
    struct ps_cursor cursor = ps_image_read_near(image, va, LONGEST + 1, &image->file->window);
    const struct ps_text name = ps_cursor_string(&cursor, LONGEST);
    return name.length > 0 ? ps_text_copy(name) : NULL;
}

bool ps_image_check(const struct ps_image *image, struct ps_error *error)
{
    return !image->file->failed || ps_fail_placed(error, "%s", image->file->failure.message);
}

bool ps_image_add_section(struct ps_image *image, const struct ps_section *section, struct ps_error *error)
{
    struct ps_image_file *file = image->file;
    const uint64_t rva = section->va - image->base;
    if (image->section_count == PS_MAX_SECTIONS)
        return ps_fail(error, "more sections than the limit of %d", PS_MAX_SECTIONS);
    if (section->va < image->base || rva >= UINT32_MAX || section->memory_size >= UINT32_MAX - rva ||
        section->va + section->memory_size < section->va)
        return ps_fail(error, "section %s lies past the limit of 4 GiB from the image's base", section->name);
    if (section->size > 0 &&
        (section->file_offset > file->size || section->size > file->size - section->file_offset))
        return ps_fail(error, "byte %" PRIu64 ": the file ends before its section %s does; it is cut short",
                       file->size, section->name);
    image->sections =
        ps_grow(image->sections, &file->section_capacity, image->section_count + 1, sizeof *section);
    image->sections[image->section_count++] = *section;
    return true;
}

static int compare_sections(const void *left, const void *right)
{
    const struct ps_section *a = left, *b = right;
    return a->va != b->va ? PS_COMPARE(a->va, b->va) : PS_COMPARE(a->size, b->size);
}

bool ps_image_seal_sections(struct ps_image *image, struct ps_error *error)
{
    ps_sort(image->sections, image->section_count, sizeof *image->sections, compare_sections);
    uint64_t code_bytes = 0, file_bytes = 0;
    for (size_t i = 0; i < image->section_count; i++) {
        struct ps_section *section = &image->sections[i];
        if (i + 1 < image->section_count)
            section->memory_size = PS_MIN(section->memory_size, section[1].va - section->va);
        section->size = PS_MIN(section->size, section->memory_size);
        code_bytes += section->is_executable ? section->size : 0;
        file_bytes += section->size;
        image->size = PS_MAX(image->size, section->va + section->memory_size - image->base);
    }
    // Otherwise a small file could ask for gigabytes of work.
    if (file_bytes > 2 * image->file->size)
        return ps_fail(error, "its sections claim the same bytes of the file many times; it is damaged");
    return code_bytes <= PS_MAX_CODE_BYTES ||
           ps_fail(error, "more code than the limit of %d MiB", PS_MAX_CODE_BYTES >> 20);
}

const struct ps_import *ps_image_import_at(const struct ps_image *image, uint64_t slot)
{
    const size_t rank = PS_RANK(image->imports, image->import_count, slot, slot);
    return rank && image->imports[rank - 1].slot == slot ? &image->imports[rank - 1] : NULL;
}

const struct ps_section *ps_image_section_at(const struct ps_image *image, uint64_t va)
{
    const size_t rank = PS_RANK(image->sections, image->section_count, va, va);
    const struct ps_section *section = rank ? &image->sections[rank - 1] : NULL;
    return section && va - section->va < section->size ? section : NULL;
}

bool ps_image_is_code(const struct ps_image *image, uint64_t va)
{
    const struct ps_section *section = ps_image_section_at(image, va);
    return section && section->is_executable;
}

bool ps_image_has_size(const struct ps_image *image, uint64_t size)
{
    return (image->size + PS_PAGE_BYTES - 1) / PS_PAGE_BYTES == (size + PS_PAGE_BYTES - 1) / PS_PAGE_BYTES;
}

static bool open_file(struct ps_image *image, struct ps_error *error)
{
    // Without O_NONBLOCK, opening a FIFO would wait for a writer.
    struct stat status;
    image->file->descriptor = open(image->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (image->file->descriptor < 0 || fstat(image->file->descriptor, &status) != 0)
        return ps_fail_errno(error, image->path);
    image->file->size = (uint64_t)status.st_size;
    return S_ISREG(status.st_mode) || ps_fail(error, "is %s, and an image must be a regular file",
                                              S_ISDIR(status.st_mode) ? "a directory" : "a pipe or a device");
}

struct ps_image *ps_image_open_file(const char *path, struct ps_error *error)
{
    struct ps_image *image = ps_alloc(1, sizeof *image);
    image->path = ps_text_copy(ps_text_of(path));
    image->file = ps_alloc(1, sizeof *image->file);
    image->file->owner = image;
    if (open_file(image, error))
        return image;
    ps_error_place(error, "%s", path);
    ps_image_destroy(image);
    return NULL;
}

void ps_image_destroy(struct ps_image *image)
{
    if (!image)
        return;
    if (image->file->descriptor >= 0)
        close(image->file->descriptor);
    for (size_t i = 0; i < image->import_count; i++) {
        free(image->imports[i].module);
        free(image->imports[i].name);
    }
    for (size_t i = 0; i < image->file->string_count; i++)
        free(image->file->strings[i]);
    free(image->file->strings);
    free(image->records);
    free(image->symbols);
    free(image->pointers);
    free(image->imports);
    free(image->sections);
    ps_buffer_free(&image->file->window.bytes);
    free(image->file);
    free(image->dump_of);
    free(image->path);
    free(image);
}
