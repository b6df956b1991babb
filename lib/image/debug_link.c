// Following a PE file's CodeView record, or an ELF file's build id and .gnu_debuglink section.
#include "profstream/image/debug_link.h"

#include "elf_file.h"
#include "profstream/base/alloc.h"
#include "profstream/image/identity.h"
#include "profstream/image/match.h"

#include <elfutils/libdwelf.h>
#include <zlib.h>

static char *copy_unless_empty(struct ps_text text)
{
    return text.length > 0 ? ps_text_copy(text) : NULL;
}

// The directory was one on the machine that built the image, and must not lead anywhere here.
static char *file_name_of(struct ps_text path)
{
    const struct ps_text name = ps_text_basename(path);
    return ps_text_is(name, ".") || ps_text_is(name, "..") ? NULL : copy_unless_empty(name);
}

static char *read_pdb_name(const struct ps_image *image)
{
    const struct ps_byte_source source = ps_image_source(image);
    struct ps_headers headers;
    uint8_t bytes[4096];
    if (!ps_headers_read(&headers, &source))
        return NULL;
    struct ps_cursor record = ps_codeview_read(&source, &headers, bytes, sizeof bytes);
    ps_cursor_take(&record, PS_GUID_BYTES + sizeof(uint32_t));
    return file_name_of(ps_cursor_string(&record, sizeof bytes));
}

struct ps_debug_link ps_debug_link_read(const struct ps_image *image)
{
    struct ps_debug_link link = {.id = ps_image_build_id(image)};
    if (image->format == PS_IMAGE_PE) {
        link.name = read_pdb_name(image);
        return link;
    }
    struct ps_elf elf;
    if (ps_elf_open(&elf, image->file->owner) && !image->is_raw_dump)
        link.name = file_name_of(ps_text_of(dwelf_elf_gnu_debuglink(elf.handle, &link.crc)));
    ps_elf_close(&elf);
    return link;
}

static uint32_t crc_of(const struct ps_image *file)
{
    enum { BLOCK_BYTES = 256 << 10 };
    struct ps_buffer scratch = {0};
    uLong crc = 0;
    for (uint64_t offset = 0; offset < file->file->size; offset += BLOCK_BYTES) {
        const struct ps_cursor block = ps_image_read_file(file, offset, BLOCK_BYTES, &scratch);
        crc = crc32(crc, block.bytes, (uInt)block.size);
    }
    ps_buffer_free(&scratch);
    return (uint32_t)crc;
}

// A build id settles it without reading the whole file.
static bool check_build(const struct ps_elf *debug, const struct ps_debug_link *link, struct ps_error *error)
{
    const void *bytes = NULL;
    const ssize_t size = dwelf_elf_gnu_build_id(debug->handle, &bytes);
    if (!link->id || size <= 0)
        return (link->name && crc_of(debug->image) == link->crc) ||
               ps_fail(error, "is of another build: its checksum is not the one in the module's debuglink");
    struct ps_buffer id = {0};
    for (ssize_t i = 0; i < size; i++)
        ps_buffer_format(&id, "%02x", ((const uint8_t *)bytes)[i]);
    const bool ok = ps_text_is(ps_buffer_text(&id), link->id) ||
                    ps_fail(error, "is of another build: its build id is %.*s, and the module's is %s",
                            PS_QUOTE(ps_buffer_text(&id)), link->id);
    ps_buffer_free(&id);
    return ok;
}

static bool read_symbols(struct ps_image *debug, const struct ps_debug_link *link, struct ps_error *error)
{
    struct ps_elf elf;
    const bool ok =
        (ps_elf_open(&elf, debug) || ps_fail(error, "is not an ELF file")) && check_build(&elf, link, error);
    if (ok)
        ps_elf_read_symtab(&elf);
    ps_elf_close(&elf);
    ps_image_sort_symbols(debug);
    return ok && (debug->symbol_count > 0 || ps_fail(error, "has no function in its symbol table"));
}

struct ps_image *ps_debug_link_open_elf(const struct ps_image *image, const struct ps_debug_link *link,
                                        const char *path, struct ps_error *error)
{
    struct ps_image *debug = ps_image_open_file(path, error);
    if (!debug)
        return NULL;
    // Its own sections hold no bytes, so the image's say which symbols are in code.
    debug->section_count = image->section_count;
    debug->sections = ps_alloc(image->section_count, sizeof *image->sections);
    for (size_t i = 0; i < image->section_count; i++)
        debug->sections[i] = image->sections[i];
    if (read_symbols(debug, link, error))
        return debug;
    ps_error_place(error, "%s", path);
    ps_image_destroy(debug);
    return NULL;
}
