// Work that is too slow for a tick. It runs on a thread of its own, and within a budget of processor time.
#ifndef PROFSTREAM_RECORD_LINUX_OUTSIDE_JOB_H
#define PROFSTREAM_RECORD_LINUX_OUTSIDE_JOB_H

#include "../../system.h"

#include <stdatomic.h>

// Set the first two members, and zero the rest. The context is the job's alone while it is busy.
struct ps_job {
    void (*run)(void *context);
    void *context;

    struct ps_worker *worker; // or NULL, until it is first needed
    atomic_bool is_busy;
    bool is_closing;
    uint64_t paid_us; // by ps_clock_us: when the budget will have covered all that it has used
};

// Says whether it is idle, and has not overspent.
bool ps_job_is_ready(const struct ps_job *job);

// Runs a job that is ready once more, without waiting for it.
void ps_job_start(struct ps_job *job);

void ps_job_close(struct ps_job *job);

// For a job that compares two readings: sleeps for about as long as those need to differ.
void ps_job_pause(void);

#endif
