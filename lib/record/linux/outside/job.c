// Running slow work beside the ticks.
#include "job.h"

#include "../clock.h"

#include "profstream/base/alloc.h"

#include <poll.h>

enum {
    BUDGET_SHARE = 1000,  // a job may use one part in so many of a processor
    CREDIT_US = 20000000, // and may spend the budget of so long a time at once
    PAUSE_MS = 8,
};

static void serve(void *context)
{
    struct ps_job *job = context;
    for (uint64_t used_us = 0;;) {
        ps_worker_lock(job->worker);
        while (!job->is_busy && !job->is_closing)
            ps_worker_wait(job->worker);
        ps_worker_unlock(job->worker);
        if (!job->is_busy)
            return;
        job->run(job->context);
        const uint64_t before_us = used_us, now_us = ps_clock_us();
        used_us = ps_clock_own_cpu_us();
        job->paid_us = PS_MAX(job->paid_us, now_us) + (used_us - before_us) * BUDGET_SHARE;
        job->is_busy = false;
    }
}

bool ps_job_is_ready(const struct ps_job *job)
{
    return !job->is_busy && job->paid_us < ps_clock_us() + CREDIT_US;
}

void ps_job_start(struct ps_job *job)
{
    if (!job->worker && !ps_worker_start(&job->worker, serve, job, &(struct ps_error){0})) {
        job->worker = NULL;
        job->paid_us = UINT64_MAX;
        return;
    }
    ps_worker_lock(job->worker);
    job->is_busy = true;
    ps_worker_unlock(job->worker);
    ps_worker_wake(job->worker);
}

void ps_job_close(struct ps_job *job)
{
    if (!job->worker)
        return;
    ps_worker_lock(job->worker);
    job->is_closing = true;
    ps_worker_unlock(job->worker);
    ps_worker_wake(job->worker);
    ps_worker_join(job->worker);
}

void ps_job_pause(void)
{
    poll(NULL, 0, PAUSE_MS);
}
