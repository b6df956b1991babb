// Turning a loaded module back into a file that a disassembler opens.
#ifndef PROFSTREAM_RECORD_DUMP_SNAPSHOT_H
#define PROFSTREAM_RECORD_DUMP_SNAPSHOT_H

#include "profstream/base/buffer.h"
#include "profstream/image/identity.h"

// A module as it was first seen. None of this changes, so any thread may read it.
struct ps_seen_module {
    uint64_t base, size;
    char *name, *path;             // `path` may be NULL
    struct ps_buffer encoded_name; // as a sample has it
    struct ps_headers headers;
    struct ps_identity identity;
    bool is_replaced; // a packer has put another module, with headers of its own, in place of its file
    bool has_file;    // the headers are those of the file at `path`, and not only of memory
};

struct ps_snapshot {
    const struct ps_seen_module *module;
    const struct ps_seen_module *const *neighbours; // all the process's modules, to name the imports
    size_t neighbour_count;
    struct ps_byte_source memory;      // from the module's base
    const struct ps_byte_source *file; // or NULL
    uint64_t file_size;
    const uint32_t *run_rvas; // by segment: where a thread was seen to run though it is no code, or 0

    struct ps_buffer bytes; // the new file
    bool is_from_memory;    // if not, the module has gone, and the bytes are its file's
    bool is_unpacked;       // its code is not its file's
    uint64_t code_hash;
};

// Each makes the bytes, from memory if `is_from_memory`, and sets `is_unpacked` and `code_hash`.
void ps_snapshot_pe(struct ps_snapshot *snapshot);
void ps_snapshot_elf(struct ps_snapshot *snapshot);

// Returns a table of imports that is to lie at the end of a PE's bytes, which it changes to agree, and sets
// the size of its descriptors. The table is empty if the module's own is enough.
struct ps_buffer ps_snapshot_imports(struct ps_snapshot *snapshot, uint32_t *descriptor_bytes);

// For those three.

// Lengthens the bytes with zeros.
void ps_snapshot_extend(struct ps_snapshot *snapshot, uint64_t length);

// Each copies into the bytes at `offset`, and leaves alone what cannot be read.
void ps_snapshot_copy_file(struct ps_snapshot *snapshot, uint64_t offset, uint64_t file_offset,
                           uint64_t size);
void ps_snapshot_copy_memory(struct ps_snapshot *snapshot, uint64_t offset, uint64_t rva, uint64_t size);

// Says whether the module is still where it was loaded.
bool ps_snapshot_is_loaded(const struct ps_snapshot *snapshot);

// Says whether a segment holds code, by its flags or because a thread ran there.
bool ps_snapshot_is_code(const struct ps_snapshot *snapshot, size_t index);

// Compares the `size` bytes at `offset` with the file's for this segment, and adds them to the hash.
void ps_snapshot_weigh_code(struct ps_snapshot *snapshot, const struct ps_segment *segment, uint64_t offset,
                            uint64_t size);

// Little-endian numbers of 16, 32 or 64 bits. Past the end, reading gives 0 and writing does nothing.
uint64_t ps_bytes_get(const struct ps_buffer *bytes, uint64_t offset, uint32_t bits);
void ps_bytes_set(struct ps_buffer *bytes, uint64_t offset, uint32_t bits, uint64_t value);
void ps_bytes_add(struct ps_buffer *bytes, uint32_t bits, uint64_t value);

#endif
