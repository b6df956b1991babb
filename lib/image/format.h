// What the reader of one executable format is given, and must provide.
#ifndef PROFSTREAM_IMAGE_FORMAT_H
#define PROFSTREAM_IMAGE_FORMAT_H

#include "pe_headers.h"
#include "profstream/base/digest.h"
#include "profstream/image/identity.h"
#include "profstream/image/image.h"

#include <stdatomic.h>

enum { PS_PAGE_BYTES = 4096, PS_COFF_SYMBOL_BYTES = 18 };

struct ps_image_file {
    int descriptor;
    uint64_t size;
    atomic_bool is_failing, failed; // the first thread to fail fills in `failure`, and then sets the second
    struct ps_error failure;        // of the first read that failed
    size_t section_capacity, import_capacity, symbol_capacity, pointer_capacity;
    uint64_t name_bytes; // looked at so far

    struct ps_image *owner;
    struct ps_identity identity; // empty until it is asked for
    struct ps_sha256 sha256;     // the same
    bool has_tables, has_pointers;
    bool has_pdata;                // the records are those of .pdata, and not of .eh_frame
    struct ps_image_window window; // for the readers of the tables
    char **strings;                // the memory that symbols' names lie in
    size_t string_count, string_capacity;
    struct ps_cursor dynamic_names, gnu_hash; // ELF's .dynstr and .gnu.hash, which lie there too
    uint64_t raw_base; // in a raw dump of an ELF file, the address that its first byte stands for

    struct ps_headers pe; // without segments, since the image has the sections
};

// Returns an image whose file is open, and of which nothing is read yet, or NULL.
struct ps_image *ps_image_open_file(const char *path, struct ps_error *error);

// Like ps_image_read, at an offset in the file.
struct ps_cursor ps_image_read_file(const struct ps_image *image, uint64_t offset, size_t size,
                                    struct ps_buffer *scratch);

// Returns a copy of the NUL-terminated name at `va`, or NULL if there is none.
char *ps_image_read_name(const struct ps_image *image, uint64_t va);

// Fails if the section does not lie in the file, or past the limit. Set the image's base first.
bool ps_image_add_section(struct ps_image *image, const struct ps_section *section, struct ps_error *error);

// Sorts the sections, trims their overlaps and checks the limit on code. ps_image_read works from then on.
bool ps_image_seal_sections(struct ps_image *image, struct ps_error *error);

// Frees `strings` with the image, and returns it.
char *ps_image_own(struct ps_image *image, char *strings);

// Copies the names in. Returns false, and adds nothing, at the limit.
bool ps_image_add_import(struct ps_image *image, uint64_t slot, const char *module, const char *name);

// Counts `length` bytes of names, and says whether the file can honestly hold that many. Entries that all
// share one long name would otherwise take gigabytes.
bool ps_image_afford_name(struct ps_image *image, size_t length);

// Returns the NUL-terminated name at `offset` in a table of strings, or the empty text.
struct ps_text ps_image_name_in(struct ps_image *image, struct ps_cursor strings, uint64_t offset);

// These pass over an address that is not in the code, and anything past the limits. The name may be
// empty. Otherwise the image must own it, and a NUL follow it.
void ps_image_add_symbol(struct ps_image *image, uint64_t va, uint64_t size, struct ps_text name,
                         bool is_exported);
void ps_image_add_pointer(struct ps_image *image, uint64_t target);

// Sorts the symbols by address, with the best name for each first.
void ps_image_sort_symbols(struct ps_image *image);

// Adds the pointer that is stored at `va`. Returns false if there is no word there, or it is 0.
bool ps_image_add_pointer_at(struct ps_image *image, uint64_t va);

// Returns the image's file as a source, which lasts as long as the image.
struct ps_byte_source ps_image_source(const struct ps_image *image);

// Sets `is_raw_dump`, before the sections are read; and `dump_of`, after the imports are.
void ps_image_detect_raw_dump(struct ps_image *image);
void ps_image_read_trailer(struct ps_image *image);

// Each format fills `image` in the steps that image.h has. Its tables leave out the exports.
bool ps_pe_read(struct ps_image *image, struct ps_error *error);
void ps_pe_read_exports(struct ps_image *image);
void ps_pe_read_tables(struct ps_image *image);
void ps_pe_read_pointers(struct ps_image *image);

bool ps_elf_read(struct ps_image *image, struct ps_error *error);
void ps_elf_read_exports(struct ps_image *image);
void ps_elf_read_tables(struct ps_image *image);
void ps_elf_read_pointers(struct ps_image *image);

#endif
