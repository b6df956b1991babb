// Records that are written once and then read any number of times. Past a few megabytes they move to an
// unlinked file in TMPDIR. The first failure sticks, and ps_spool_check reports it.
#ifndef PROFSTREAM_BASE_SPOOL_H
#define PROFSTREAM_BASE_SPOOL_H

#include "profstream/base/output.h"

// Zeroed, it is empty and ready.
struct ps_spool {
    struct ps_output file; // its buffer serves the writing, and then the reading
    char *name;            // of the file, once there is one
    bool is_read;
    size_t position; // in the buffer
    uint64_t count;  // records added, or read since the rewind
};

struct ps_spooled {
    unsigned kind;        // below 16
    struct ps_text bytes; // under 256 MiB; not aligned, and valid until the next is read
};

void ps_spool_free(struct ps_spool *spool);
void ps_spool_add(struct ps_spool *spool, unsigned kind, struct ps_text bytes);

// Ends the writing, and goes to the first record.
void ps_spool_rewind(struct ps_spool *spool);

// Returns false at the end, or after a failure.
bool ps_spool_next(struct ps_spool *spool, struct ps_spooled *record);

// The same, for a spool whose records all have `size` bytes, which it copies to `record`.
bool ps_spool_next_into(struct ps_spool *spool, void *record, size_t size);

bool ps_spool_check(const struct ps_spool *spool, struct ps_error *error);

#endif
