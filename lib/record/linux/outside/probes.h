// Slow looks at why a thread that is ready to run gets nowhere. Each is the work of a job.
#ifndef PROFSTREAM_RECORD_LINUX_OUTSIDE_PROBES_H
#define PROFSTREAM_RECORD_LINUX_OUTSIDE_PROBES_H

#include "job.h"

#include "profstream/stream/note.h"

#include <sys/types.h>

// The context of either job.
struct ps_probe {
    pid_t pid, tid;
    atomic_bool is_wanted;     // the thread has not blocked since the job began
    struct ps_note_draft note; // the job adds its keys, if it finds something
};

// rival.c: finds the process that is using the processor that the thread is queued for, for a `#rival` note.
void ps_probe_rival(void *context);

// transfer.c: finds the file that the thread is reading or writing without blocking, for an `#io` note.
void ps_probe_transfer(void *context);

#endif
