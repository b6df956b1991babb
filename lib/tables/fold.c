// Counting distinct stacks, and printing them folded.
#include "profstream/fold.h"

#include "profstream/alloc.h"
#include "profstream/overview.h"
#include "stack_key.h"

struct ps_fold {
    struct ps_fold_options options;
    struct ps_overview *overview;
    struct ps_labels *labels;
    struct ps_stack_cache *cache;
    struct ps_map *stacks; // a thread's index and then label ids, to samples
    struct ps_buffer key;
};

static void count_stack(void *context, const struct ps_stack_count *stack)
{
    struct ps_fold *fold = context;
    *(uint64_t *)ps_map_at(fold->stacks, ps_stack_key(stack, &fold->key)) += stack->samples;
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

static void add_line(const struct ps_fold *fold, struct ps_buffer *out, struct ps_stack_line line)
{
    if (!fold->options.merge_threads) {
        ps_buffer_add_string(out, "thread ");
        ps_buffer_add_decimal(out, ps_overview_thread(fold->overview, line.thread_rank)->tid);
        ps_buffer_add_byte(out, ';');
    }
    while (line.labels.length > 0) {
        ps_buffer_add(out, ps_labels_text(fold->labels, ps_stack_key_take(&line.labels)));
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
    struct ps_stack_line *lines = ps_alloc(count, sizeof *lines);
    for (uint32_t id = 0; id < count; id++) {
        struct ps_text key = ps_map_key(fold->stacks, id);
        const uint32_t thread_rank = ps_overview_rank(fold->overview, ps_stack_key_take(&key));
        lines[id] = (struct ps_stack_line){fold->labels, key, thread_rank, id};
    }
    ps_stack_lines_sort(lines, count);
    bool ok = true;
    for (uint32_t i = 0; ok && i < count; i++) {
        add_line(fold, &output->buffer, lines[i]);
        ok = ps_output_drain(output, error);
    }
    free(lines);
    return ok;
}
