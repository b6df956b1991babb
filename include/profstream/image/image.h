// An executable file or a memory dump of one. Every address here is at the image's preferred base.
#ifndef PROFSTREAM_IMAGE_IMAGE_H
#define PROFSTREAM_IMAGE_IMAGE_H

#include "profstream/base/buffer.h"
#include "profstream/base/cursor.h"
#include "profstream/base/error.h"

enum ps_image_format { PS_IMAGE_PE, PS_IMAGE_ELF };

struct ps_section {
    char name[32];
    uint64_t va;
    uint64_t memory_size;
    uint64_t size; // of the bytes that the file has for it, at most memory_size
    uint64_t file_offset;
    bool is_code;       // the file says that it holds code
    bool is_metadata;   // for the loader or a debugger: the program keeps no pointers there
    bool is_executable; // true of all code, and in a dump often of data too
};

// A pointer that the loader fills with a function of another module.
struct ps_import {
    uint64_t slot;
    char *module; // NULL where the format does not say
    char *name;   // NULL for an ordinal, or where a dump lost it
};

// A function that the image itself tells of: by an export or a symbol.
struct ps_symbol {
    uint64_t va;
    const char *name; // or NULL
    uint32_t size;    // or 0
    bool is_exported;
};

// An entry in the index of the unwind tables. unwind_tables.h reads the rest of it.
struct ps_unwind_record {
    uint32_t rva;   // of the code that it describes
    uint32_t place; // the RVA of the record
};

// Sections, imports, symbols and records are sorted by address; of several symbols at one address, the best
// name comes first. Sections do not overlap, and the image spans less than 4 GiB.
struct ps_image {
    char *path;
    enum ps_image_format format;
    uint32_t bits;
    bool is_library;
    bool is_position_independent; // its code holds no absolute address, and `pointers` is complete
    uint64_t base, size;          // as a loader maps it
    uint64_t entry;               // or 0
    uint64_t got;                 // the address that position-independent 32-bit code works from, or 0
    bool is_raw_dump;             // a copy of memory, whose headers still describe the file that was loaded
    char *dump_of;                // in a dump that ps-record made, the text of its trailer; otherwise NULL
    struct ps_section *sections;
    size_t section_count;
    struct ps_import *imports;
    size_t import_count;

    // Empty until ps_image_read_tables.
    struct ps_symbol *symbols;
    size_t symbol_count;
    struct ps_unwind_record *records;
    size_t record_count;

    // Empty until ps_image_read_pointers.
    uint64_t *pointers; // the addresses in its code that its relocations produce
    size_t pointer_count;

    struct ps_image_file *file;
};

// Reads the headers and the imports. The file stays open, and its bytes are read when they are asked for.
struct ps_image *ps_image_open(const char *path, struct ps_error *error);
void ps_image_destroy(struct ps_image *image);

// Each of these reads the first time that it is called, and passes over what is damaged.
void ps_image_read_tables(const struct ps_image *image);
void ps_image_read_pointers(const struct ps_image *image);

// Far quicker: reads only the exported symbols, in no order. It goes in place of ps_image_read_tables.
void ps_image_read_exports(const struct ps_image *image);

// Says, from an ELF file's hash table alone, whether it can have an export of this name.
bool ps_image_may_export(const struct ps_image *image, const char *name);

// Returns the section that has a byte for `va`, or NULL.
const struct ps_section *ps_image_section_at(const struct ps_image *image, uint64_t va);

// Says whether `va` has a byte in an executable section.
bool ps_image_is_code(const struct ps_image *image, uint64_t va);

// Says whether a loaded module of `size` bytes can be this image. Loaders round up to whole pages.
bool ps_image_has_size(const struct ps_image *image, uint64_t size);

// Returns the import whose pointer is at `slot`, or NULL.
const struct ps_import *ps_image_import_at(const struct ps_image *image, uint64_t slot);

// Reads up to `size` bytes at `va` into `scratch`, stopping at the end of their section, and returns a cursor
// over them. A failed read gives no bytes, and is remembered for ps_image_check.
struct ps_cursor ps_image_read(const struct ps_image *image, uint64_t va, size_t size,
                               struct ps_buffer *scratch);

// The bytes around the last place that was read, for reading what lies close together. Zeroed, it is empty.
struct ps_image_window {
    struct ps_buffer bytes;
    uint64_t va;
    bool ends_section;
};

// Like ps_image_read, but it reads ahead. The cursor is valid until the window's next use.
struct ps_cursor ps_image_read_near(const struct ps_image *image, uint64_t va, size_t size,
                                    struct ps_image_window *window);

// Fails if any read has failed, as when the file shrank.
bool ps_image_check(const struct ps_image *image, struct ps_error *error);

#endif
