// The functions that a repeated option asks for.
#ifndef PROFSTREAM_PROFILE_QUERY_SET_H
#define PROFSTREAM_PROFILE_QUERY_SET_H

#include "profstream/profile/query.h"

struct ps_query_set {
    struct ps_query **queries;
    size_t count;
};

// The texts must outlive the result.
struct ps_query_set ps_query_set_start(const char *const *texts, size_t count);
void ps_query_set_free(struct ps_query_set *set);
void ps_query_set_note(const struct ps_query_set *set, const struct ps_note *note);

// Says whether `stack` has one of the functions. With none asked for, every stack matches.
bool ps_query_set_search(const struct ps_query_set *set, struct ps_text stack);

// Fails if a function was not found, or is ambiguous, or unless `ok`, which says that `error` holds no fault
// yet. It holds only one, so those before the last go out as warnings.
bool ps_query_set_check(const struct ps_query_set *set, bool ok, struct ps_error *error);

#endif
