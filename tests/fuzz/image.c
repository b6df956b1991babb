// Fuzzes the PE reader or the ELF reader, as FUZZ_VARIANT says. At times it goes on to discovery on what they
// read, takes the same bytes for a loaded module and dumps it, reads them as a raw dump, or follows their
// identity.
#include "fuzz.h"

#include "../../lib/record/dump/snapshot.h"
#include "profstream/describe/describe.h"
#include "profstream/image/debug_link.h"
#include "profstream/image/match.h"

enum { MOST_DUMP_BYTES = 1 << 20, PAGE_BYTES = 4096 };

static size_t read_text(intptr_t handle, uint64_t place, void *bytes, size_t size)
{
    const struct ps_text *text = (const struct ps_text *)handle; // NOLINT(performance-no-int-to-ptr)
    if (place >= text->length)
        return 0;
    size = PS_MIN(size, text->length - (size_t)place);
    memcpy(bytes, text->bytes + place, size);
    return size;
}

// Lays the file out as the loader would.
static struct ps_buffer load(const struct ps_byte_source *file, const struct ps_headers *headers)
{
    const size_t size = (size_t)(headers->size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    struct ps_buffer memory = {0};
    memset(ps_buffer_reserve(&memory, size), 0, size);
    memory.length = size;
    const struct ps_segment *last = &headers->segments[headers->segment_count - 1];
    read_text(file->handle, 0, memory.bytes, (size_t)PS_MIN(last->header_offset + 64, size));
    for (const struct ps_segment *segment = headers->segments; segment <= last; segment++)
        if (segment->rva < size)
            read_text(file->handle, segment->file_offset, memory.bytes + segment->rva,
                      (size_t)PS_MIN(segment->file_size, size - segment->rva));
    return memory;
}

static void dump(struct ps_text bytes, unsigned knobs)
{
    const struct ps_byte_source file = {read_text, (intptr_t)&bytes, .is_loaded = false};
    struct ps_seen_module module = {.name = "module"};
    if (!ps_headers_read(&module.headers, &file))
        return;
    const struct ps_headers *headers = &module.headers;
    ps_identity_read(&file, headers);
    uint64_t size = headers->size;
    for (size_t i = 0; i < headers->segment_count; i++)
        size = PS_MAX(size, headers->segments[i].file_offset);
    if (size > MOST_DUMP_BYTES)
        return;
    const struct ps_seen_module other = module, *neighbour = &other;
    const uint32_t run_rvas[PS_MAX_SEGMENTS] = {fuzz_choose(&knobs, 2) * (uint32_t)(headers->size - 1)};
    struct ps_buffer memory = load(&file, headers);
    const struct ps_text loaded = ps_buffer_text(&memory);
    struct ps_snapshot snapshot = {&module,
                                   &neighbour,
                                   1,
                                   .memory = {read_text, (intptr_t)&loaded, .is_loaded = true},
                                   .run_rvas = run_rvas,
                                   .is_from_memory = true};
    if (fuzz_choose(&knobs, 2) == 0) {
        snapshot.file = &file;
        snapshot.file_size = bytes.length;
    }
    snapshot.is_unpacked = fuzz_choose(&knobs, 2);
    if (headers->is_pe)
        ps_snapshot_pe(&snapshot);
    else
        ps_snapshot_elf(&snapshot);
    ps_image_destroy(fuzz_open_image(ps_buffer_text(&snapshot.bytes)));
    ps_buffer_free(&snapshot.bytes);
    ps_buffer_free(&memory);
}

static void read_as_raw_dump(struct ps_text bytes)
{
    const struct ps_byte_source file = {read_text, (intptr_t)&bytes, .is_loaded = false};
    struct ps_headers headers;
    if (!ps_headers_read(&headers, &file) || headers.size > MOST_DUMP_BYTES)
        return;
    struct ps_buffer memory = load(&file, &headers);
    struct ps_image *image = fuzz_open_image(ps_buffer_text(&memory));
    if (image)
        ps_image_identity(image);
    ps_image_destroy(image);
    ps_buffer_free(&memory);
}

// An image is its own build, and may be its own debug file.
static void follow_identity(const struct ps_image *image)
{
    struct ps_error error = {0};
    const struct ps_identity identity = ps_image_identity(image);
    REQUIRE(ps_image_is_build(image, identity.text, image->size, &error));
    ps_image_is_dump_of(image, &(struct ps_sha256){"0"}, identity.text, image->size);
    struct ps_debug_link link = ps_debug_link_read(image);
    REQUIRE(!link.name || !strchr(link.name, '/'));
    if (image->format == PS_IMAGE_ELF)
        ps_image_destroy(ps_debug_link_open_elf(image, &link, image->path, &error));
    free(link.id);
    free(link.name);
    struct ps_image *again = ps_image_open(image->path, &error);
    REQUIRE(again);
    ps_image_read_exports(again);
    ps_image_destroy(again);
}

// Any place in the code may be asked about, and gets the same answer whatever was asked before.
static void describe(const struct ps_image *image)
{
    enum { MOST_BYTES = 8192, STEP = 16, SIZE = 96 };
    struct ps_describer *describer = ps_describer_create(image), *fresh = ps_describer_create(image);
    struct ps_description last = {0};
    uint64_t last_va = 0, left = MOST_BYTES / STEP;
    for (size_t i = 0; i < image->section_count; i++) {
        const struct ps_section *section = &image->sections[i];
        for (uint64_t at = 0; section->is_code && at < section->size && left > 0; at += STEP, left--) {
            const struct ps_description description = ps_describe(describer, section->va + at, SIZE);
            REQUIRE(!description.evidence == !description.text[0]);
            for (const char *byte = description.text; *byte; byte++)
                REQUIRE(*byte >= ' ' && *byte <= '~');
            if (description.evidence) {
                last = description;
                last_va = section->va + at;
            }
        }
    }
    REQUIRE(!last.evidence || strcmp(ps_describe(fresh, last_va, SIZE).text, last.text) == 0);
    ps_describer_destroy(fresh);
    ps_describer_destroy(describer);
}

void fuzz(struct ps_text bytes, unsigned knobs)
{
    const bool is_pe = ps_text_is(ps_text_of(getenv("FUZZ_VARIANT")), "pe");
    if (!ps_text_starts(bytes, is_pe ? "MZ" : "\177ELF"))
        return;
    struct ps_image *image = fuzz_open_image(bytes);
    const unsigned choice = fuzz_choose(&knobs, 4);
    if (image && choice == 0)
        fuzz_discover(image, &(struct ps_functions){0});
    if (choice == 1)
        dump(bytes, knobs);
    if (image && choice == 2)
        follow_identity(image);
    if (image && choice == 2)
        describe(image);
    if (choice == 3)
        read_as_raw_dump(bytes);
    ps_image_destroy(image);
}
