// The headers and the section table of a PE module, as Microsoft's "PE Format" lays them out.
#ifndef PROFSTREAM_IMAGE_PE_HEADERS_H
#define PROFSTREAM_IMAGE_PE_HEADERS_H

#include "profstream/image/headers.h"

enum {
    PS_PE_SECTION_BYTES = 40,
    PS_PE_SECTION_HAS_CODE = 0x20,
    PS_PE_SECTION_IS_DISCARDABLE = 0x2000000,
    PS_PE_SECTION_EXECUTES = 0x20000000,
};

enum ps_pe_fault { PS_PE_WHOLE, PS_PE_CUT_SHORT, PS_PE_NO_SIGNATURE, PS_PE_UNKNOWN_MAGIC };

// Fills all of `headers` but the segments. After a fault, it holds what was read until then.
enum ps_pe_fault ps_pe_headers_read(struct ps_headers *headers, const struct ps_byte_source *source);

struct ps_pe_section {
    char name[9];
    uint32_t flags;
    struct ps_segment segment;
};

// Takes the next entry from `table`, a cursor over the bytes at the headers' `sections_offset`.
struct ps_pe_section ps_pe_section_parse(const struct ps_headers *headers, struct ps_cursor *table);

#endif
