// Reading a module's identity.
//
// Linkers leave a mark of each build: an ELF build id, or a PE's timestamp, checksum and CodeView record. Any
// of them may be missing or fixed, as in a reproducible build, so the code is hashed too. Of a large segment
// only evenly spaced blocks are hashed, which keeps the recorder from stalling and still sees code
// that has moved.
#include "profstream/image/identity.h"

#include "profstream/base/alloc.h"
#include "profstream/base/buffer.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    BLOCK_BYTES = 64 << 10,
    MOST_BLOCKS = 16, // of a segment
    ELF_HEADER_BYTES = 64,
    NOTE_BUILD_ID = 3,
    LONGEST_BUILD_ID = 64,
    DEBUG_ENTRY_BYTES = 28,
    DEBUG_CODEVIEW = 2,
    CODEVIEW_HEADER_BYTES = 24,
    CODEVIEW_RSDS = 0x53445352,
};

static uint64_t padded(uint32_t size)
{
    return ((uint64_t)size + 3) / 4 * 4;
}

static bool add_build_id(struct ps_buffer *text, struct ps_cursor notes)
{
    while (ps_cursor_left(&notes) > 0) {
        const uint32_t name_size = ps_cursor_u32(&notes), size = ps_cursor_u32(&notes);
        const uint32_t type = ps_cursor_u32(&notes);
        const uint8_t *name = ps_cursor_take(&notes, padded(name_size));
        const uint8_t *id = ps_cursor_take(&notes, padded(size));
        if (notes.failed || type != NOTE_BUILD_ID || size == 0 || name_size != 4 ||
            memcmp(name, "GNU", 4) != 0)
            continue;
        ps_buffer_add_string(text, " build_id=");
        for (uint32_t i = 0; i < PS_MIN(size, LONGEST_BUILD_ID); i++)
            ps_buffer_format(text, "%02x", id[i]);
        return true;
    }
    return false;
}

static void add_elf_marks(struct ps_buffer *text, const struct ps_byte_source *source,
                          const struct ps_headers *headers)
{
    uint8_t bytes[1024];
    for (size_t i = 0; i < headers->note_count; i++) {
        const struct ps_segment *notes = &headers->notes[i];
        const size_t size = (size_t)PS_MIN(notes->file_size, sizeof bytes);
        if (add_build_id(text, ps_byte_source_read(source, headers, notes->rva, bytes, size)))
            return;
    }
}

void ps_guid_format(struct ps_buffer *text, struct ps_cursor *guid)
{
    ps_buffer_format(text, "%08" PRIX32, ps_cursor_u32(guid));
    for (int i = 0; i < 2; i++)
        ps_buffer_format(text, "%04X", ps_cursor_u16(guid));
    for (int i = 0; i < 8; i++)
        ps_buffer_format(text, "%02X", ps_cursor_u8(guid));
}

struct ps_cursor ps_codeview_read(const struct ps_byte_source *source, const struct ps_headers *headers,
                                  void *bytes, size_t capacity)
{
    uint8_t table[16 * DEBUG_ENTRY_BYTES];
    const struct ps_pe_directory *directory = &headers->directories[PS_PE_DEBUG];
    struct ps_cursor entries =
        ps_byte_source_read(source, headers, directory->rva, table, PS_MIN(directory->size, sizeof table));
    while (ps_cursor_left(&entries) >= DEBUG_ENTRY_BYTES) {
        ps_cursor_take(&entries, 12);
        const uint32_t type = ps_cursor_u32(&entries), size = ps_cursor_u32(&entries);
        const uint32_t rva = ps_cursor_u32(&entries);
        ps_cursor_u32(&entries);
        if (type != DEBUG_CODEVIEW)
            continue;
        struct ps_cursor record = ps_byte_source_read(source, headers, rva, bytes, PS_MIN(size, capacity));
        if (ps_cursor_left(&record) >= CODEVIEW_HEADER_BYTES && ps_cursor_u32(&record) == CODEVIEW_RSDS)
            return record;
    }
    return ps_cursor_of(NULL, 0);
}

static void add_pe_marks(struct ps_buffer *text, const struct ps_byte_source *source,
                         const struct ps_headers *headers)
{
    ps_buffer_format(text, " timestamp=0x%" PRIx32 " checksum=0x%" PRIx32, headers->timestamp,
                     headers->checksum);
    uint8_t bytes[CODEVIEW_HEADER_BYTES];
    struct ps_cursor record = ps_codeview_read(source, headers, bytes, sizeof bytes);
    if (ps_cursor_left(&record) == 0)
        return;
    ps_buffer_add_string(text, " codeview=");
    ps_guid_format(text, &record);
    ps_buffer_format(text, "%" PRIX32, ps_cursor_u32(&record));
}

uint64_t ps_code_hash(uint64_t hash, struct ps_cursor bytes)
{
    while (ps_cursor_left(&bytes) > 0) {
        const uint64_t word = ps_cursor_left(&bytes) >= 8 ? ps_cursor_u64(&bytes) : ps_cursor_u8(&bytes);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15) + 1;
        hash ^= hash >> 32;
    }
    return hash;
}

static uint64_t hash_code(const struct ps_byte_source *source, const struct ps_headers *headers)
{
    uint8_t *block = ps_resize(NULL, BLOCK_BYTES, 1);
    uint64_t hash = 0;
    for (size_t i = 0; i < headers->segment_count; i++) {
        const struct ps_segment *segment = &headers->segments[i];
        const uint64_t end = segment->rva + segment->file_size;
        const uint64_t step = PS_MAX(segment->file_size / MOST_BLOCKS, BLOCK_BYTES);
        // Stripping rewrites the ELF header, which may share a segment with the code.
        for (uint64_t rva = PS_MAX(segment->rva, ELF_HEADER_BYTES); segment->is_code && rva < end;
             rva += step) {
            const size_t size = (size_t)PS_MIN(BLOCK_BYTES, end - rva);
            hash = ps_code_hash(hash, ps_byte_source_read(source, headers, rva, block, size));
        }
    }
    free(block);
    return hash;
}

static struct ps_identity read_identity(const struct ps_byte_source *source, const struct ps_headers *headers,
                                        bool hashes_code)
{
    struct ps_buffer text = {0};
    if (headers->is_pe)
        add_pe_marks(&text, source, headers);
    else
        add_elf_marks(&text, source, headers);
    if (hashes_code)
        ps_buffer_format(&text, " code_hash=%016" PRIx64, hash_code(source, headers));
    struct ps_identity identity;
    snprintf(identity.text, sizeof identity.text, "%s", ps_buffer_string(&text) + (text.length > 0));
    ps_buffer_free(&text);
    return identity;
}

struct ps_identity ps_identity_read(const struct ps_byte_source *source, const struct ps_headers *headers)
{
    // The loader relocates a PE's code, so only its file gives the hash.
    return read_identity(source, headers, !headers->is_pe || !source->is_loaded);
}

struct ps_identity ps_identity_read_marks(const struct ps_byte_source *source,
                                          const struct ps_headers *headers)
{
    return read_identity(source, headers, false);
}

struct ps_text ps_identity_value(const char *identity, const char *key)
{
    struct ps_text rest = ps_text_of(identity);
    for (struct ps_text word; (word = ps_text_word(&rest)).length > 0;)
        if (ps_text_skip(&word, key) && ps_text_skip(&word, "="))
            return word;
    return (struct ps_text){0};
}

bool ps_dump_trailer_read(const struct ps_byte_source *file, uint64_t file_size,
                          char text[PS_DUMP_TRAILER_BYTES])
{
    char bytes[PS_DUMP_TRAILER_BYTES];
    struct ps_text rest = {bytes, sizeof bytes};
    if (file_size < sizeof bytes ||
        file->read(file->handle, file_size - sizeof bytes, bytes, sizeof bytes) != sizeof bytes ||
        !ps_text_skip(&rest, PS_DUMP_MARK))
        return false;
    memcpy(text, rest.bytes, rest.length);
    text[rest.length] = '\0';
    return true;
}

bool ps_code_windows_differ(const uint8_t *first, const uint8_t *second)
{
    size_t count = 0;
    for (size_t i = 0; i < PS_CODE_WINDOW_BYTES; i++)
        count += first[i] != second[i];
    return count * 4 >= (size_t)PS_CODE_WINDOW_BYTES * 3;
}
