// Following the loader's list of a process's modules.
#ifndef PROFSTREAM_RECORD_WINDOWS_LOADER_H
#define PROFSTREAM_RECORD_WINDOWS_LOADER_H

#include "waits.h"
#include "win32.h"

// Set `process` and zero the rest.
struct ps_loader {
    HANDLE process;
    struct ps_waits waits;
    uint64_t head; // of the list
    struct ps_loaded *modules;
    size_t count, capacity;
    uint64_t glanced_us, walked_us;
};

void ps_loader_free(struct ps_loader *loader);

// Describes the exe, all but its main thread, with `hash` to hold its hash. Returns false while the process
// is too young to have a list.
bool ps_loader_program(struct ps_loader *loader, struct ps_recorded_program *program, struct ps_sha256 *hash);

// Tells `recording` of changes to the modules, if it is time to look.
bool ps_loader_refresh(struct ps_loader *loader, struct ps_recording *recording, struct ps_error *error);

#endif
