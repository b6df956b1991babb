// A snapshot of a PE module: all its memory, under headers which say that each section lies at its RVA.
//
// A module whose code is still its file's goes back to its preferred base, so that the addresses in a list
// made from that file fit. A packer relocates what it unpacks by a table of its own, so such a module stays
// where it was loaded. After the sections come the rebuilt imports, if any, and the file's COFF symbols.
#include "snapshot.h"

#include "profstream/base/alloc.h"

enum {
    PAGE_BYTES = 4096,
    SECTION_BYTES = 40,
    SYMBOL_BYTES = 18,
    DEBUG_ENTRY_BYTES = 28,
    IMPORT_DESCRIPTOR_BYTES = 20,
    RELOCATION_32 = 3,
    RELOCATION_64 = 10,

    // From the signature.
    SECTION_COUNT = 6,
    SYMBOL_TABLE = 12,
    SYMBOL_COUNT = 16,
    IMAGE_BASE_64 = 48,
    IMAGE_BASE_32 = 52,
    SECTION_ALIGNMENT = 56,
    FILE_ALIGNMENT = 60,
    IMAGE_SIZE = 80,
    HEADERS_SIZE = 84,
    CHECKSUM = 88,

    // From a section's entry.
    VIRTUAL_SIZE = 8,
    RVA = 12,
    RAW_SIZE = 16,
    RAW_OFFSET = 20,
    FLAGS = 36,

    HAS_CODE = 0x20,
    HAS_DATA = 0x40,
    IS_UNINITIALISED = 0x80,
    EXECUTES = 0x20000000,
    IS_READABLE = 0x40000000,
};

static void set_field(struct ps_snapshot *snapshot, uint32_t field, uint32_t bits, uint64_t value)
{
    ps_bytes_set(&snapshot->bytes, snapshot->module->headers.signature_offset + field, bits, value);
}

static void set_directory(struct ps_snapshot *snapshot, uint32_t index, uint64_t rva, uint64_t size)
{
    const struct ps_headers *headers = &snapshot->module->headers;
    if (index < headers->directory_count)
        ps_bytes_set(&snapshot->bytes, headers->directories_offset + UINT64_C(8) * index, 64,
                     size << 32 | rva);
}

static uint64_t aligned(const struct ps_snapshot *snapshot, uint64_t size)
{
    const uint64_t stated =
        ps_bytes_get(&snapshot->bytes, snapshot->module->headers.signature_offset + SECTION_ALIGNMENT, 32);
    const uint64_t alignment = stated > 0 && stated <= 1 << 20 ? stated : PAGE_BYTES;
    return (size + alignment - 1) / alignment * alignment;
}

static void relocate(struct ps_snapshot *snapshot, uint64_t shift)
{
    const struct ps_headers *headers = &snapshot->module->headers;
    const struct ps_pe_directory *table = &headers->directories[PS_PE_RELOCATIONS];
    struct ps_buffer *bytes = &snapshot->bytes;
    const uint64_t end = PS_MIN((uint64_t)table->rva + table->size, bytes->length);
    for (uint64_t block = table->rva, size; block < end && (size = ps_bytes_get(bytes, block + 4, 32)) >= 8;
         block += size) {
        const uint64_t page = ps_bytes_get(bytes, block, 32);
        for (uint64_t at = block + 8; at < PS_MIN(block + size, end); at += 2) {
            const uint64_t entry = ps_bytes_get(bytes, at, 16), place = page + entry % PAGE_BYTES;
            // A 64-bit module that is linked for low addresses may have both types.
            const uint64_t type = entry / PAGE_BYTES;
            const uint32_t bits = type == RELOCATION_64 ? 64 : 32;
            if (type == RELOCATION_32 || type == RELOCATION_64)
                ps_bytes_set(bytes, place, bits, ps_bytes_get(bytes, place, bits) + shift);
        }
    }
}

// Puts back what the loader overwrote with addresses, where the list of names is still beside it.
static void unbind_imports(struct ps_snapshot *snapshot)
{
    const struct ps_headers *headers = &snapshot->module->headers;
    struct ps_buffer *bytes = &snapshot->bytes;
    uint64_t budget = bytes->length;
    for (uint64_t at = headers->directories[PS_PE_IMPORTS].rva; at && ps_bytes_get(bytes, at + 12, 32);
         at += IMPORT_DESCRIPTOR_BYTES) {
        const uint64_t names = ps_bytes_get(bytes, at, 32), slots = ps_bytes_get(bytes, at + 16, 32);
        for (uint64_t offset = 0, entry; names && names != slots && budget > 0 &&
                                         (entry = ps_bytes_get(bytes, names + offset, headers->bits));
             offset += headers->bits / 8, budget--)
            ps_bytes_set(bytes, slots + offset, headers->bits, entry);
    }
}

static void copy_sections(struct ps_snapshot *snapshot)
{
    const struct ps_headers *headers = &snapshot->module->headers;
    ps_snapshot_extend(snapshot, headers->size);
    const struct ps_segment *last = &headers->segments[headers->segment_count - 1];
    if (snapshot->file)
        ps_snapshot_copy_file(snapshot, 0, 0, last->header_offset + SECTION_BYTES);
    else
        ps_snapshot_copy_memory(snapshot, 0, 0, last->header_offset + SECTION_BYTES);
    ps_snapshot_extend(snapshot, aligned(snapshot, headers->size));
    for (const struct ps_segment *segment = headers->segments; segment <= last; segment++) {
        ps_snapshot_copy_file(snapshot, segment->rva, segment->file_offset, segment->file_size);
        if (snapshot->is_from_memory)
            ps_snapshot_copy_memory(snapshot, segment->rva, segment->rva,
                                    aligned(snapshot, segment->memory_size));
    }
}

static void choose_base(struct ps_snapshot *snapshot)
{
    const struct ps_seen_module *module = snapshot->module;
    const struct ps_headers *headers = &module->headers;
    relocate(snapshot, headers->base - module->base);
    unbind_imports(snapshot);
    for (size_t i = 0; i < headers->segment_count; i++)
        if (ps_snapshot_is_code(snapshot, i))
            ps_snapshot_weigh_code(snapshot, &headers->segments[i], headers->segments[i].rva,
                                   headers->segments[i].memory_size);
    if (!snapshot->is_unpacked && snapshot->file)
        return;
    relocate(snapshot, module->base - headers->base);
    set_field(snapshot, headers->bits == 64 ? IMAGE_BASE_64 : IMAGE_BASE_32, headers->bits, module->base);
}

static void place_section(struct ps_snapshot *snapshot, uint64_t entry, uint64_t rva, uint64_t size)
{
    struct ps_buffer *bytes = &snapshot->bytes;
    const uint64_t room = rva < bytes->length ? bytes->length - rva : 0;
    ps_bytes_set(bytes, entry + VIRTUAL_SIZE, 32, size);
    ps_bytes_set(bytes, entry + RVA, 32, rva);
    ps_bytes_set(bytes, entry + RAW_SIZE, 32, PS_MIN(aligned(snapshot, size), room));
    ps_bytes_set(bytes, entry + RAW_OFFSET, 32, rva);
}

static void rewrite_headers(struct ps_snapshot *snapshot)
{
    const struct ps_headers *headers = &snapshot->module->headers;
    struct ps_buffer *bytes = &snapshot->bytes;
    for (size_t i = 0; i < headers->segment_count; i++) {
        const struct ps_segment *segment = &headers->segments[i];
        place_section(snapshot, segment->header_offset, segment->rva, segment->memory_size);
        uint64_t flags = ps_bytes_get(bytes, segment->header_offset + FLAGS, 32);
        if (flags & IS_UNINITIALISED)
            flags = (flags & ~(uint64_t)IS_UNINITIALISED) | HAS_DATA;
        if (snapshot->run_rvas[i])
            flags |= HAS_CODE | EXECUTES;
        ps_bytes_set(bytes, segment->header_offset + FLAGS, 32, flags);
    }
    set_field(snapshot, FILE_ALIGNMENT, 32, aligned(snapshot, 1));
    set_field(snapshot, HEADERS_SIZE, 32, headers->segments[0].rva);
    set_field(snapshot, CHECKSUM, 32, 0);
    set_directory(snapshot, PS_PE_CERTIFICATES, 0, 0);
    set_directory(snapshot, PS_PE_BOUND_IMPORTS, 0, 0);

    // A debug entry gives its data's RVA, and then its offset in the file.
    const struct ps_pe_directory *debug = &headers->directories[PS_PE_DEBUG];
    const uint64_t end = PS_MIN((uint64_t)debug->rva + debug->size, bytes->length);
    for (uint64_t at = debug->rva; at && at + DEBUG_ENTRY_BYTES <= end; at += DEBUG_ENTRY_BYTES)
        ps_bytes_set(bytes, at + 24, 32, ps_bytes_get(bytes, at + 20, 32));
}

static void append_imports(struct ps_snapshot *snapshot)
{
    const struct ps_headers *headers = &snapshot->module->headers;
    const struct ps_segment *last = &headers->segments[headers->segment_count - 1];
    struct ps_buffer *bytes = &snapshot->bytes;
    const uint64_t rva = bytes->length, entry = last->header_offset + SECTION_BYTES;
    uint32_t descriptor_bytes = 0;
    struct ps_buffer table = ps_snapshot_imports(snapshot, &descriptor_bytes);
    if (table.length == 0)
        return;
    ps_buffer_add(bytes, ps_buffer_text(&table));
    ps_snapshot_extend(snapshot, aligned(snapshot, bytes->length));
    if (entry + SECTION_BYTES <= PS_MIN(headers->segments[0].rva, rva)) {
        memcpy(bytes->bytes + entry, ".imports", 8);
        place_section(snapshot, entry, rva, table.length);
        ps_bytes_set(bytes, entry + FLAGS, 32, HAS_DATA | IS_READABLE);
        set_field(snapshot, SECTION_COUNT, 16, headers->segment_count + 1);
    } else {
        place_section(snapshot, last->header_offset, last->rva, bytes->length - last->rva);
    }
    set_field(snapshot, IMAGE_SIZE, 32, bytes->length);
    set_directory(snapshot, PS_PE_IMPORTS, rva, descriptor_bytes);
    ps_buffer_free(&table);
}

// The strings, which hold the longer names of symbols and sections,
// follow the symbols and start with their size.
static void append_symbols(struct ps_snapshot *snapshot)
{
    const struct ps_headers *headers = &snapshot->module->headers;
    const uint64_t offset = snapshot->bytes.length, size = (uint64_t)headers->symbol_count * SYMBOL_BYTES;
    const uint64_t start = headers->symbols_offset;
    if (!start || start + size + 4 > snapshot->file_size) {
        set_field(snapshot, SYMBOL_TABLE, 32, 0);
        set_field(snapshot, SYMBOL_COUNT, 32, 0);
        return;
    }
    ps_snapshot_extend(snapshot, offset + size + 4);
    ps_snapshot_copy_file(snapshot, offset, start, size + 4);
    const uint64_t strings_size =
        PS_MIN(ps_bytes_get(&snapshot->bytes, offset + size, 32), snapshot->file_size - start - size);
    ps_snapshot_extend(snapshot, offset + size + strings_size);
    ps_snapshot_copy_file(snapshot, offset + size, start + size, strings_size);
    set_field(snapshot, SYMBOL_TABLE, 32, offset);
}

void ps_snapshot_pe(struct ps_snapshot *snapshot)
{
    copy_sections(snapshot);
    if (snapshot->is_from_memory)
        choose_base(snapshot);
    rewrite_headers(snapshot);
    if (snapshot->is_from_memory)
        append_imports(snapshot);
    append_symbols(snapshot);
}
