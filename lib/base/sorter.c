// An external merge sort over spools.
//
// Each batch of records is sorted in memory and spooled as a run. At the end all runs are merged at once,
// through a heap that holds the next record of each, so that a record is written twice however many there
// are. Only when the runs would take too many open files are some merged earlier.
#include "profstream/base/sorter.h"

#include "profstream/base/alloc.h"

enum { MOST_RUNS = 192 }; // of one level

struct run {
    struct ps_spool spool;
    unsigned level; // how many merges it has been through
};

struct ps_sorter {
    struct ps_sorter_options options;
    char *batch;
    size_t count, capacity;
    bool has_cutoff;  // the batch starts with `limit` sorted records, and what follows the last is not wanted
    struct run *runs; // oldest first
    size_t run_count, run_capacity;
};

// The next record of a run.
struct head {
    uint64_t part; // the first of its key
    char *record;  // these lie in the order of the runs
    struct ps_spool *spool;
};

struct ps_sorter *ps_sorter_create(struct ps_sorter_options options)
{
    struct ps_sorter *sorter = ps_alloc(1, sizeof *sorter);
    sorter->options = options;
    sorter->runs = ps_grow(NULL, &sorter->run_capacity, 1, sizeof *sorter->runs);
    return sorter;
}

static int compare_records(const struct ps_sorter *sorter, const void *a, const void *b)
{
    uint64_t left = 0, right = 0;
    bool has_more = true;
    for (size_t index = 0; has_more && left == right; index++) {
        has_more = sorter->options.read_key(a, index, &left);
        sorter->options.read_key(b, index, &right);
    }
    return PS_COMPARE(left, right);
}

// Merging

static bool advance(const struct ps_sorter *sorter, struct head *head)
{
    if (!ps_spool_next_into(head->spool, head->record, sorter->options.record_size))
        return false;
    sorter->options.read_key(head->record, 0, &head->part);
    return true;
}

static bool precedes(const struct ps_sorter *sorter, const struct head *a, const struct head *b)
{
    if (a->part != b->part)
        return a->part < b->part;
    const int order = compare_records(sorter, a->record, b->record);
    return order ? order < 0 : a->record < b->record;
}

static void sift_down(const struct ps_sorter *sorter, struct head *heap, size_t count, size_t at)
{
    const struct head head = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && precedes(sorter, &heap[child + 1], &heap[child]);
        if (!precedes(sorter, &heap[child], &head))
            break;
        heap[at] = heap[child];
    }
    heap[at] = head;
}

static struct ps_spool merge(const struct ps_sorter *sorter, struct run *runs, size_t run_count)
{
    const size_t size = sorter->options.record_size;
    struct head *heap = ps_alloc(run_count, sizeof *heap);
    char *records = ps_alloc(run_count, size);
    size_t count = 0;
    for (size_t i = 0; i < run_count; i++) {
        ps_spool_rewind(&runs[i].spool);
        heap[count] = (struct head){.record = records + i * size, .spool = &runs[i].spool};
        count += advance(sorter, &heap[count]);
    }
    for (size_t i = count / 2; i-- > 0;)
        sift_down(sorter, heap, count, i);
    struct ps_spool merged = {0};
    while (count > 0 && merged.count < sorter->options.limit) {
        ps_spool_add(&merged, 0, (struct ps_text){heap->record, size});
        if (!advance(sorter, heap))
            *heap = heap[--count];
        sift_down(sorter, heap, count, 0);
    }
    free(records);
    free(heap);
    return merged;
}

// Replaces the runs from `first` on with one. A run that has a failure to report stands for them all.
static void merge_from(struct ps_sorter *sorter, size_t first)
{
    struct run *runs = sorter->runs;
    struct ps_spool merged = merge(sorter, runs + first, sorter->run_count - first);
    for (size_t i = first; i < sorter->run_count; i++) {
        const bool has_failed = runs[i].spool.file.failure != 0;
        ps_spool_free(has_failed ? &merged : &runs[i].spool);
        if (has_failed)
            merged = runs[i].spool;
    }
    runs[first] = (struct run){merged, runs[first].level + 1};
    sorter->run_count = first + 1;
}

// Batches

static void sort_batch(struct ps_sorter *sorter)
{
    ps_radix_sort(sorter->batch, sorter->count, sorter->options.record_size, sorter->options.read_key);
    sorter->count = PS_MIN(sorter->count, sorter->options.limit);
}

static void spool_batch(struct ps_sorter *sorter)
{
    const size_t size = sorter->options.record_size;
    struct run run = {0};
    for (size_t i = 0; i < sorter->count; i++)
        ps_spool_add(&run.spool, 0, (struct ps_text){sorter->batch + i * size, size});
    sorter->count = 0;
    sorter->runs = ps_grow(sorter->runs, &sorter->run_capacity, sorter->run_count + 1, sizeof run);
    sorter->runs[sorter->run_count++] = run;
    while (sorter->run_count >= MOST_RUNS &&
           sorter->runs[sorter->run_count - MOST_RUNS].level == sorter->runs[sorter->run_count - 1].level)
        merge_from(sorter, sorter->run_count - MOST_RUNS);
}

void ps_sorter_add(struct ps_sorter *sorter, const void *record)
{
    const size_t size = sorter->options.record_size;
    const uint64_t limit = sorter->options.limit;
    if (limit == 0 ||
        (sorter->has_cutoff && compare_records(sorter, record, sorter->batch + (limit - 1) * size) >= 0))
        return;
    sorter->batch = ps_grow(sorter->batch, &sorter->capacity, sorter->count + 1, size);
    memcpy(sorter->batch + sorter->count++ * size, record, size);
    if (sorter->count < sorter->options.batch_records)
        return;
    sort_batch(sorter);
    sorter->has_cutoff = limit <= sorter->options.batch_records / 2;
    if (!sorter->has_cutoff)
        spool_batch(sorter);
}

void ps_sorter_finish(struct ps_sorter *sorter, struct ps_spool *sorted)
{
    sort_batch(sorter);
    spool_batch(sorter);
    free(sorter->batch);
    if (sorter->run_count > 1)
        merge_from(sorter, 0);
    *sorted = sorter->runs[0].spool;
    ps_spool_rewind(sorted);
    free(sorter->runs);
    free(sorter);
}
