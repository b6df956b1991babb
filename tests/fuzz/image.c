// Fuzzes the PE reader or the ELF reader, as FUZZ_VARIANT says. At times it goes on to discovery on what they
// read, or takes the same bytes for a loaded module and dumps it.
#include "fuzz.h"

#include "../../lib/record/dump/snapshot.h"

enum { MOST_DUMP_BYTES = 1 << 20 };

static size_t read_text(intptr_t handle, uint64_t place, void *bytes, size_t size)
{
    const struct ps_text *text = (const struct ps_text *)handle; // NOLINT(performance-no-int-to-ptr)
    if (place >= text->length)
        return 0;
    size = PS_MIN(size, text->length - (size_t)place);
    memcpy(bytes, text->bytes + place, size);
    return size;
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
    struct ps_snapshot snapshot = {&module,
                                   &neighbour,
                                   1,
                                   .memory = {read_text, file.handle, .is_loaded = true},
                                   .run_rvas = run_rvas,
                                   .is_from_memory = true};
    if (fuzz_choose(&knobs, 2) == 0) {
        snapshot.file = &file;
        snapshot.file_size = bytes.length;
    }
    if (headers->is_pe)
        ps_snapshot_pe(&snapshot);
    else
        ps_snapshot_elf(&snapshot);
    ps_image_destroy(fuzz_open_image(ps_buffer_text(&snapshot.bytes)));
    ps_buffer_free(&snapshot.bytes);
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
    ps_image_destroy(image);
}
