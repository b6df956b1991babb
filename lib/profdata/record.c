// What one record of a profile means: its value sites, its entry count and its symbol.
#include "profstream/profdata/profdata.h"

enum { CONTEXT_BIT = 60, ALIGNMENT = 8, PAIR_BYTES = 16 };

static bool visit_kind(struct ps_cursor *values, ps_profdata_visitor *visit, void *context)
{
    const uint32_t kind = ps_cursor_u32(values), site_count = ps_cursor_u32(values);
    const uint8_t *pair_counts = ps_cursor_take(values, site_count);
    ps_cursor_take(values, (ALIGNMENT - site_count % ALIGNMENT) % ALIGNMENT);
    if (!pair_counts || kind >= PS_VALUE_KIND_COUNT)
        return false;
    for (uint32_t i = 0; i < site_count && !values->failed; i++) {
        const size_t size = (size_t)pair_counts[i] * PAIR_BYTES;
        const uint8_t *pairs = ps_cursor_take(values, size);
        if (pairs && visit)
            visit(context, (struct ps_profdata_site){kind, i, ps_cursor_of(pairs, size)});
    }
    return !values->failed;
}

bool ps_profdata_each_site(const struct ps_profdata_record *record, ps_profdata_visitor *visit, void *context)
{
    struct ps_cursor values = record->values;
    if (values.size == 0)
        return true;
    ps_cursor_u32(&values); // the size
    for (uint32_t kind_count = ps_cursor_u32(&values); kind_count > 0; kind_count--)
        if (!visit_kind(&values, visit, context))
            return false;
    return !values.failed && ps_cursor_left(&values) == 0;
}

// A front end's hash uses the bit like any other.
bool ps_profdata_in_context(const struct ps_profdata *profile, const struct ps_profdata_record *record)
{
    return ps_profdata_has(profile, PS_PROFDATA_IR) && (record->hash >> CONTEXT_BIT & 1);
}

static uint64_t first_counter(const struct ps_profdata_record *record)
{
    struct ps_cursor counters = record->counters;
    return ps_cursor_u64(&counters);
}

const char *ps_profdata_mark(const struct ps_profdata_record *record)
{
    const uint64_t first = first_counter(record);
    if (first == UINT64_MAX)
        return "hot";
    return first == UINT64_MAX - 1 ? "warm" : NULL;
}

// Returns why the first counter is no entry count, or NULL.
static const char *why_no_entry_counts(const struct ps_profdata *profile)
{
    if (ps_profdata_has(profile, PS_PROFDATA_COVERAGE))
        return "a coverage profile";
    if (ps_profdata_has(profile, PS_PROFDATA_IR) && !ps_profdata_has(profile, PS_PROFDATA_ENTRY_FIRST))
        return "this IR-level profile";
    return NULL;
}

bool ps_profdata_entry_count(const struct ps_profdata *profile, const struct ps_profdata_record *record,
                             uint64_t *count)
{
    *count = first_counter(record);
    return !why_no_entry_counts(profile) && !ps_profdata_mark(record);
}

// A static function's name follows its file and a colon or, in later IR-level profiles, a semicolon.
static struct ps_text symbol_of(struct ps_text name)
{
    const char *end = name.bytes + name.length, *mark = ps_text_find_last(name, ";");
    // An Objective-C method has colons of its own, in brackets.
    const char *bracket = ps_text_ends(name, "]") ? ps_text_find_last(name, "[") : NULL;
    if (!mark)
        mark = ps_text_find_last(ps_text_between(name.bytes, bracket ? bracket : end), ":");
    const bool is_scope = mark && ps_text_ends(ps_text_between(name.bytes, mark + 1), "::");
    return mark && !is_scope ? ps_text_between(mark + 1, end) : name;
}

void ps_profdata_add_counts(const struct ps_profdata *profile, struct ps_call_counts *counts,
                            const struct ps_error *error)
{
    const char *reason = why_no_entry_counts(profile);
    if (reason)
        ps_warn(error,
                "%s: %s has no entry counts, so calls are unknown; build with -fprofile-instr-generate, "
                "or with -fprofile-generate -mllvm -pgo-instrument-entry",
                profile->name, reason);
    else if (profile->record_count == 0)
        ps_warn(error, "%s: the profile has no functions", profile->name);
    for (size_t i = 0; i < profile->record_count; i++) {
        const struct ps_profdata_record *record = &profile->records[i];
        uint64_t calls;
        if (ps_profdata_entry_count(profile, record, &calls) && !ps_profdata_in_context(profile, record))
            ps_call_counts_add(counts, symbol_of(record->name), calls);
    }
}
