// When each module is saved.
//
// A program may exit at any moment, and nothing says when it has finished unpacking, so the end of the
// recording is too late and its start too early. Each module is saved soon after it loads. The exe, and any
// module whose code is not its file's, is saved again at intervals that double, and sooner if a sample shows
// more changed code. At the end every module that is still loaded is looked at once more. One that left
// before its turn is made from its file.
#include "dumper.h"

#include "../system.h"
#include "access.h"
#include "folder.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"

enum {
    SETTLING_US = 250000, // from loading a library to saving it, so that its start-up code has run
    FIRST_INTERVAL_US = 50000,
    REST_SHARE = 50, // a module that keeps changing takes one part in this many of the thread's time
};

#define NEVER UINT64_MAX

struct job {
    const struct ps_seen_module *module;
    bool is_exe;

    // Under the lock.
    uint64_t due_us;
    uint64_t routine_us, interval_us; // of the saves that no sample asked for
    uint64_t rested_us;
    bool has_changed, is_dropped, has_had_last_turn;
    uint32_t run_rvas[PS_MAX_SEGMENTS];

    // Only the thread changes these.
    bool is_saved, is_from_memory, is_unpacked, has_failed;
    uint64_t code_hash;
    struct ps_sha256 sha256;
};

struct ps_dumper {
    const char *folder;
    const struct ps_byte_source *memory;
    struct ps_worker *worker;
    struct ps_error failure; // the first, or empty

    // Under the lock.
    struct job **jobs;
    size_t count, capacity;
    uint64_t due_us; // the earliest
    bool is_stopping;
};

// The file counts only if it is still the build that was loaded.
static bool open_own_file(const struct ps_seen_module *module, struct ps_byte_source *file, uint64_t *size)
{
    if (!module->has_file || !ps_byte_source_open_file(file, module->path, size))
        return false;
    struct ps_headers headers;
    if (*size <= PS_MAX_DUMP_BYTES && ps_headers_read(&headers, file) &&
        strcmp(ps_identity_read(file, &headers).text, module->identity.text) == 0)
        return true;
    ps_byte_source_close(file);
    *size = 0;
    return false;
}

static void take_snapshot(struct ps_snapshot *snapshot)
{
    if (snapshot->module->headers.is_pe)
        ps_snapshot_pe(snapshot);
    else
        ps_snapshot_elf(snapshot);
}

// Returns false if there is nothing new to save.
static bool take_whole_snapshot(const struct job *job, struct ps_snapshot *snapshot)
{
    // If the module leaves while it is read, part of it is missing.
    if (snapshot->is_from_memory) {
        take_snapshot(snapshot);
        if (ps_snapshot_is_loaded(snapshot))
            return true;
    }
    if (job->is_saved || !snapshot->file)
        return false;
    snapshot->bytes.length = 0;
    snapshot->is_from_memory = snapshot->is_unpacked = false;
    take_snapshot(snapshot);
    return true;
}

static uint64_t size_to_save(const struct ps_headers *headers)
{
    uint64_t size = headers->is_pe ? headers->size : 0;
    for (size_t i = 0; !headers->is_pe && i < headers->segment_count; i++)
        size = PS_MAX(size, headers->segments[i].file_offset + headers->segments[i].file_size);
    return size;
}

// With `is_forced`, it is written although its code has not changed, for the sake of its imports and data.
static bool save(const struct ps_dumper *dumper, struct job *job, struct ps_snapshot *snapshot,
                 bool is_forced, struct ps_error *error)
{
    const struct ps_seen_module *module = job->module;
    if (size_to_save(&module->headers) > PS_MAX_DUMP_BYTES)
        return ps_fail(error, "it is larger than the limit of %d MiB", PS_MAX_DUMP_BYTES >> 20);
    struct ps_byte_source file;
    snapshot->is_from_memory = snapshot->is_from_memory && ps_snapshot_is_loaded(snapshot);
    if (job->is_saved && !snapshot->is_from_memory)
        return true;
    snapshot->file = open_own_file(module, &file, &snapshot->file_size) ? &file : NULL;
    const bool is_taken = take_whole_snapshot(job, snapshot);
    const bool has_file = snapshot->file != NULL;
    if (has_file)
        ps_byte_source_close(&file);
    snapshot->file = NULL;
    // The vDSO has no file to fall back on, and is lost with every program
    // that ends or executes another soon.
    if (!is_taken && !module->path && strcmp(module->name, "vdso") == 0)
        return true;
    if (!is_taken)
        return job->is_saved || ps_fail(error, "it was unloaded too soon, and its file has gone");
    if (job->is_saved && !is_forced && snapshot->code_hash == job->code_hash)
        return true;
    snapshot->is_unpacked |= module->is_replaced;
    if ((has_file || module->is_replaced) && !job->sha256.hex[0] &&
        !ps_sha256_of_file(module->path, &job->sha256, error))
        return false;
    if (!ps_dump_folder_save(dumper->folder, snapshot, &job->sha256, error))
        return false;
    job->is_saved = true;
    job->is_from_memory = snapshot->is_from_memory;
    job->is_unpacked |= snapshot->is_unpacked;
    job->code_hash = snapshot->code_hash;
    return true;
}

// Comes and goes with the lock held, but gives it up for the work.
static void run_job(struct ps_dumper *dumper, struct job *job)
{
    const uint64_t start_us = ps_clock_us();
    const bool is_routine = dumper->is_stopping || start_us >= job->routine_us;
    const bool is_forced = is_routine && (job->is_exe || job->is_unpacked);
    uint32_t run_rvas[PS_MAX_SEGMENTS];
    memcpy(run_rvas, job->run_rvas, sizeof run_rvas);
    const struct ps_seen_module **neighbours = ps_alloc(dumper->count, sizeof(struct ps_seen_module *));
    struct ps_snapshot snapshot = {job->module, neighbours, .memory = *dumper->memory, .run_rvas = run_rvas,
                                   .is_from_memory = !job->is_dropped};
    snapshot.memory.start = job->module->base;
    for (size_t i = 0; i < dumper->count; i++)
        if (!dumper->jobs[i]->is_dropped)
            neighbours[snapshot.neighbour_count++] = dumper->jobs[i]->module;
    job->due_us = NEVER;
    job->has_had_last_turn = dumper->is_stopping;
    ps_worker_unlock(dumper->worker);

    struct ps_error error = {0};
    job->has_failed = !save(dumper, job, &snapshot, is_forced, &error);
    if (job->has_failed && !dumper->failure.message[0])
        ps_fail_placed(&dumper->failure, "cannot dump %s: %s", job->module->name, error.message);
    ps_buffer_free(&snapshot.bytes);
    free(neighbours);
    const uint64_t end_us = ps_clock_us();

    ps_worker_lock(dumper->worker);
    job->rested_us = end_us + REST_SHARE * (end_us - start_us);
    if (is_routine) {
        job->routine_us = end_us + job->interval_us;
        job->interval_us *= 2;
    }
    if (snapshot.is_from_memory && (job->is_exe || job->is_unpacked))
        job->due_us = PS_MIN(job->due_us, job->routine_us);
}

static struct job *next_job(struct ps_dumper *dumper)
{
    struct job *first = NULL;
    for (size_t i = 0; i < dumper->count; i++) {
        struct job *job = dumper->jobs[i];
        if (!job->has_had_last_turn && (!first || job->due_us < first->due_us))
            first = job;
    }
    dumper->due_us = first ? first->due_us : NEVER;
    return dumper->is_stopping || dumper->due_us <= ps_clock_us() ? first : NULL;
}

static void run(void *context)
{
    struct ps_dumper *dumper = context;
    ps_worker_lock(dumper->worker);
    for (struct job *job; (job = next_job(dumper)) || !dumper->is_stopping;) {
        if (job)
            run_job(dumper, job);
        else
            ps_worker_wait(dumper->worker);
    }
    ps_worker_unlock(dumper->worker);
}

struct ps_dumper *ps_dumper_start(const char *folder, const struct ps_byte_source *memory,
                                  struct ps_error *error)
{
    struct ps_dumper *dumper = ps_alloc(1, sizeof *dumper);
    dumper->folder = folder;
    dumper->memory = memory;
    if (ps_worker_start(&dumper->worker, run, dumper, error))
        return dumper;
    free(dumper);
    return NULL;
}

static void schedule(struct ps_dumper *dumper, struct job *job, uint64_t due_us)
{
    job->due_us = PS_MIN(job->due_us, due_us);
    dumper->due_us = PS_MIN(dumper->due_us, due_us);
}

void ps_dumper_add(struct ps_dumper *dumper, const struct ps_seen_module *module, bool is_exe)
{
    struct job *job = ps_alloc(1, sizeof *job);
    *job = (struct job){module, is_exe, .due_us = NEVER, .interval_us = FIRST_INTERVAL_US};
    ps_worker_lock(dumper->worker);
    dumper->jobs = ps_grow(dumper->jobs, &dumper->capacity, dumper->count + 1, sizeof(struct job *));
    dumper->jobs[dumper->count++] = job;
    schedule(dumper, job, ps_clock_us() + (is_exe || !module->has_file ? 0 : SETTLING_US));
    ps_worker_unlock(dumper->worker);
}

static struct job *job_of(const struct ps_dumper *dumper, const struct ps_seen_module *module)
{
    size_t index = dumper->count - 1;
    while (dumper->jobs[index]->module != module)
        index--;
    return dumper->jobs[index];
}

void ps_dumper_drop(struct ps_dumper *dumper, const struct ps_seen_module *module)
{
    ps_worker_lock(dumper->worker);
    job_of(dumper, module)->is_dropped = true;
    ps_worker_unlock(dumper->worker);
}

void ps_dumper_note_change(struct ps_dumper *dumper, const struct ps_seen_module *module, uint32_t rva,
                           bool has_run)
{
    const struct ps_segment *segment = ps_headers_segment_at(&module->headers, rva);
    ps_worker_lock(dumper->worker);
    struct job *job = job_of(dumper, module);
    if (has_run && segment && (!segment->is_code || rva - segment->rva >= segment->file_size)) {
        uint32_t *run_rva = &job->run_rvas[segment - module->headers.segments];
        *run_rva = PS_MAX(*run_rva, rva);
    }
    // The first sign of unpacking goes before everything else.
    if (!job->has_changed) {
        job->has_changed = true;
        job->routine_us = job->rested_us = 0;
        job->interval_us = FIRST_INTERVAL_US;
    }
    schedule(dumper, job, job->rested_us);
    ps_worker_unlock(dumper->worker);
}

void ps_dumper_tick(struct ps_dumper *dumper, uint64_t now_us)
{
    ps_worker_lock(dumper->worker);
    if (dumper->due_us <= now_us)
        ps_worker_wake(dumper->worker);
    ps_worker_unlock(dumper->worker);
}

void ps_dumper_stop(struct ps_dumper *dumper)
{
    ps_worker_lock(dumper->worker);
    dumper->is_stopping = true;
    ps_worker_wake(dumper->worker);
    ps_worker_unlock(dumper->worker);
}

void ps_dumper_finish(struct ps_dumper *dumper, struct ps_dump_tally *tally)
{
    ps_dumper_stop(dumper);
    ps_worker_join(dumper->worker);
    for (size_t i = 0; i < dumper->count; i++) {
        const struct job *job = dumper->jobs[i];
        tally->saved += job->is_saved;
        tally->unpacked += job->is_unpacked;
        tally->from_file += job->is_saved && !job->is_from_memory;
        tally->failed += job->has_failed;
        free(dumper->jobs[i]);
    }
    if (!tally->failure.message[0])
        tally->failure = dumper->failure;
    free(dumper->jobs);
    free(dumper);
}
