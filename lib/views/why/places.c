// A cause is headed by the function that has most of it, and least of the ordinary frames and of the other
// causes. So an interpreter's dispatcher, which is in all of them, loses to a sort that has a third of one.
#include "places.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

#include <math.h>

#define NEARLY_ALL 0.8 // of a cause's samples
#define LEAST_SHARE 0.2
#define RARE_SHARE 0.02
#define TIE 0.9 // of the best function's points, within which the place on the stack decides
enum { MOST_RIVALS = 16 };

struct candidate {
    uint32_t label;
    double points, depth;
    uint64_t usual;
};

static double usual_share(const struct ps_why *why, uint64_t samples)
{
    return fmin(ps_ratio((double)samples, ps_all_samples(ps_why_usual(why, PS_NO_ID))), 1);
}

// Returns how much of a function's `part` of one cause it has of another too, from 0 to 1.
static double share_elsewhere(const struct ps_why *why, const struct ps_cause *cause, uint32_t label,
                              struct ps_share part)
{
    double most = 0;
    for (const struct ps_cause *other = why->causes;
         other < why->causes + PS_MIN(why->cause_count, MOST_RIVALS); other++) {
        const struct ps_share there = ps_cause_share(why, other, ps_cause_end(other), label);
        if (other != cause && other->key != PS_NO_ID && there.hits >= 1)
            most = fmax(most, ps_stands_out(part, there) ? ps_fraction(there) / ps_fraction(part) : 1);
    }
    return most;
}

static struct candidate judge(const struct ps_why *why, const struct ps_cause *cause,
                              const struct ps_call_function *function)
{
    const uint32_t label = function->label, thread = function->thread;
    const bool is_end = thread == ps_cause_end(cause);
    const struct ps_share part = ps_cause_share(why, cause, thread, label);
    const double share = ps_fraction(part);
    // A small part of the work tells nothing if it is the same part of all work.
    const struct ps_share usual_part = {(double)ps_active_samples(ps_why_usual(why, label)),
                                        (double)ps_active_samples(ps_why_usual(why, PS_NO_ID))};
    if (label == PS_NO_ID || share < (is_end ? LEAST_SHARE : NEARLY_ALL) ||
        (cause->kind == PS_CAUSE_WORK && share < NEARLY_ALL && !ps_stands_out(part, usual_part)))
        return (struct candidate){.label = PS_NO_ID};
    const double elsewhere = is_end ? share_elsewhere(why, cause, label, part) : 0;
    const uint64_t usual = ps_all_samples(ps_call_tree_count(
        &why->log->tree, PS_ORDINARY, thread == PS_CULPRIT_THREAD ? cause->thread : thread, label));
    // The call out of the program is on the path, but the user can change only the caller. A thread's first
    // function names the thread, and not its job.
    const double weight = !ps_why_is_own(why, label)                             ? 0.05
                          : thread == PS_CULPRIT_THREAD && label == cause->entry ? 0.5
                                                                                 : 1;
    return (struct candidate){
        label, weight * share * (1 - 0.8 * elsewhere) * (1 - 0.9 * usual_share(why, usual)),
        ps_ratio((double)function->in[PS_SLOW].depths, ps_all_samples(function->in[PS_SLOW])), usual};
}

// Of equals we take the one that ordinary frames show least, and then the call into rare code. But a wait is
// told by the innermost.
static bool breaks_tie(const struct ps_why *why, struct candidate next, struct candidate best, bool is_wait)
{
    const bool is_rare = usual_share(why, PS_MAX(next.usual, best.usual)) < RARE_SHARE &&
                         ps_all_samples(ps_why_usual(why, PS_NO_ID)) > 0;
    if (is_rare ? 2 * PS_MIN(next.usual, best.usual) + 1 < PS_MAX(next.usual, best.usual)
                : next.usual != best.usual)
        return next.usual < best.usual;
    return is_rare && !is_wait ? next.depth < best.depth : next.depth > best.depth;
}

static uint32_t telling_function(const struct ps_why *why, const struct ps_cause *cause, uint32_t thread)
{
    const struct ps_call_tree *tree = &cause->tree;
    struct candidate *all = ps_alloc((size_t)tree->function_count + 1, sizeof *all),
                     best = {.label = PS_NO_ID};
    double most = 0;
    for (uint32_t id = 0; id < tree->function_count; id++) {
        if (ps_call_tree_function(tree, id)->thread == thread)
            all[id] = judge(why, cause, ps_call_tree_function(tree, id));
        most = fmax(most, all[id].points);
    }
    const bool is_wait = thread == PS_SUBJECT_THREAD && cause->kind == PS_CAUSE_WAIT;
    for (uint32_t id = 0; most > 0 && id < tree->function_count; id++)
        if (all[id].points >= TIE * most &&
            (best.label == PS_NO_ID || breaks_tie(why, all[id], best, is_wait)))
            best = all[id];
    free(all);
    return best.label;
}

static bool is_heavier(const struct ps_call_node *node, const struct ps_call_node *other)
{
    return !other || ps_node_samples(node, PS_SLOW) > ps_node_samples(other, PS_SLOW);
}

// Returns the heaviest child, or NULL unless that has over a third of `samples`.
static const struct ps_call_node *main_child(const struct ps_call_tree *tree, const struct ps_call_node *node,
                                             uint64_t samples)
{
    const struct ps_call_node *best = NULL;
    for (uint32_t id = node->first_child; id != PS_NO_ID; id = node->next_sibling) {
        node = ps_call_tree_node(tree, id);
        if (3 * ps_node_samples(node, PS_SLOW) > samples && is_heavier(node, best))
            best = node;
    }
    return best;
}

// A caller that has less than half of the function's samples would mislead.
static uint32_t described_caller(const struct ps_why *why, const struct ps_cause *cause,
                                 const struct ps_call_node *node)
{
    const struct ps_label parts = ps_label_parse(ps_label_table_text(why->log->labels, node->label));
    if (!ps_label_is_unnamed(&parts) || ps_why_description(why, node->label).bytes)
        return PS_NO_ID;
    const uint64_t all = ps_all_samples(ps_cause_count(cause, node->thread, node->label));
    for (; node->label != PS_NO_ID; node = ps_call_tree_node(&cause->tree, node->parent))
        if (ps_why_description(why, node->label).bytes &&
            2 * ps_all_samples(ps_cause_count(cause, node->thread, node->label)) >= all)
            return node->label;
    return PS_NO_ID;
}

// The path runs from the function through its main callees. If those are only the system's, it starts at the
// caller, provided that this is always the same.
static struct ps_place find_place(const struct ps_why *why, const struct ps_cause *cause, uint32_t thread)
{
    const struct ps_call_tree *tree = &cause->tree;
    struct ps_place place = {.function = telling_function(why, cause, thread), .described_caller = PS_NO_ID};
    if (place.function == PS_NO_ID)
        return place;
    const struct ps_call_node *head = NULL;
    for (uint32_t id = 0; id < tree->node_count; id++) {
        const struct ps_call_node *node = ps_call_tree_node(tree, id);
        if (node->thread == thread && node->label == place.function && is_heavier(node, head))
            head = node;
    }
    const uint64_t samples = head ? ps_node_samples(head, PS_SLOW) : 0;
    const struct ps_call_node *callee = head ? main_child(tree, head, samples) : NULL;
    const struct ps_call_node *caller = head ? ps_call_tree_node(tree, head->parent) : NULL;
    const uint64_t all = ps_all_samples(ps_cause_count(cause, thread, place.function));
    if (caller && caller->label != PS_NO_ID && (double)samples >= NEARLY_ALL * (double)all &&
        !(callee && ps_why_is_own(why, callee->label)) &&
        !(thread == PS_CULPRIT_THREAD && caller->label == cause->entry))
        ps_path_append(&place.path, caller->label);
    place.described_caller = head ? described_caller(why, cause, head) : PS_NO_ID;
    ps_path_append(&place.path, place.function);
    for (; callee; callee = main_child(tree, callee, samples))
        ps_path_append(&place.path, callee->label);
    place.path.percent =
        100 * ps_fraction(ps_cause_share(why, cause, thread, place.path.labels[place.path.depth - 1]));
    return place;
}

// Says whether the subject was caught wherever it happened to be, by the scheduler or by another thread.
static bool is_anywhere(const struct ps_why *why, const struct ps_cause *cause)
{
    const uint32_t label = cause->subject.function;
    if (cause->kind == PS_CAUSE_NO_CPU)
        return label == PS_NO_ID || !ps_why_is_rare(why, label) || cause->episode_count < 2 ||
               ps_fraction(ps_cause_share(why, cause, PS_SUBJECT_THREAD, label)) < NEARLY_ALL;
    double most_us = 0;
    for (uint32_t id = 0; id < cause->tree.function_count; id++)
        if (ps_call_tree_function(&cause->tree, id)->thread == PS_SUBJECT_THREAD)
            most_us = fmax(most_us, ps_call_tree_function(&cause->tree, id)->in[PS_SLOW].self_us);
    return cause->evidence != PS_EVIDENCE_NONE &&
           most_us < NEARLY_ALL * ps_cause_count(cause, PS_SUBJECT_THREAD, PS_NO_ID).us;
}

void ps_cause_find_places(const struct ps_why *why, struct ps_cause *cause)
{
    const uint32_t root = ps_call_tree_root(&cause->tree, PS_CULPRIT_THREAD);
    const struct ps_call_node *node = root == PS_NO_ID ? NULL : ps_call_tree_node(&cause->tree, root);
    node = node ? main_child(&cause->tree, node, ps_node_samples(node, PS_SLOW)) : NULL;
    cause->entry = node ? node->label : PS_NO_ID;
    cause->culprit = find_place(why, cause, PS_CULPRIT_THREAD);
    cause->subject = find_place(why, cause, PS_SUBJECT_THREAD);
    if (is_anywhere(why, cause))
        cause->subject = (struct ps_place){.function = PS_NO_ID, .described_caller = PS_NO_ID};
}
