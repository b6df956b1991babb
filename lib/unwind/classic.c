// The classic rule.
#include "profstream/unwind/classic.h"

#include "call_bytes.h"

struct ps_candidate ps_classic_candidate(struct ps_module_cache *module, uint64_t va,
                                         struct ps_code_test test)
{
    const struct ps_image *image = module->analysis->image;
    struct ps_candidate site = {.va = va, .function = ps_node_at(module, va), .follows_no_call = true};
    if (!site.function)
        return site;
    const struct ps_call_bytes call = ps_call_bytes_before(image, va);
    site.call.is_direct = call.is_direct;
    site.follows_no_call =
        !call.is_indirect && !(call.is_direct && test.is_code(test.context, image, call.target));
    if (call.is_direct) {
        site.callee = ps_node_at(module, call.target);
        site.target_section = ps_image_section_at(image, call.target);
    }
    return site;
}

// Each function's `best_index` is the count of callers up to its last occurrence, and its state's link the
// one before, so that finding a function among the callers takes one step.
static uint32_t last_occurrence(const struct ps_walk *walk, const struct ps_function_node *function)
{
    return function && function->stamp == walk->stamp ? function->best_index : 0;
}

static void keep(struct ps_walk *walk, uint32_t index)
{
    struct ps_function_node *function = walk->candidates[index]->function;
    walk->states[walk->caller_count].link = last_occurrence(walk, function);
    walk->callers[walk->caller_count++] = index;
    function->stamp = walk->stamp;
    function->best_index = walk->caller_count;
}

static void drop_down_to(struct ps_walk *walk, uint32_t count)
{
    for (; walk->caller_count > count; walk->dropped++) {
        walk->caller_count--;
        walk->candidates[walk->callers[walk->caller_count]]->function->best_index =
            walk->states[walk->caller_count].link;
    }
}

static struct ps_function_node *inner_of(const struct ps_walk *walk)
{
    return walk->caller_count ? walk->candidates[walk->callers[walk->caller_count - 1]]->function
                              : walk->candidates[0]->function;
}

static bool cannot_be_checked(const struct ps_candidate *word, const struct ps_function_node *inner)
{
    if (word->callee && word->callee->function->is_thunk)
        return true;
    const struct ps_section *own =
        ps_image_section_at(inner->module->analysis->image, inner->function->start);
    const struct ps_section *target = word->target_section;
    return own != target && (!own || !target || inner->module != word->function->module ||
                             strcmp(own->name, target->name) != 0);
}

// Drops the callers that a direct call shows to be stale. Returns false if the call itself is.
static bool check_link(struct ps_walk *walk, const struct ps_candidate *word,
                       const struct ps_function_node *inner)
{
    if (word->callee && word->callee == walk->candidates[0]->function)
        drop_down_to(walk, 0);
    else if (last_occurrence(walk, word->callee))
        drop_down_to(walk, word->callee->best_index);
    else
        return cannot_be_checked(word, inner);
    return true;
}

void ps_classic_search(struct ps_walk *walk, bool keeps_recursion)
{
    for (uint32_t i = 1; i < walk->candidate_count; i++) {
        const struct ps_candidate *word = walk->candidates[i];
        const struct ps_function_node *inner = inner_of(walk);
        const bool recurses = keeps_recursion && inner && word->function == inner && word->callee == inner;
        if (word->call.is_direct && inner && !recurses && !check_link(walk, word, inner))
            walk->dropped++;
        else if (recurses || word->function != inner_of(walk))
            keep(walk, i);
    }
}
