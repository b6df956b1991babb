// FUNCTION on a command line: a name, a whole label, or `0x` and an address inside the function.
//
// A stream reveals its functions as it goes, so a query matches while reading, and is judged at the end. The
// closest match wins, unless ps_query_search has already affirmed a looser one: then both match.
#ifndef PROFSTREAM_PROFILE_QUERY_H
#define PROFSTREAM_PROFILE_QUERY_H

#include "profstream/stream/note.h"

struct ps_query;

// `text` is not empty, and must outlive the query.
struct ps_query *ps_query_create(const char *text);
void ps_query_destroy(struct ps_query *query);

// Give it every note. `#function` makes a function known though it is on no stack, and gives it an extent:
// without one, an address matches only a start.
void ps_query_note(struct ps_query *query, const struct ps_note *note);

// Says whether the function is in `stack`, which may be a single label.
bool ps_query_search(struct ps_query *query, struct ps_text stack);

// The same, for a caller that starts again whenever ps_query_revision changes: a closer match was found.
bool ps_query_try(struct ps_query *query, struct ps_text stack);
uint32_t ps_query_revision(const struct ps_query *query);

// For a stack whose answer is not needed: learns its functions, unless notes are doing that.
void ps_query_glance(struct ps_query *query, struct ps_text stack);

bool ps_query_is_ambiguous(const struct ps_query *query);

// Returns the label of the one function that matched so far, or a zeroed text.
struct ps_text ps_query_label(const struct ps_query *query);

// Fails if no function matched, or several did, which it lists.
bool ps_query_check(const struct ps_query *query, struct ps_error *error);

#endif
