// FUNCTION on a command line: a name, a whole label, or `0x` and an address inside the function.
//
// A stream reveals its functions as it goes, so a query matches while reading and is checked at the end. The
// closest match wins: `Update` prefers Update(float) to Actor::Update(float). But once ps_query_search has
// reported the looser match, the caller may have acted on it, so both are kept and the query is ambiguous.
// So it is if one function holds an address, and another has that address for its name.
#ifndef PROFSTREAM_PROFILE_QUERY_H
#define PROFSTREAM_PROFILE_QUERY_H

#include "profstream/profile/overview/overview.h"

struct ps_query;

// `text` is not empty. It and the overview, whose symbol table the query reads, must outlive the query.
struct ps_query *ps_query_create(const char *text, struct ps_overview *overview);
void ps_query_destroy(struct ps_query *query);

// Give it every note, after the overview has taken it. A `#function` note makes a function known even if it
// is on no stack, and says where it ends. Without one, an address matches only the start of a function.
void ps_query_note(struct ps_query *query, const struct ps_note *note);

// Says whether the function is in `stack`, which may be a single label.
bool ps_query_search(struct ps_query *query, struct ps_text stack);

// The same, for a caller that starts again whenever ps_query_revision changes: a closer match was found.
bool ps_query_try(struct ps_query *query, struct ps_text stack);
uint32_t ps_query_revision(const struct ps_query *query);

// Looks for the function in a stack whose answer is not needed, unless the notes have already found it.
void ps_query_peek(struct ps_query *query, struct ps_text stack);

bool ps_query_is_ambiguous(const struct ps_query *query);

// Returns the label of the one function that matched so far, or a zeroed text.
struct ps_text ps_query_label(const struct ps_query *query);

// Fails if no function matched, or several did, which it lists.
bool ps_query_check(const struct ps_query *query, struct ps_error *error);

// Returns a FUNCTION that selects one of a whole stream's labels and no other, for the caller to free: its
// name, its address or, failing those, the label itself.
char *ps_query_word_for(struct ps_overview *overview, const struct ps_label_table *labels, uint32_t id);

#endif
