// Matching several FUNCTION arguments at once.
#include "profstream/profile/functions/query_set.h"

#include "profstream/base/alloc.h"

struct ps_query_set ps_query_set_start(const char *const *texts, size_t count, struct ps_overview *overview)
{
    const struct ps_query_set set = {ps_alloc(count, sizeof(struct ps_query *)), count};
    for (size_t i = 0; i < count; i++)
        set.queries[i] = ps_query_create(texts[i], overview);
    return set;
}

void ps_query_set_free(struct ps_query_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        ps_query_destroy(set->queries[i]);
    free(set->queries);
}

void ps_query_set_note(const struct ps_query_set *set, const struct ps_note *note)
{
    for (size_t i = 0; i < set->count; i++)
        ps_query_note(set->queries[i], note);
}

bool ps_query_set_search(const struct ps_query_set *set, struct ps_text stack)
{
    bool found = set->count == 0;
    for (size_t i = 0; i < set->count; i++)
        found |= ps_query_search(set->queries[i], stack);
    return found;
}

bool ps_query_set_check(const struct ps_query_set *set, bool ok, struct ps_error *error)
{
    for (size_t i = 0; i < set->count; i++) {
        if (ps_query_label(set->queries[i]).bytes)
            continue;
        if (!ok)
            ps_warn(error, "%s", error->message);
        ok = ps_query_check(set->queries[i], error);
    }
    return ok;
}
