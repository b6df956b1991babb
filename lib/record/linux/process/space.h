// A process's address space: its mappings, and the ELF and PE modules among them.
#ifndef PROFSTREAM_RECORD_LINUX_PROCESS_SPACE_H
#define PROFSTREAM_RECORD_LINUX_PROCESS_SPACE_H

#include "../../recording.h"

#include <pthread.h>
#include <sys/types.h>

struct ps_mapping {
    uint64_t start, end, offset, inode;
    bool is_readable, is_executable;
    struct ps_text path;
};

// Reads a line of /proc/PID/maps. The path points into it.
bool ps_mapping_parse(struct ps_text line, struct ps_mapping *mapping);

struct ps_loaded {
    uint64_t base, size, inode;
    uint64_t header_hash; // tells two builds apart, since a new file may get an old one's inode
    char *name, *path;    // `path` is one that we can open, or NULL
    bool is_module;       // if not, the file is only mapped as data
    bool is_new;          // it was no module at the reading before
    bool is_unread;       // it went as we looked, and may have come back
    bool is_pe, is_library;
    uint32_t bits;
    uint64_t preferred_base;
    uint64_t entry;                 // as loaded, or 0
    struct ps_code_range *sections; // that the headers give as code
    size_t section_count;
};

struct ps_space {
    int memory;           // the open /proc/PID/mem; borrowed
    uint64_t exe_base;    // where the kernel loaded the exe, or 0
    pid_t tid;            // through which it was last read
    pthread_mutex_t lock; // over the mappings, while they are replaced
    struct ps_buffer text;
    struct ps_mapping *mappings; // by address
    size_t mapping_count;
    struct ps_loaded *files; // by address
    size_t file_count;
    uint64_t readings; // so far
    uint64_t cost_us;  // in processor time, of the last reading of the mappings
};

void ps_space_free(struct ps_space *space);

// Reads the mappings anew through a live thread. Returns false, with none, if it has gone.
bool ps_space_read(struct ps_space *space, pid_t tid);

// Hashes a module's first bytes, which hold an ELF file's build id and a PE file's time of linking. Returns 0
// if neither is there. Any thread may call it.
uint64_t ps_space_hash_header(const struct ps_space *space, uint64_t base);

// Says whether a module is still in its place, which takes two system calls.
bool ps_space_still_has(const struct ps_space *space, const struct ps_loaded *module,
                        struct ps_buffer *scratch);

// Gives `recording` the modules and their code.
bool ps_space_emit(const struct ps_space *space, struct ps_recording *recording, struct ps_error *error);

// Says whether the process has exited or executed another program.
bool ps_space_is_gone(const struct ps_space *space);

// Each returns what holds `address`, or NULL.
const struct ps_mapping *ps_space_at(const struct ps_space *space, uint64_t address);
const struct ps_loaded *ps_space_module_at(const struct ps_space *space, uint64_t address);

bool ps_space_is_code(const struct ps_space *space, uint64_t address);

// Says whether the address may be in a module that the last reading failed to make out, or found half loaded.
bool ps_space_is_unread(const struct ps_space *space, uint64_t address);

// Returns the first mapping that ends above `address`, with no path, or a zeroed one. Unlike the other calls,
// this one may come from any thread.
struct ps_mapping ps_space_above(struct ps_space *space, uint64_t address);

#endif
