// The functions that a repeated option asks for.
#ifndef PROFSTREAM_PROFILE_QUERY_SET_H
#define PROFSTREAM_PROFILE_QUERY_SET_H

#include "profstream/profile/functions/query.h"

struct ps_query_set {
    struct ps_query **queries;
    size_t count;
};

// These work as the ps_query functions do, on each query of the set.
struct ps_query_set ps_query_set_start(const char *const *texts, size_t count, struct ps_overview *overview);
void ps_query_set_free(struct ps_query_set *set);
void ps_query_set_note(const struct ps_query_set *set, const struct ps_note *note);

// Says whether `stack` has one of the functions. With none asked for, every stack matches.
bool ps_query_set_search(const struct ps_query_set *set, struct ps_text stack);

// Fails if a function was not found or is ambiguous. `ok` is false if `error` already holds a failure. An
// error has room for one message, so all but the last are given as warnings.
bool ps_query_set_check(const struct ps_query_set *set, bool ok, struct ps_error *error);

#endif
