// Following a wait of the subject to the thread that it was really for.
#ifndef PROFSTREAM_VIEWS_WHY_CRITICAL_PATH_H
#define PROFSTREAM_VIEWS_WHY_CRITICAL_PATH_H

#include "parts.h"

struct ps_critical_path;

struct ps_critical_path *ps_critical_path_create(const struct ps_why *why);
void ps_critical_path_destroy(struct ps_critical_path *path);

// The first pass: notes what the other threads did during one part of the present frame.
void ps_critical_path_learn(struct ps_critical_path *path, struct ps_parts *parts, uint32_t part);

// The second pass. If the part waited for another thread, this sets the `culprit` of its steps, and the
// cause's kind, evidence, key and threads.
void ps_critical_path_follow(struct ps_critical_path *path, struct ps_parts *parts, uint32_t part,
                             struct ps_cause *cause);

#endif
