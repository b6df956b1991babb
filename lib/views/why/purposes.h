// What a function, a path or a cause is for, by the table in profile/purpose.c.
#ifndef PROFSTREAM_VIEWS_WHY_PURPOSES_H
#define PROFSTREAM_VIEWS_WHY_PURPOSES_H

#include "model.h"

static inline enum ps_purpose ps_why_purpose(const struct ps_why *why, uint32_t label)
{
    return ps_purpose_at(ps_overview_system(why->log->overview), why->log->labels, label);
}

// Mesa's software renderer lies in the same module as its drivers for GPUs, so only its threads tell.
bool ps_why_renders_in_software(const struct ps_why *why);

// Returns the purpose of the samples that end in a node.
enum ps_purpose ps_why_node_purpose(const struct ps_why *why, const struct ps_call_tree *tree, uint32_t id);

// Returns the purpose of most samples that one of a cause's threads has.
enum ps_purpose ps_cause_purpose(const struct ps_why *why, const struct ps_cause *cause, uint32_t thread);

// Returns a node's function and those just above it, `most` in all.
struct ps_path ps_why_node_path(const struct ps_call_tree *tree, uint32_t id, size_t most);

// Returns the innermost of the program's own functions, or else the last, or PS_NO_ID for an empty path.
uint32_t ps_why_last_own(const struct ps_why *why, const struct ps_path *path);

// Ends a line of `width` columns with a path. To fit, the path loses its callers, and then the call that the
// program made.
void ps_why_end_with_place(const struct ps_why *why, struct ps_path path, size_t width,
                           struct ps_buffer *line);

#endif
