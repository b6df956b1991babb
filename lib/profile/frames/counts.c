// Adding stacks to the counts of their functions, calls and waits.
#include "profstream/profile/frames/counts.h"

#include "profstream/base/alloc.h"

struct ps_wait_site ps_wait_site_of(const struct ps_short_stack *stack)
{
    struct ps_wait_site site = {.thread = stack->thread};
    const size_t room = PS_COUNT(site.labels);
    for (size_t i = 0; i < room; i++)
        site.labels[room - 1 - i] = i < stack->depth ? stack->labels[stack->depth - 1 - i] : PS_NO_ID;
    return site;
}

void ps_stack_counts_free(struct ps_stack_counts *counts)
{
    ps_map_destroy(counts->functions);
    ps_map_destroy(counts->calls);
    ps_map_destroy(counts->waits);
}

void ps_stack_counts_clear(struct ps_stack_counts *counts)
{
    ps_stack_counts_free(counts);
    *counts = (struct ps_stack_counts){.keeps_paths = counts->keeps_paths};
}

static void add_paths(struct ps_stack_counts *counts, const struct ps_short_stack *stack,
                      enum ps_activity activity, uint64_t samples)
{
    if (!counts->calls) {
        counts->calls = ps_map_create(sizeof(uint64_t));
        counts->waits = ps_map_create(sizeof(uint64_t));
    }
    if (activity == PS_QUEUED)
        return;
    if (activity != PS_RUNNING) {
        const struct ps_wait_site site = ps_wait_site_of(stack);
        *(uint64_t *)ps_map_at(counts->waits, PS_KEY(site)) += samples;
        return;
    }
    for (uint32_t i = 0; i < stack->depth; i++) {
        const struct ps_call_key call = {stack->thread, i ? stack->labels[i - 1] : PS_NO_ID,
                                         stack->labels[i]};
        *(uint64_t *)ps_map_at(counts->calls, PS_KEY(call)) += samples;
    }
}

void ps_stack_counts_add(struct ps_stack_counts *counts, const struct ps_short_stack *stack,
                         enum ps_activity activity, uint64_t samples, double us)
{
    if (!counts->functions)
        counts->functions = ps_map_create(sizeof(struct ps_function_count));
    for (uint32_t place = 0; place <= stack->depth; place++) {
        const struct ps_function_key key = {stack->thread, place ? stack->labels[place - 1] : PS_NO_ID};
        struct ps_function_count *count = ps_map_at(counts->functions, PS_KEY(key));
        count->samples[activity] += samples;
        count->depths += place * samples;
        count->us += place <= ps_own_depth(stack) ? us : 0;
        count->self_us += place == ps_own_depth(stack) ? us : 0;
        if (activity == PS_RUNNING && place == stack->depth)
            count->leaf_samples += samples;
    }
    if (counts->keeps_paths)
        add_paths(counts, stack, activity, samples);
}

size_t ps_stack_counts_bytes(const struct ps_stack_counts *counts)
{
    const size_t bytes = counts->functions ? ps_map_bytes(counts->functions) : 0;
    return counts->calls ? bytes + ps_map_bytes(counts->calls) + ps_map_bytes(counts->waits) : bytes;
}

struct ps_function_count ps_stack_counts_get(const struct ps_stack_counts *counts, uint32_t thread,
                                             uint32_t label)
{
    const struct ps_function_key key = {thread, label};
    const struct ps_function_count *count =
        counts->functions ? ps_map_get(counts->functions, PS_KEY(key)) : NULL;
    return count ? *count : (struct ps_function_count){0};
}

bool ps_stack_counts_next(const struct ps_stack_counts *counts, uint32_t *id, struct ps_function_key *key,
                          struct ps_function_count *count)
{
    if (!counts->functions || *id >= ps_map_count(counts->functions))
        return false;
    *key = *(const struct ps_function_key *)ps_map_key_struct(counts->functions, *id);
    *count = *(const struct ps_function_count *)ps_map_value(counts->functions, *id);
    ++*id;
    return true;
}
