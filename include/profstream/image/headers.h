// The headers of a PE or ELF module, wherever it is: in its file, or loaded in a process. Unlike an image,
// this needs no library and no file, so the recorder uses it on every system.
// An RVA counts from the first header.
#ifndef PROFSTREAM_IMAGE_HEADERS_H
#define PROFSTREAM_IMAGE_HEADERS_H

#include "profstream/base/cursor.h"

// Where a module's bytes come from.
struct ps_byte_source {
    size_t (*read)(intptr_t handle, uint64_t place, void *bytes, size_t size); // returns how many it read
    intptr_t handle;
    uint64_t start; // the place of the first header
    bool is_loaded; // the bytes lie at their RVAs, not at their offsets in the file
};

// A PE section, or an ELF segment.
struct ps_segment {
    uint64_t rva, memory_size;
    uint64_t file_offset, file_size;
    uint64_t header_offset; // of its entry in the table
    bool is_code, is_writable;
};

enum { PS_MAX_SEGMENTS = 96, PS_MAX_NOTE_SEGMENTS = 8 };

enum ps_pe_directory_index {
    PS_PE_EXPORTS = 0,
    PS_PE_IMPORTS = 1,
    PS_PE_CERTIFICATES = 4,
    PS_PE_RELOCATIONS = 5,
    PS_PE_DEBUG = 6,
    PS_PE_TLS = 9,
    PS_PE_BOUND_IMPORTS = 11,
    PS_PE_DELAY_IMPORTS = 13,
    PS_PE_DIRECTORY_COUNT = 16,
};

struct ps_pe_directory {
    uint32_t rva, size;
};

struct ps_headers {
    bool is_pe, is_library;
    uint32_t bits;
    uint64_t base, size; // as preferred
    uint64_t entry_rva;
    struct ps_segment segments[PS_MAX_SEGMENTS];
    size_t segment_count;

    // ELF only.
    struct ps_segment notes[PS_MAX_NOTE_SEGMENTS];
    size_t note_count;

    // PE only.
    uint16_t machine, magic, section_count;
    uint64_t optional_offset, sections_offset;
    uint32_t signature_offset, directories_offset, directory_count;
    uint32_t timestamp, checksum, file_alignment;
    uint32_t symbols_offset, symbol_count;
    struct ps_pe_directory directories[PS_PE_DIRECTORY_COUNT];
};

// Returns false unless the headers are whole, and those of a module of less than 4 GiB.
bool ps_headers_read(struct ps_headers *headers, const struct ps_byte_source *source);

// Returns the segment that holds `rva` when loaded, or NULL.
const struct ps_segment *ps_headers_segment_at(const struct ps_headers *headers, uint64_t rva);

// Reads the bytes at `rva`, no further than their segment goes, and returns a cursor over those it got.
struct ps_cursor ps_byte_source_read(const struct ps_byte_source *source, const struct ps_headers *headers,
                                     uint64_t rva, void *bytes, size_t size);

#endif
