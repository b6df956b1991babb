// What tells one build of a module from another, and a module's file from the code that ran.
#ifndef PROFSTREAM_IMAGE_IDENTITY_H
#define PROFSTREAM_IMAGE_IDENTITY_H

#include "profstream/base/buffer.h"
#include "profstream/image/headers.h"

// An identity is text: the `key=value` words of a `#build` note, as profstream(5) lists them.
struct ps_identity {
    char text[256];
};

struct ps_identity ps_identity_read(const struct ps_byte_source *source, const struct ps_headers *headers);

// The same with only the linker's marks, and no hash of the code. The text may be empty.
struct ps_identity ps_identity_read_marks(const struct ps_byte_source *source,
                                          const struct ps_headers *headers);

// Returns the value of a key, or the empty text. `identity` may be NULL.
struct ps_text ps_identity_value(const char *identity, const char *key);

// Reads a PE file's CodeView record into `bytes`. Returns a cursor at its PDB's GUID, which the age and the
// path follow, or an empty one.
struct ps_cursor ps_codeview_read(const struct ps_byte_source *source, const struct ps_headers *headers,
                                  void *bytes, size_t capacity);

// Takes a GUID, and adds it as a symbol store writes it.
enum { PS_GUID_BYTES = 16 };
void ps_guid_format(struct ps_buffer *text, struct ps_cursor *guid);

// A dump that ps-record made ends with this many bytes of text: the mark, then the identity and `sha256` of
// the file that was loaded, then `unpacked=1` if its code is not that file's, then NULs.
enum { PS_DUMP_TRAILER_BYTES = 512 };
#define PS_DUMP_MARK "profstream-dump "

// Reads the text after the mark, in a file of `file_size` bytes. Returns false if the file is no such dump.
bool ps_dump_trailer_read(const struct ps_byte_source *file, uint64_t file_size,
                          char text[PS_DUMP_TRAILER_BYTES]);

// Code is compared in windows of this size. Relocation or a hook changes less than half of one, while packing
// or encryption changes nearly all of it.
enum { PS_CODE_WINDOW_BYTES = 32 };
bool ps_code_windows_differ(const uint8_t *first, const uint8_t *second);

// A quick hash that is the same on every system. Start with 0, and pass each result to the next call.
uint64_t ps_code_hash(uint64_t hash, struct ps_cursor bytes);

#endif
