// Adding stacks to the call tree, and finding them in it.
#include "profstream/profile/frames/call_tree.h"

#include "profstream/base/alloc.h"

#include <math.h>

enum { USUAL_MOST_NODES = 1 << 16 };

// A node's key is its parent and its label, or for a root PS_NO_ID and its thread. A function's is its thread
// and its label.
struct key {
    uint32_t scope, name;
};

static uint32_t find(const struct ps_map *map, struct key key)
{
    return map ? ps_map_find(map, PS_KEY(key)) : PS_NO_ID;
}

void ps_call_tree_free(struct ps_call_tree *tree)
{
    ps_map_destroy(tree->nodes);
    ps_map_destroy(tree->functions);
    *tree = (struct ps_call_tree){.most_nodes = tree->most_nodes};
}

size_t ps_call_tree_bytes(const struct ps_call_tree *tree)
{
    return tree->nodes ? ps_map_bytes(tree->nodes) + ps_map_bytes(tree->functions) : 0;
}

const struct ps_call_node *ps_call_tree_node(const struct ps_call_tree *tree, uint32_t id)
{
    return ps_map_value(tree->nodes, id);
}

const struct ps_call_function *ps_call_tree_function(const struct ps_call_tree *tree, uint32_t id)
{
    return ps_map_value(tree->functions, id);
}

static uint32_t add_function(struct ps_call_tree *tree, uint32_t thread, uint32_t label)
{
    if (!tree->nodes) {
        tree->nodes = ps_map_create(sizeof(struct ps_call_node));
        tree->functions = ps_map_create(sizeof(struct ps_call_function));
    }
    const struct key key = {thread, label};
    const uint32_t id = ps_map_add(tree->functions, PS_KEY(key), NULL);
    struct ps_call_function *function = ps_map_value(tree->functions, id);
    function->thread = thread;
    function->label = label;
    tree->function_count = ps_map_count(tree->functions);
    return id;
}

// Returns PS_NO_ID if there is no room for the node, or was none for its parent.
static uint32_t add_node(struct ps_call_tree *tree, uint32_t parent, uint32_t thread, uint32_t label)
{
    const bool is_root = label == PS_NO_ID;
    if (!is_root && parent == PS_NO_ID)
        return PS_NO_ID;
    const struct key key = {parent, is_root ? thread : label};
    const uint32_t id = find(tree->nodes, key);
    if (id != PS_NO_ID ||
        (!is_root && tree->node_count >= (tree->most_nodes ? tree->most_nodes : USUAL_MOST_NODES)))
        return id;
    struct ps_call_node node = {thread,   label,    parent,
                                PS_NO_ID, PS_NO_ID, .function = add_function(tree, thread, label)};
    if (!is_root) {
        struct ps_call_node *above = ps_map_value(tree->nodes, parent);
        node.next_sibling = above->first_child;
        above->first_child = tree->node_count;
    }
    *(struct ps_call_node *)ps_map_at(tree->nodes, PS_KEY(key)) = node;
    return tree->node_count++;
}

void ps_call_tree_add(struct ps_call_tree *tree, const struct ps_short_stack *stack, enum ps_frame_sort sort,
                      enum ps_activity activity, uint64_t samples, double us)
{
    uint32_t id = PS_NO_ID;
    for (uint32_t place = 0; place <= stack->depth; place++) {
        const uint32_t label = place ? stack->labels[place - 1] : PS_NO_ID;
        id = add_node(tree, id, stack->thread, label);
        struct ps_call_node *node = id == PS_NO_ID ? NULL : ps_map_value(tree->nodes, id);
        if (node)
            node->samples[sort][activity] += samples;
        struct ps_call_function *function =
            ps_map_value(tree->functions, node ? node->function : add_function(tree, stack->thread, label));
        struct ps_function_count *count = &function->in[sort];
        count->samples[activity] += samples;
        count->depths += place * samples;
        count->us += place <= ps_own_depth(stack) ? us : 0;
        count->self_us += place == ps_own_depth(stack) ? us : 0;
        if (activity == PS_RUNNING && place == stack->depth)
            count->leaf_samples += samples;
    }
}

static void add_count(struct ps_function_count *count, const struct ps_function_count *more)
{
    for (int activity = 0; activity < PS_ACTIVITIES; activity++)
        count->samples[activity] += more->samples[activity];
    count->leaf_samples += more->leaf_samples;
    count->depths += more->depths;
    count->us += more->us;
    count->self_us += more->self_us;
}

void ps_call_tree_merge(struct ps_call_tree *tree, const struct ps_call_tree *other)
{
    for (uint32_t id = 0; id < other->function_count; id++) {
        const struct ps_call_function *from = ps_call_tree_function(other, id);
        const uint32_t own_id = add_function(tree, from->thread, from->label);
        struct ps_call_function *to = ps_map_value(tree->functions, own_id);
        for (int sort = 0; sort < PS_FRAME_SORTS; sort++)
            add_count(&to->in[sort], &from->in[sort]);
    }
    uint32_t *ids = ps_alloc((size_t)other->node_count + 1, sizeof *ids);
    for (uint32_t id = 0; id < other->node_count; id++) {
        const struct ps_call_node *from = ps_call_tree_node(other, id);
        ids[id] = add_node(tree, from->parent == PS_NO_ID ? PS_NO_ID : ids[from->parent], from->thread,
                           from->label);
        struct ps_call_node *to = ids[id] == PS_NO_ID ? NULL : ps_map_value(tree->nodes, ids[id]);
        for (int sort = 0; to && sort < PS_FRAME_SORTS; sort++)
            for (int activity = 0; activity < PS_ACTIVITIES; activity++)
                to->samples[sort][activity] += from->samples[sort][activity];
    }
    free(ids);
}

uint32_t ps_call_tree_root(const struct ps_call_tree *tree, uint32_t thread)
{
    return find(tree->nodes, (struct key){PS_NO_ID, thread});
}

uint32_t ps_call_tree_child(const struct ps_call_tree *tree, uint32_t parent, uint32_t label)
{
    return parent == PS_NO_ID ? PS_NO_ID : find(tree->nodes, (struct key){parent, label});
}

uint32_t ps_call_tree_find(const struct ps_call_tree *tree, const struct ps_short_stack *stack)
{
    uint32_t id = ps_call_tree_root(tree, stack->thread);
    for (uint32_t i = 0; i < stack->depth; i++)
        id = ps_call_tree_child(tree, id, stack->labels[i]);
    return id;
}

uint64_t ps_call_tree_self(const struct ps_call_tree *tree, uint32_t id, enum ps_frame_sort sort,
                           enum ps_activity activity)
{
    const struct ps_call_node *node = ps_call_tree_node(tree, id);
    uint64_t samples = node->samples[sort][activity];
    for (id = node->first_child; id != PS_NO_ID; id = node->next_sibling) {
        node = ps_call_tree_node(tree, id);
        samples -= node->samples[sort][activity];
    }
    return samples;
}

uint64_t ps_call_tree_usual_waits(const struct ps_call_tree *tree, uint32_t id)
{
    return id == PS_NO_ID ? 0
                          : ps_call_tree_self(tree, id, PS_ORDINARY, PS_BLOCKED) +
                                ps_call_tree_self(tree, id, PS_ORDINARY, PS_WAITING);
}

struct ps_function_count ps_call_tree_count(const struct ps_call_tree *tree, enum ps_frame_sort sort,
                                            uint32_t thread, uint32_t label)
{
    const uint32_t id = find(tree->functions, (struct key){thread, label});
    return id == PS_NO_ID ? (struct ps_function_count){0} : ps_call_tree_function(tree, id)->in[sort];
}

// Returns the log-likelihood of a share, at the rate that fits it best.
static double log_likelihood(double hits, double trials)
{
    return hits > 0 && hits < trials ? hits * log(hits / trials) + (trials - hits) * log1p(-hits / trials)
                                     : 0;
}

bool ps_stands_out(struct ps_share share, struct ps_share usual)
{
    const double least_log_ratio = 5;
    const double hits = fmin(share.hits, share.trials), usual_hits = fmin(usual.hits, usual.trials);
    return hits * usual.trials > usual_hits * share.trials &&
           log_likelihood(hits, share.trials) + log_likelihood(usual_hits, usual.trials) -
                   log_likelihood(hits + usual_hits, share.trials + usual.trials) >=
               least_log_ratio;
}
