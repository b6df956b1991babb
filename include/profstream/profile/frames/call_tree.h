// The call tree: where all threads were in the ordinary frames and in the slow ones, by path and by function,
// and the one test of whether two such counts really differ.
#ifndef PROFSTREAM_PROFILE_FRAMES_CALL_TREE_H
#define PROFSTREAM_PROFILE_FRAMES_CALL_TREE_H

#include "profstream/base/map.h"

enum ps_activity {
    PS_RUNNING,
    PS_QUEUED,
    PS_BLOCKED, // in a sleep, or in input or output
    PS_WAITING, // in any other wait, which another thread may be about to end
    PS_ACTIVITIES,
};

// Stands for the subject thread, whichever id it has in each capture.
#define PS_SUBJECT_THREAD (UINT32_MAX - 1)

// One thread's stack, cut down by ps_stack_trim, with each function once.
struct ps_short_stack {
    uint32_t thread;        // its index in the overview, or PS_SUBJECT_THREAD
    uint32_t depth;         // at least 1
    const uint32_t *labels; // outermost first
    bool ends_outside;      // the last label is a call out of the program
};

// Returns how many of the labels are the program's functions, with the calls that lead to them.
static inline uint32_t ps_own_depth(const struct ps_short_stack *stack)
{
    return stack->depth - stack->ends_outside;
}

struct ps_function_count {
    uint64_t samples[PS_ACTIVITIES]; // with the function anywhere on the stack
    uint64_t leaf_samples;           // running, with it as the innermost
    uint64_t depths;                 // the sum of its places on those stacks
    double us;      // the time that they stand for, with the function among the program's own
    double self_us; // the same, as the innermost of those; for the whole thread, with none
};

// The samples in which the thread was running, or ready to.
static inline uint64_t ps_active_samples(struct ps_function_count count)
{
    return count.samples[PS_RUNNING] + count.samples[PS_QUEUED];
}

// Those, and the ones in which it was held up by something that is no other thread.
static inline uint64_t ps_busy_samples(struct ps_function_count count)
{
    return ps_active_samples(count) + count.samples[PS_BLOCKED];
}

static inline uint64_t ps_all_samples(struct ps_function_count count)
{
    return ps_busy_samples(count) + count.samples[PS_WAITING];
}

enum ps_frame_sort { PS_ORDINARY, PS_SLOW, PS_FRAME_SORTS };

// A function at the end of one path of calls. A thread's root has the label PS_NO_ID. So have missing links.
struct ps_call_node {
    uint32_t thread, label;
    uint32_t parent, first_child, next_sibling;
    uint32_t function;                               // its id in `functions`
    uint64_t samples[PS_FRAME_SORTS][PS_ACTIVITIES]; // with its callees'
};

// The sum of one thread's nodes that have one label. The label PS_NO_ID stands for the whole thread.
struct ps_call_function {
    uint32_t thread, label;
    struct ps_function_count in[PS_FRAME_SORTS];
};

// Zeroed, it is empty. Nodes and functions have dense ids, and a parent's is below its children's. Past the
// limit on nodes, a new path is counted as far as it is known, and its functions in full.
struct ps_call_tree {
    uint32_t most_nodes; // 0 stands for 65,536
    uint32_t node_count, function_count;
    struct ps_map *nodes, *functions;
};

// Leaves it empty.
void ps_call_tree_free(struct ps_call_tree *tree);
size_t ps_call_tree_bytes(const struct ps_call_tree *tree);

// `us` is the time that the samples stand for.
void ps_call_tree_add(struct ps_call_tree *tree, const struct ps_short_stack *stack, enum ps_frame_sort sort,
                      enum ps_activity activity, uint64_t samples, double us);
void ps_call_tree_merge(struct ps_call_tree *tree, const struct ps_call_tree *other);

// What these return is valid until the tree grows.
const struct ps_call_node *ps_call_tree_node(const struct ps_call_tree *tree, uint32_t id);
const struct ps_call_function *ps_call_tree_function(const struct ps_call_tree *tree, uint32_t id);

// Each returns a node's id, or PS_NO_ID.
uint32_t ps_call_tree_root(const struct ps_call_tree *tree, uint32_t thread);
uint32_t ps_call_tree_child(const struct ps_call_tree *tree, uint32_t parent, uint32_t label);
uint32_t ps_call_tree_find(const struct ps_call_tree *tree, const struct ps_short_stack *stack);

// Returns the samples that end in a node.
uint64_t ps_call_tree_self(const struct ps_call_tree *tree, uint32_t id, enum ps_frame_sort sort,
                           enum ps_activity activity);

// Returns those of them in which the thread was blocked or waiting, in the ordinary frames. `id`
// may be PS_NO_ID.
uint64_t ps_call_tree_usual_waits(const struct ps_call_tree *tree, uint32_t id);

// Returns zeros for a function that was never counted.
struct ps_function_count ps_call_tree_count(const struct ps_call_tree *tree, enum ps_frame_sort sort,
                                            uint32_t thread, uint32_t label);

static inline uint64_t ps_node_samples(const struct ps_call_node *node, enum ps_frame_sort sort)
{
    const uint64_t *samples = node->samples[sort];
    return samples[PS_RUNNING] + samples[PS_QUEUED] + samples[PS_BLOCKED] + samples[PS_WAITING];
}

// How often something was seen, out of so many independent looks.
struct ps_share {
    double hits, trials;
};

// Says whether `share` is above `usual` by more than chance explains: a G-test, which chance passes
// about once in a thousand times. 4 of 4 stands out from 0 of 4, and 1 of 1 from 0 of 60, but 3 of 3
// not from 0 of 3.
bool ps_stands_out(struct ps_share share, struct ps_share usual);

#endif
