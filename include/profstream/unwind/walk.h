// The walk of one sample's stack: what a method of unwinding is asked, and what it answers.
#ifndef PROFSTREAM_UNWIND_WALK_H
#define PROFSTREAM_UNWIND_WALK_H

#include "profstream/base/limits.h"
#include "profstream/unwind/candidate.h"

enum { PS_MAX_CANDIDATES = PS_MAX_WORDS + 1 };

// A search's notes on one candidate.
struct ps_search_state {
    int32_t score;
    uint32_t link;
    uint32_t same_before, taken_before; // one more than the last index of that function, or of any taken one
    bool is_close;                      // another link was almost as good

    // Summed over the candidates up to this one.
    uint32_t distinct_words, called_words;
    uint64_t called_bytes;
};

struct ps_walk {
    uint64_t stamp; // differs for every sample, and is never 0

    // The IP comes first, and then the return addresses from the innermost. Unwinding by rule is given only
    // the IP, and adds those that it finds.
    const struct ps_candidate *candidates[PS_MAX_CANDIDATES];
    uint32_t candidate_count;
    const struct ps_function_node *root; // the thread's start function, or NULL
    bool is_cut_short;                   // the scan stopped at its limit

    uint32_t callers[PS_MAX_CANDIDATES]; // indexes of candidates, innermost first
    uint32_t caller_count;
    uint32_t dropped;    // the candidates that a search judged stale
    bool is_broken;      // a link is unexplained, or the stack misses a known root
    bool is_close_guess; // another stack fits almost as well
    bool is_by_rule;     // a rule gave every link, and the end

    struct ps_search_state states[PS_MAX_CANDIDATES];
};

// Says whether the walk has a root that must still be on the stack. A start function that can jump on through
// a pointer may have left it.
static inline bool ps_walk_needs_root(const struct ps_walk *walk)
{
    const struct ps_reach *start = walk->root ? ps_node_reach(walk->root) : NULL;
    return start && !start->has_pointer && !start->has_slot && !start->is_unknown && !start->import_count;
}

#endif
