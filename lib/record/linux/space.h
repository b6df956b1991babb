// A process's address space: its mappings, and the ELF and PE modules among them.
#ifndef PROFSTREAM_RECORD_LINUX_SPACE_H
#define PROFSTREAM_RECORD_LINUX_SPACE_H

#include "../recording.h"

#include <sys/types.h>

struct ps_mapping {
    uint64_t start, end, offset, inode;
    bool is_executable;
    struct ps_text path;
};

struct ps_loaded {
    uint64_t base, size, inode;
    char *name, *path; // `path` is one that we can open, or NULL
    bool is_module;    // if not, the file is only mapped as data
    bool is_new;       // it was no module at the reading before
    bool is_pe, is_library;
    uint32_t bits;
    uint64_t preferred_base;
    uint64_t entry;                 // as loaded, or 0
    struct ps_code_range *sections; // that the headers give as code
    size_t section_count;
};

enum { PS_VACATED_BASES = 4 };

struct ps_space {
    int memory;                         // the open /proc/PID/mem; borrowed
    uint64_t exe_base;                  // where the kernel loaded the exe, or 0
    pid_t tid;                          // through which it was last read
    uint64_t vacated[PS_VACATED_BASES]; // the latest bases from which a module was unloaded
    size_t vacated_count;               // so far
    struct ps_buffer text;
    struct ps_mapping *mappings; // by address
    size_t mapping_count, mapping_capacity;
    struct ps_loaded *files; // by address
    size_t file_count;
    uint64_t cost_us; // in processor time, of the last reading of the mappings
};

void ps_space_free(struct ps_space *space);

// Reads the mappings anew through a live thread. Returns false, with none, if it has gone.
bool ps_space_read(struct ps_space *space, pid_t tid);

// Says whether a module has given way to another since the last reading. That need not change the size of the
// space. Only the bases at which it has been seen before are looked at, for one system call each.
bool ps_space_has_swapped(const struct ps_space *space, struct ps_buffer *scratch);

// Tells `recording` of the modules and their code.
bool ps_space_tell(const struct ps_space *space, struct ps_recording *recording, struct ps_error *error);

// Says whether the process has exited or executed another program.
bool ps_space_is_gone(const struct ps_space *space);

// Returns the first mapping that ends above `address`, or NULL.
const struct ps_mapping *ps_space_above(const struct ps_space *space, uint64_t address);

// Returns the mapping that holds `address`, or NULL.
const struct ps_mapping *ps_space_at(const struct ps_space *space, uint64_t address);

#endif
