// Counting distinct stacks, and printing them folded.
#include "profstream/views/fold/fold.h"

#include "profstream/base/alloc.h"
#include "profstream/base/radix.h"
#include "profstream/profile/overview/overview.h"
#include "profstream/profile/stacks/stack_table.h"

struct ps_fold {
    struct ps_fold_options options;
    struct ps_overview *overview;
    struct ps_label_table *labels;
    struct ps_stack_table *stacks;
};

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_fold *fold = context;
    const struct ps_thread_info *thread = ps_overview_sample(fold->overview, sample, error);
    if (!thread)
        return false;
    if (!ps_is_left_out(sample))
        ps_stack_table_add(fold->stacks, fold->options.merge_threads ? 0 : thread->index, sample, NULL);
    return ps_label_table_check(fold->labels, 0, error);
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
    fold->labels = ps_label_table_create();
    fold->stacks = ps_stack_table_create((struct ps_stack_options){.labels = fold->labels});
    return fold;
}

void ps_fold_destroy(struct ps_fold *fold)
{
    if (!fold)
        return;
    ps_stack_table_destroy(fold->stacks);
    ps_label_table_destroy(fold->labels);
    ps_overview_destroy(fold->overview);
    free(fold);
}

static void add_line(const struct ps_fold *fold, struct ps_buffer *out, uint32_t id)
{
    const struct ps_stack stack = ps_stack_table_stack(fold->stacks, id);
    if (!fold->options.merge_threads) {
        ps_buffer_add_string(out, "thread ");
        ps_buffer_add_decimal(
            out, ps_overview_thread(fold->overview, ps_overview_rank(fold->overview, stack.thread))->tid);
        ps_buffer_add_byte(out, ';');
    }
    ps_stack_table_format(fold->stacks, &stack, out);
    ps_buffer_add_byte(out, ' ');
    ps_buffer_add_decimal(out, stack.samples);
    ps_buffer_add_byte(out, '\n');
}

struct line {
    uint64_t samples;
    uint32_t id;
};

static bool read_key(const void *item, size_t index, uint64_t *part)
{
    (void)index;
    *part = ~((const struct line *)item)->samples;
    return false;
}

// Stacks with equal counts keep their order.
static void sort_by_count(const struct ps_fold *fold, uint32_t *ids, uint32_t count)
{
    struct line *lines = ps_alloc(count, sizeof *lines);
    for (uint32_t i = 0; i < count; i++)
        lines[i] = (struct line){ps_stack_table_stack(fold->stacks, ids[i]).samples, ids[i]};
    ps_radix_sort(lines, count, sizeof *lines, read_key);
    for (uint32_t i = 0; i < count; i++)
        ids[i] = lines[i].id;
    free(lines);
}

bool ps_fold_write(struct ps_fold *fold, struct ps_output *output, struct ps_error *error)
{
    ps_overview_finish(fold->overview);
    const uint32_t count = ps_stack_table_count(fold->stacks);
    uint32_t *ids = ps_stack_table_order(fold->stacks, fold->labels, fold->overview);
    if (fold->options.order == PS_FOLD_BY_COUNT)
        sort_by_count(fold, ids, count);
    bool ok = true;
    for (uint32_t i = 0; ok && i < count; i++) {
        add_line(fold, &output->buffer, ids[i]);
        ok = ps_output_drain(output, error);
    }
    free(ids);
    return ok;
}
