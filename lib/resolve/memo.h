// Remembering the stacks of samples that recur, as those of a waiting thread do, in bounded memory.
#ifndef PROFSTREAM_RESOLVE_MEMO_H
#define PROFSTREAM_RESOLVE_MEMO_H

#include "profstream/stream/sample.h"

// All that resolving adds to a sample.
struct ps_answer {
    struct ps_text stack;
    const uint64_t *words;
    struct ps_text words_text; // or empty
    uint32_t word_count, dropped;
    bool is_broken;
};

struct ps_memo;

struct ps_memo *ps_memo_create(void);
void ps_memo_destroy(struct ps_memo *memo);
void ps_memo_clear(struct ps_memo *memo);

// Begins a look-up of the sample's thread, scan limit and words, which need not have been parsed. The memory
// that it needs is fetched while the caller does something else.
void ps_memo_begin(struct ps_memo *memo, const struct ps_sample *sample);

// Ends it, given a hash of all else that the answer depends on. The answer is valid until the next call.
bool ps_memo_find(struct ps_memo *memo, uint64_t context, struct ps_answer *answer);

// Offers the answer to the last look-up, which found none.
void ps_memo_offer(struct ps_memo *memo, const struct ps_answer *answer);

#endif
