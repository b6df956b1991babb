// Counting distinct stacks, and printing them folded.
#include "profstream/views/fold/fold.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/overview.h"
#include "profstream/profile/stack_key.h"
#include "profstream/profile/stack_table.h"

struct ps_fold {
    struct ps_fold_options options;
    struct ps_overview *overview;
    struct ps_stack_table *stacks;
};

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_fold *fold = context;
    const struct ps_thread_info *thread = ps_overview_sample(fold->overview, sample, error);
    if (thread)
        ps_stack_table_add(fold->stacks, fold->options.merge_threads ? 0 : thread->index, sample);
    return thread && ps_label_table_check(ps_stack_table_labels(fold->stacks), 0, error);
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
    fold->stacks = ps_stack_table_create(PS_STACK_LABELS);
    return fold;
}

void ps_fold_destroy(struct ps_fold *fold)
{
    if (!fold)
        return;
    ps_stack_table_destroy(fold->stacks);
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
        ps_buffer_add(out, ps_label_table_text(line.names, ps_stack_key_take(&line.labels)));
        ps_buffer_add_byte(out, line.labels.length > 0 ? ';' : ' ');
    }
    ps_buffer_add_decimal(out, ps_stack_table_stack(fold->stacks, line.id).samples);
    ps_buffer_add_byte(out, '\n');
}

struct turn {
    uint64_t samples;
    uint32_t line;
};

static int compare_turns(const void *left, const void *right)
{
    const struct turn *a = left, *b = right;
    return a->samples != b->samples ? PS_COMPARE(b->samples, a->samples) : PS_COMPARE(a->line, b->line);
}

static struct turn *hottest_first(const struct ps_fold *fold, const struct ps_stack_line *lines,
                                  uint32_t count)
{
    struct turn *turns = ps_alloc(count, sizeof *turns);
    for (uint32_t i = 0; i < count; i++)
        turns[i] = (struct turn){ps_stack_table_stack(fold->stacks, lines[i].id).samples, i};
    ps_sort(turns, count, sizeof *turns, compare_turns);
    return turns;
}

bool ps_fold_write(struct ps_fold *fold, struct ps_output *output, struct ps_error *error)
{
    ps_overview_finish(fold->overview);
    const uint32_t count = ps_stack_table_count(fold->stacks);
    struct ps_stack_line *lines = ps_alloc(count, sizeof *lines);
    for (uint32_t id = 0; id < count; id++) {
        const struct ps_stack stack = ps_stack_table_stack(fold->stacks, id);
        lines[id] = (struct ps_stack_line){ps_stack_table_labels(fold->stacks), stack.frames,
                                           ps_overview_rank(fold->overview, stack.thread), id};
    }
    ps_stack_lines_sort(lines, count);
    struct turn *turns = fold->options.order == PS_FOLD_BY_COUNT ? hottest_first(fold, lines, count) : NULL;
    bool ok = true;
    for (uint32_t i = 0; ok && i < count; i++) {
        add_line(fold, &output->buffer, lines[turns ? turns[i].line : i]);
        ok = ps_output_drain(output, error);
    }
    free(turns);
    free(lines);
    return ok;
}
