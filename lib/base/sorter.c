// A merge sort over spools.
#include "profstream/base/sorter.h"

#include "profstream/base/alloc.h"

enum { BATCH_BYTES = 8 << 20, LEVELS = 64 };

struct ps_sorter {
    size_t record_size;
    int (*compare)(const void *, const void *);
    uint64_t limit;
    struct ps_buffer batch;
    uint64_t batch_count;
    struct ps_spool runs[LEVELS]; // run N holds 2^N batches, while bit N of their count is set
    void *left, *right;           // aligned copies of the records that a merge compares
};

struct ps_sorter *ps_sorter_create(size_t record_size, int (*compare)(const void *, const void *),
                                   uint64_t limit)
{
    struct ps_sorter *sorter = ps_alloc(1, sizeof *sorter);
    *sorter = (struct ps_sorter){.record_size = record_size,
                                 .compare = compare,
                                 .limit = limit,
                                 .left = ps_alloc(1, record_size),
                                 .right = ps_alloc(1, record_size)};
    return sorter;
}

// Moves `newer` over `spool`, unless that has a failure to report.
static void replace(struct ps_spool *spool, struct ps_spool *newer)
{
    ps_spool_free(spool->file.failure ? newer : spool);
    if (!spool->file.failure)
        *spool = *newer;
}

// Moves the records of `other` into `run`.
static void merge(const struct ps_sorter *sorter, struct ps_spool *run, struct ps_spool *other)
{
    struct ps_spool merged = {0};
    const size_t size = sorter->record_size;
    ps_spool_rewind(run);
    ps_spool_rewind(other);
    bool has_left = ps_spool_next_into(run, sorter->left, size);
    bool has_right = ps_spool_next_into(other, sorter->right, size);
    while ((has_left || has_right) && merged.count < sorter->limit) {
        const bool is_left = has_left && (!has_right || sorter->compare(sorter->left, sorter->right) < 0);
        ps_spool_add(&merged, 0, (struct ps_text){is_left ? sorter->left : sorter->right, size});
        if (is_left)
            has_left = ps_spool_next_into(run, sorter->left, size);
        else
            has_right = ps_spool_next_into(other, sorter->right, size);
    }
    replace(other, &merged);
    replace(run, other);
}

static struct ps_spool take_batch(struct ps_sorter *sorter)
{
    struct ps_spool run = {0};
    const size_t size = sorter->record_size, count = sorter->batch.length / size;
    ps_sort(sorter->batch.bytes, count, size, sorter->compare);
    for (size_t i = 0; i < count && i < sorter->limit; i++)
        ps_spool_add(&run, 0, (struct ps_text){sorter->batch.bytes + i * size, size});
    sorter->batch.length = 0;
    return run;
}

void ps_sorter_add(struct ps_sorter *sorter, const void *record)
{
    ps_buffer_add(&sorter->batch, (struct ps_text){record, sorter->record_size});
    if (sorter->batch.length < BATCH_BYTES)
        return;
    struct ps_spool run = take_batch(sorter);
    size_t level = 0;
    for (; sorter->batch_count >> level & 1; level++)
        merge(sorter, &run, &sorter->runs[level]);
    sorter->runs[level] = run;
    sorter->batch_count++;
}

void ps_sorter_finish(struct ps_sorter *sorter, struct ps_spool *sorted)
{
    *sorted = take_batch(sorter);
    for (size_t level = 0; level < LEVELS; level++)
        if (sorter->batch_count >> level & 1)
            merge(sorter, sorted, &sorter->runs[level]);
    ps_spool_rewind(sorted);
    ps_buffer_free(&sorter->batch);
    free(sorter->left);
    free(sorter->right);
    free(sorter);
}
