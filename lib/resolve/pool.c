// The blocks form a ring. Each is filled, submitted, taken by a thread, resolved and delivered, and all but
// the resolving happens in the order of the stream. So each thread meets its samples in that order too, and
// the first sample to show a function is always one that has its label as fresh.
//
// The caller's thread takes a block itself whenever it would otherwise wait. Another thread is started only
// when blocks are piling up, so a slow input is resolved on one.
#include "pool.h"

#include "profstream/base/alloc.h"

#include <pthread.h>

enum {
    // Waking a thread can take as long as several blocks do. So one is woken only for several, and the
    // ring has room for the caller to go on in the meantime.
    BLOCKS_WORTH_WAKING = 4,
    SPARE_BLOCKS = 12,
    BLOCKS_A_JOB = 2,
    FIRST_BLOCK_ITEMS = 16, // small blocks at the start let the threads analyse different modules at once
};

struct job {
    struct ps_pool *pool;
    struct ps_workspace *workspace;
    pthread_t thread;
};

struct place {
    struct ps_block *block; // NULL until it is first needed
    bool is_resolved;
};

struct ps_pool {
    struct ps_pool_options options;
    struct ps_error warnings;
    struct job *jobs; // the caller's is the first
    uint32_t job_count;
    struct ps_block *filling;
    uint32_t item_limit; // of that block
    uint64_t delivered;
    bool has_full_workspace;

    pthread_mutex_t lock; // over the rest
    pthread_cond_t was_submitted, was_resolved;
    struct place *ring;
    uint32_t ring_size;
    uint64_t submitted, taken;
    uint32_t idle_count;
    bool has_ended;
};

static struct place *place_of(const struct ps_pool *pool, uint64_t number)
{
    return &pool->ring[number % pool->ring_size];
}

// Call this with the lock held, and a block to take.
static void resolve_next(struct job *job)
{
    struct ps_pool *pool = job->pool;
    struct place *place = place_of(pool, pool->taken++);
    pthread_mutex_unlock(&pool->lock);
    ps_block_resolve(place->block, job->workspace, pool->options.formats_lines);
    pthread_mutex_lock(&pool->lock);
    place->is_resolved = true;
    pthread_cond_signal(&pool->was_resolved);
}

static void *run(void *context)
{
    struct job *job = context;
    struct ps_pool *pool = job->pool;
    pthread_mutex_lock(&pool->lock);
    while (!pool->has_ended) {
        if (pool->taken < pool->submitted) {
            resolve_next(job);
            continue;
        }
        pool->idle_count++;
        pthread_cond_wait(&pool->was_submitted, &pool->lock);
        pool->idle_count--;
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

// Where the system allows no more threads, those that run do the work.
static void add_job(struct ps_pool *pool)
{
    struct job *job = &pool->jobs[pool->job_count];
    *job = (struct job){
        pool, .workspace = ps_workspace_create(pool->options.space, pool->options.roots, &pool->warnings)};
    if (pool->job_count == 0 || pthread_create(&job->thread, NULL, run, job) == 0) {
        pool->job_count++;
        return;
    }
    ps_workspace_destroy(job->workspace);
    pool->options.jobs = pool->job_count;
}

static void start_filling(struct ps_pool *pool)
{
    struct place *place = place_of(pool, pool->submitted);
    if (!place->block)
        place->block = ps_alloc(1, sizeof *place->block);
    pool->filling = place->block;
    pool->filling->failure.warn = pool->warnings.warn;
    ps_block_clear(pool->filling);
}

struct ps_pool *ps_pool_create(struct ps_pool_options options, const struct ps_error *error)
{
    struct ps_pool *pool = ps_alloc(1, sizeof *pool);
    *pool = (struct ps_pool){
        .options = options,
        .warnings.warn = error->warn,
        .jobs = ps_alloc(options.jobs, sizeof *pool->jobs),
        .item_limit = FIRST_BLOCK_ITEMS,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .was_submitted = PTHREAD_COND_INITIALIZER,
        .was_resolved = PTHREAD_COND_INITIALIZER,
        .ring_size = options.jobs == 1 ? 1 : SPARE_BLOCKS + options.jobs * BLOCKS_A_JOB,
    };
    pool->ring = ps_alloc(pool->ring_size, sizeof *pool->ring);
    add_job(pool);
    start_filling(pool);
    return pool;
}

void ps_pool_destroy(struct ps_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->has_ended = true;
    pthread_cond_broadcast(&pool->was_submitted);
    pthread_mutex_unlock(&pool->lock);
    for (uint32_t i = 0; i < pool->job_count; i++) {
        if (i > 0)
            pthread_join(pool->jobs[i].thread, NULL);
        ps_workspace_destroy(pool->jobs[i].workspace);
    }
    for (uint32_t i = 0; i < pool->ring_size; i++) {
        if (pool->ring[i].block)
            ps_block_free(pool->ring[i].block);
        free(pool->ring[i].block);
    }
    pthread_cond_destroy(&pool->was_resolved);
    pthread_cond_destroy(&pool->was_submitted);
    pthread_mutex_destroy(&pool->lock);
    free(pool->ring);
    free(pool->jobs);
    free(pool);
}

// Delivers the blocks that are ready, and goes on until no more than `most_left` remain. Call it with the
// lock held.
static bool deliver(struct ps_pool *pool, uint64_t most_left, struct ps_error *error)
{
    bool ok = true;
    while (pool->delivered < pool->submitted) {
        struct place *oldest = place_of(pool, pool->delivered);
        if (oldest->is_resolved) {
            pthread_mutex_unlock(&pool->lock);
            ok = ok && pool->options.deliver(pool->options.context, oldest->block, error);
            pthread_mutex_lock(&pool->lock);
            pool->has_full_workspace |= oldest->block->has_filled_workspace;
            oldest->is_resolved = false;
            pool->delivered++;
        } else if (ok && pool->submitted - pool->delivered <= most_left) {
            break;
        } else if (pool->taken < pool->submitted) {
            resolve_next(pool->jobs);
        } else {
            pthread_cond_wait(&pool->was_resolved, &pool->lock);
        }
    }
    return ok;
}

// Call this with the lock held.
static bool empty_full_workspaces(struct ps_pool *pool, struct ps_error *error)
{
    const bool ok = deliver(pool, 0, error);
    for (uint32_t i = 0; i < pool->job_count; i++)
        if (ps_workspace_is_full(pool->jobs[i].workspace))
            ps_workspace_free_stacks(pool->jobs[i].workspace);
    pool->has_full_workspace = false;
    return ok;
}

static bool submit(struct ps_pool *pool, bool drains, struct ps_error *error)
{
    pthread_mutex_lock(&pool->lock);
    pool->submitted += pool->filling->count > 0;
    const bool needs_help = !drains && pool->submitted - pool->taken >= BLOCKS_WORTH_WAKING;
    if (needs_help && pool->idle_count > 0)
        pthread_cond_signal(&pool->was_submitted);
    else if (needs_help && pool->job_count < pool->options.jobs)
        add_job(pool);
    bool ok = deliver(pool, drains ? 0 : pool->ring_size - 1, error);
    if (pool->has_full_workspace)
        ok = empty_full_workspaces(pool, error) && ok;
    start_filling(pool);
    pthread_mutex_unlock(&pool->lock);
    return ok;
}

bool ps_pool_drain(struct ps_pool *pool, struct ps_error *error)
{
    return submit(pool, true, error);
}

bool ps_pool_add_sample(struct ps_pool *pool, const struct ps_sample *sample, struct ps_error *error)
{
    if (pool->filling->count < pool->item_limit && ps_block_add_sample(pool->filling, sample))
        return true;
    pool->item_limit = PS_MIN(pool->item_limit + FIRST_BLOCK_ITEMS, PS_BLOCK_ITEMS);
    return submit(pool, false, error) && ps_block_add_sample(pool->filling, sample);
}

bool ps_pool_add_note(struct ps_pool *pool, const struct ps_note *note, struct ps_error *error)
{
    return ps_block_add_note(pool->filling, note) ||
           (submit(pool, false, error) && ps_block_add_note(pool->filling, note));
}

void ps_pool_forget_addresses(struct ps_pool *pool, struct ps_address_range range)
{
    for (uint32_t i = 0; i < pool->job_count; i++)
        ps_workspace_forget_addresses(pool->jobs[i].workspace, range);
}

void ps_pool_forget_stacks(struct ps_pool *pool)
{
    for (uint32_t i = 0; i < pool->job_count; i++)
        ps_workspace_forget_stacks(pool->jobs[i].workspace);
}
