// Reading purposes off a call tree.
#include "purposes.h"

#include "words.h"

#include "profstream/base/alloc.h"
#include "profstream/table/shorten.h"

static enum ps_purpose thread_purpose(const struct ps_why *why, uint32_t thread)
{
    return ps_thread_purpose(ps_overview_system(why->log->overview),
                             ps_frame_log_thread(why->log, thread)->name);
}

bool ps_why_renders_in_software(const struct ps_why *why)
{
    const struct ps_call_tree *tree = &why->log->tree;
    for (uint32_t thread = 0; thread < ps_overview_thread_count(why->log->overview); thread++)
        if (ps_active_samples(ps_call_tree_count(tree, PS_ORDINARY, thread, PS_NO_ID)) > 0 &&
            thread_purpose(why, thread) == PS_PURPOSE_SOFTWARE_RENDERER)
            return true;
    return false;
}

enum ps_purpose ps_why_node_purpose(const struct ps_why *why, const struct ps_call_tree *tree, uint32_t id)
{
    enum ps_purpose purpose = PS_PURPOSE_NONE;
    const struct ps_call_node *leaf = ps_call_tree_node(tree, id);
    for (const struct ps_call_node *node = leaf; node->label != PS_NO_ID;
         node = ps_call_tree_node(tree, node->parent)) {
        const enum ps_purpose own = ps_why_purpose(why, node->label);
        purpose = node == leaf ? own : ps_purpose_join(own, purpose);
    }
    return purpose == PS_PURPOSE_GRAPHICS && why->renders_in_software ? PS_PURPOSE_SOFTWARE_RENDERER
                                                                      : purpose;
}

enum ps_purpose ps_cause_purpose(const struct ps_why *why, const struct ps_cause *cause, uint32_t thread)
{
    uint64_t samples[PS_PURPOSES] = {0};
    const enum ps_purpose by_name =
        thread == PS_CULPRIT_THREAD ? thread_purpose(why, cause->thread) : PS_PURPOSE_NONE;
    for (uint32_t id = 0; id < cause->tree.node_count; id++) {
        if (ps_call_tree_node(&cause->tree, id)->thread != thread)
            continue;
        const enum ps_purpose purpose = ps_purpose_join(by_name, ps_why_node_purpose(why, &cause->tree, id));
        for (enum ps_activity activity = 0; activity < PS_ACTIVITIES; activity++)
            samples[purpose] += ps_call_tree_self(&cause->tree, id, PS_SLOW, activity);
    }
    for (enum ps_purpose purpose = 0; purpose < PS_PURPOSES; purpose++)
        if (3 * samples[purpose] > 2 * ps_all_samples(ps_cause_count(cause, thread, PS_NO_ID)))
            return purpose;
    return PS_PURPOSE_NONE;
}

struct ps_path ps_why_node_path(const struct ps_call_tree *tree, uint32_t id, size_t most)
{
    struct ps_path path = {.percent = 100};
    for (const struct ps_call_node *node = ps_call_tree_node(tree, id);
         node->label != PS_NO_ID && path.depth < most; node = ps_call_tree_node(tree, node->parent)) {
        memmove(path.labels + 1, path.labels, path.depth++ * sizeof node->label);
        path.labels[0] = node->label;
    }
    return path;
}

uint32_t ps_why_last_own(const struct ps_why *why, const struct ps_path *path)
{
    for (size_t i = path->depth; i-- > 0;)
        if (ps_why_is_own(why, path->labels[i]))
            return path->labels[i];
    return path->depth ? path->labels[path->depth - 1] : PS_NO_ID;
}

void ps_why_end_with_place(const struct ps_why *why, struct ps_path path, size_t width,
                           struct ps_buffer *line)
{
    enum { LEAST_ROOM = 12, ROOM_TO_DESCRIBE = 36 };
    const size_t start = line->length;
    const uint32_t function = ps_why_last_own(why, &path);
    const bool describes = function != PS_NO_ID &&
                           start + PS_MIN(ps_why_described_columns(why, function), ROOM_TO_DESCRIBE) <= width;
    while (path.depth > 1) {
        (describes ? ps_why_add_described_path : ps_why_add_path)(why, &path, SIZE_MAX, line);
        if (why->options.style.shows_all || ps_text_columns(ps_buffer_text(line)) <= width)
            return;
        line->length = start;
        if (path.labels[0] == function)
            path.depth = 1;
        else
            ps_path_cut(&path, 1);
    }
    if (path.depth > 0)
        ps_why_add_described(why, path.labels[0], PS_MAX(width, start + LEAST_ROOM) - start, line);
}
