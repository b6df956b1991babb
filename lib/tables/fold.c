// Counting distinct stacks, and printing them folded.
#include "profstream/fold.h"

#include "profstream/alloc.h"
#include "profstream/overview.h"
#include "profstream/stacks.h"

struct ps_fold {
    struct ps_fold_options options;
    struct ps_overview *overview;
    struct ps_labels *labels;
    struct ps_stack_cache *cache;
    struct ps_map *stacks; // a thread's index and then label ids, to samples
    struct ps_buffer key;
};

// A stack's place in the output.
struct line {
    const struct ps_fold *fold;
    struct ps_text labels; // ids
    uint32_t thread_rank, id;
};

static void count_stack(void *context, const struct ps_stack_count *stack)
{
    struct ps_fold *fold = context;
    fold->key.length = 0;
    ps_buffer_add(&fold->key, PS_KEY(stack->thread));
    ps_buffer_add(&fold->key, (struct ps_text){(const char *)stack->labels, stack->depth * sizeof(uint32_t)});
    *(uint64_t *)ps_map_at(fold->stacks, ps_buffer_text(&fold->key)) += stack->samples;
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_fold *fold = context;
    const struct ps_thread *thread = ps_overview_sample(fold->overview, sample, error);
    if (thread)
        ps_stack_cache_add(fold->cache, fold->options.merge_threads ? 0 : thread->index, sample);
    return thread != NULL;
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    const struct ps_fold *fold = context;
    return ps_overview_note(fold->overview, note, error);
}

struct ps_sink ps_fold_sink(struct ps_fold *fold)
{
    return (struct ps_sink){fold, take_note, take_sample, .ignores_words = true};
}

struct ps_fold *ps_fold_create(const struct ps_fold_options *options)
{
    struct ps_fold *fold = ps_alloc(1, sizeof *fold);
    fold->options = *options;
    fold->overview = ps_overview_create();
    fold->labels = ps_labels_create();
    fold->cache = ps_stack_cache_create(fold->labels, count_stack, fold);
    fold->stacks = ps_map_create(sizeof(uint64_t));
    return fold;
}

void ps_fold_destroy(struct ps_fold *fold)
{
    if (!fold)
        return;
    ps_buffer_free(&fold->key);
    ps_map_destroy(fold->stacks);
    ps_stack_cache_destroy(fold->cache);
    ps_labels_destroy(fold->labels);
    ps_overview_destroy(fold->overview);
    free(fold);
}

static uint32_t take_id(struct ps_text *ids)
{
    uint32_t id;
    memcpy(&id, ids->bytes, sizeof id);
    *ids = (struct ps_text){ids->bytes + sizeof id, ids->length - sizeof id};
    return id;
}

// The byte at `at` of a stack's text that goes on from `label`, or -1 at its end.
static int byte_at(struct ps_text label, size_t at, bool has_more)
{
    if (at < label.length)
        return (uint8_t)label.bytes[at];
    return has_more ? ';' : -1;
}

// Gives the byte order of the stacks' text, without spelling them out.
static int compare_lines(const void *left, const void *right)
{
    struct line a = *(const struct line *)left, b = *(const struct line *)right;
    if (a.thread_rank != b.thread_rank)
        return PS_COMPARE(a.thread_rank, b.thread_rank);
    while (a.labels.length > 0 && b.labels.length > 0) {
        const uint32_t a_id = take_id(&a.labels), b_id = take_id(&b.labels);
        if (a_id == b_id)
            continue;
        const struct ps_text x = ps_labels_text(a.fold->labels, a_id),
                             y = ps_labels_text(a.fold->labels, b_id);
        const size_t shared = PS_MIN(x.length, y.length);
        const int order = memcmp(x.bytes, y.bytes, shared);
        return order ? order
                     : byte_at(x, shared, a.labels.length > 0) - byte_at(y, shared, b.labels.length > 0);
    }
    return PS_COMPARE(a.labels.length, b.labels.length);
}

static void add_line(struct ps_buffer *out, struct line line)
{
    const struct ps_fold *fold = line.fold;
    if (!fold->options.merge_threads) {
        ps_buffer_add_string(out, "thread ");
        ps_buffer_add_decimal(out, ps_overview_thread(fold->overview, line.thread_rank)->tid);
        ps_buffer_add_byte(out, ';');
    }
    while (line.labels.length > 0) {
        ps_buffer_add(out, ps_labels_text(fold->labels, take_id(&line.labels)));
        ps_buffer_add_byte(out, line.labels.length > 0 ? ';' : ' ');
    }
    ps_buffer_add_decimal(out, *(const uint64_t *)ps_map_value(fold->stacks, line.id));
    ps_buffer_add_byte(out, '\n');
}

bool ps_fold_write(struct ps_fold *fold, struct ps_output *output, struct ps_error *error)
{
    ps_stack_cache_flush(fold->cache);
    ps_overview_finish(fold->overview);
    const uint32_t count = ps_map_count(fold->stacks);
    struct line *lines = ps_alloc(count, sizeof *lines);
    for (uint32_t id = 0; id < count; id++) {
        struct ps_text key = ps_map_key(fold->stacks, id);
        const uint32_t thread_rank = ps_overview_rank(fold->overview, take_id(&key));
        lines[id] = (struct line){fold, key, thread_rank, id};
    }
    ps_sort(lines, count, sizeof *lines, compare_lines);
    bool ok = true;
    for (uint32_t i = 0; ok && i < count; i++) {
        add_line(&output->buffer, lines[i]);
        ok = ps_output_drain(output, error);
    }
    free(lines);
    return ok;
}
