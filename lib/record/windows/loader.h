// Following the loader's list of a process's modules.
#ifndef PROFSTREAM_RECORD_WINDOWS_LOADER_H
#define PROFSTREAM_RECORD_WINDOWS_LOADER_H

#include "waits.h"
#include "win32.h"

// Set `process` and zero the rest.
struct ps_loader {
    HANDLE process;
    struct ps_waits waits;
    uint64_t head;                    // of the list
    struct ps_loader_module *modules; // by base; one that has left stays until another takes its place
    size_t count, capacity;
    uint64_t last_base; // of the module at the list's end
    uint64_t walked_us; // or 0 if the list is known to have changed since
    wchar_t *path;      // room for the longest
};

void ps_loader_free(struct ps_loader *loader);

// Describes the exe, all but its main thread, with `hash` to hold its hash. Returns false while the process
// is too young to have a list.
bool ps_loader_program(struct ps_loader *loader, struct ps_recorded_program *program, struct ps_sha256 *hash);

// Gives `recording` any changes to the modules. Call it before each tick.
bool ps_loader_refresh(struct ps_loader *loader, struct ps_recording *recording, struct ps_error *error);

// Says whether the list ends as it did. A module that has been loaded since would be at its end.
bool ps_loader_has_same_end(struct ps_loader *loader);

// Says whether the modules that a sample points into are those that `recording` knows, given whether the list
// had the same end when the stack was copied.
bool ps_loader_confirms(struct ps_loader *loader, const struct ps_thread_state *state, bool has_same_end);

#endif
