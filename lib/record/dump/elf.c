// A snapshot of an ELF module: its file, if it has one, with each segment replaced by what memory holds. So
// the symbols and the debug information stay, and the relocations still name the imports.
#include "snapshot.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"

enum { PAGE_BYTES = 4096, SEGMENT_EXECUTES = 1, SECTION_IS_LOADED = 2, SECTION_EXECUTES = 4 };

// The offsets of the fields that are changed here.
struct fields {
    uint32_t section_table, section_entry_size, section_count, section_names; // in the file's header
    uint32_t segment_flags, segment_offset, segment_file_size, segment_alignment;
    uint32_t section_flags, section_address, section_size;
};

static const struct fields *fields_of(const struct ps_snapshot *snapshot)
{
    static const struct fields narrow = {32, 46, 48, 50, 24, 4, 16, 28, 8, 12, 20};
    static const struct fields wide = {40, 58, 60, 62, 4, 8, 32, 48, 8, 16, 32};
    return snapshot->module->headers.bits == 64 ? &wide : &narrow;
}

static void drop_sections(struct ps_snapshot *snapshot)
{
    const struct fields *fields = fields_of(snapshot);
    ps_bytes_set(&snapshot->bytes, fields->section_table, snapshot->module->headers.bits, 0);
    ps_bytes_set(&snapshot->bytes, fields->section_count, 16, 0);
    ps_bytes_set(&snapshot->bytes, fields->section_names, 16, 0);
}

static void set_flag(struct ps_buffer *bytes, uint64_t offset, uint32_t flag)
{
    ps_bytes_set(bytes, offset, 32, ps_bytes_get(bytes, offset, 32) | flag);
}

static void mark_as_code(struct ps_snapshot *snapshot, const struct ps_segment *segment, uint64_t address)
{
    const struct fields *fields = fields_of(snapshot);
    const uint32_t bits = snapshot->module->headers.bits;
    struct ps_buffer *bytes = &snapshot->bytes;
    set_flag(bytes, segment->header_offset + fields->segment_flags, SEGMENT_EXECUTES);
    uint64_t entry = ps_bytes_get(bytes, fields->section_table, bits);
    for (uint64_t left = ps_bytes_get(bytes, fields->section_count, 16); left > 0; left--) {
        const uint64_t start = ps_bytes_get(bytes, entry + fields->section_address, bits);
        if (ps_bytes_get(bytes, entry + fields->section_flags, 32) & SECTION_IS_LOADED &&
            address - start < ps_bytes_get(bytes, entry + fields->section_size, bits))
            set_flag(bytes, entry + fields->section_flags, SECTION_EXECUTES);
        entry += ps_bytes_get(bytes, fields->section_entry_size, 16);
    }
}

// Takes the module's own pointers back to its preferred base,
// as in the dynamic segment and in tables of functions.
static void undo_relocation(struct ps_snapshot *snapshot, const struct ps_segment *segment)
{
    const struct ps_seen_module *module = snapshot->module;
    const uint32_t bits = module->headers.bits;
    for (uint64_t at = -segment->rva % (bits / 8); at + bits / 8 <= segment->file_size; at += bits / 8) {
        const uint64_t rva = ps_bytes_get(&snapshot->bytes, segment->file_offset + at, bits) - module->base;
        if (rva <= module->headers.size)
            ps_bytes_set(&snapshot->bytes, segment->file_offset + at, bits, module->headers.base + rva);
    }
}

// Code was unpacked where the file has no bytes, so the whole segment moves to the end of the file.
static void append_segment(struct ps_snapshot *snapshot, const struct ps_segment *segment)
{
    const struct fields *fields = fields_of(snapshot);
    const uint32_t bits = snapshot->module->headers.bits;
    const uint64_t offset =
        (snapshot->bytes.length / PAGE_BYTES + 1) * PAGE_BYTES + segment->rva % PAGE_BYTES;
    ps_snapshot_extend(snapshot, offset + segment->memory_size);
    ps_snapshot_copy_memory(snapshot, offset, segment->rva, segment->memory_size);
    ps_snapshot_weigh_code(snapshot, segment, offset, segment->memory_size);
    ps_bytes_set(&snapshot->bytes, segment->header_offset + fields->segment_offset, bits, offset);
    ps_bytes_set(&snapshot->bytes, segment->header_offset + fields->segment_file_size, bits,
                 segment->memory_size);
    // Its offset and its address must agree modulo its alignment, which may have been several pages.
    ps_bytes_set(&snapshot->bytes, segment->header_offset + fields->segment_alignment, bits, PAGE_BYTES);
    drop_sections(snapshot);
}

void ps_snapshot_elf(struct ps_snapshot *snapshot)
{
    const struct ps_headers *headers = &snapshot->module->headers;
    ps_snapshot_extend(snapshot, snapshot->file_size);
    ps_snapshot_copy_file(snapshot, 0, 0, snapshot->file_size);
    if (!snapshot->is_from_memory)
        return;
    for (size_t i = 0; i < headers->segment_count; i++) {
        const struct ps_segment *segment = &headers->segments[i];
        ps_snapshot_extend(snapshot, segment->file_offset + segment->file_size);
        ps_snapshot_copy_memory(snapshot, segment->file_offset, segment->rva, segment->file_size);
        if (segment->is_writable && !segment->is_code)
            undo_relocation(snapshot, segment);
        if (ps_snapshot_is_code(snapshot, i))
            ps_snapshot_weigh_code(snapshot, segment, segment->file_offset, segment->file_size);
    }
    // Section headers are not loaded.
    if (!snapshot->file)
        drop_sections(snapshot);
    for (size_t i = 0; i < headers->segment_count; i++) {
        const struct ps_segment *segment = &headers->segments[i];
        const uint32_t run_rva = snapshot->run_rvas[i];
        if (run_rva)
            mark_as_code(snapshot, segment, headers->base + run_rva);
        if (run_rva && run_rva >= segment->rva + segment->file_size &&
            segment->memory_size <= PS_MAX_DUMP_BYTES)
            append_segment(snapshot, segment);
    }
}
