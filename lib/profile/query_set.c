// Matching several FUNCTION arguments at once.
#include "profstream/profile/query_set.h"

#include "profstream/base/alloc.h"

struct ps_wanted ps_wanted_start(const char *const *texts, size_t count)
{
    const struct ps_wanted wanted = {ps_alloc(count, sizeof(struct ps_query *)), count};
    for (size_t i = 0; i < count; i++)
        wanted.queries[i] = ps_query_create(texts[i]);
    return wanted;
}

void ps_wanted_free(struct ps_wanted *wanted)
{
    for (size_t i = 0; i < wanted->count; i++)
        ps_query_destroy(wanted->queries[i]);
    free(wanted->queries);
}

void ps_wanted_note(const struct ps_wanted *wanted, const struct ps_note *note)
{
    for (size_t i = 0; i < wanted->count; i++)
        ps_query_note(wanted->queries[i], note);
}

bool ps_wanted_search(const struct ps_wanted *wanted, struct ps_text stack)
{
    bool found = wanted->count == 0;
    for (size_t i = 0; i < wanted->count; i++)
        found |= ps_query_search(wanted->queries[i], stack);
    return found;
}

bool ps_wanted_check(const struct ps_wanted *wanted, bool ok, struct ps_error *error)
{
    for (size_t i = 0; i < wanted->count; i++) {
        if (ps_query_label(wanted->queries[i]).bytes)
            continue;
        if (!ok)
            ps_warn(error, "%s", error->message);
        ok = ps_query_check(wanted->queries[i], error);
    }
    return ok;
}
