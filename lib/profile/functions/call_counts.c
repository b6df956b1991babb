// Joining call counts to sampled functions by their symbols.
#include "profstream/profile/functions/call_counts.h"

#include "profstream/base/alloc.h"
#include "profstream/base/map.h"
#include "profstream/stream/label.h"

#include <inttypes.h>

struct entry {
    uint64_t calls;
    size_t called_count; // functions of this symbol that have calls
    size_t claim_count;  // sampled functions that match it
};

// A function that was sampled.
struct function {
    const char *symbol; // borrowed from the symbol table, or NULL
    const struct entry *entry;
};

struct ps_call_counts {
    const char *name;
    struct ps_map *entries;   // by symbol
    struct ps_map *functions; // by label
};

struct ps_call_counts *ps_call_counts_create(const char *name)
{
    struct ps_call_counts *counts = ps_alloc(1, sizeof *counts);
    *counts = (struct ps_call_counts){name, ps_map_create(sizeof(struct entry)),
                                      ps_map_create(sizeof(struct function))};
    return counts;
}

static struct function *function_at(const struct ps_call_counts *counts, uint32_t id)
{
    return ps_map_value(counts->functions, id);
}

void ps_call_counts_destroy(struct ps_call_counts *counts)
{
    if (!counts)
        return;
    ps_map_destroy(counts->functions);
    ps_map_destroy(counts->entries);
    free(counts);
}

void ps_call_counts_add(struct ps_call_counts *counts, struct ps_text symbol, uint64_t calls)
{
    struct entry *entry = ps_map_at(counts->entries, symbol);
    // A namesake that never ran is not the one that was sampled.
    if (calls > 0) {
        entry->calls = calls;
        entry->called_count++;
    }
}

void ps_call_counts_mark_sampled(struct ps_call_counts *counts, struct ps_text label)
{
    ps_map_add(counts->functions, label, NULL);
}

// The entries that a function may have. On 32-bit Windows the linker's symbols start with an underscore that
// the compiler's names lack.
struct candidates {
    struct entry *exact, *stripped;
    bool is_startup; // ELF's own, whose underscore is part of the name
};

static struct candidates find_candidates(const struct ps_call_counts *counts, uint32_t id)
{
    const struct function *function = function_at(counts, id);
    struct ps_text symbol = function->symbol ? ps_text_of(function->symbol)
                                             : ps_label_parse(ps_map_key(counts->functions, id)).name;
    struct candidates found = {
        .exact = ps_map_get(counts->entries, symbol),
        .is_startup =
            ps_text_is(symbol, "_start") || ps_text_is(symbol, "_init") || ps_text_is(symbol, "_fini"),
    };
    if (ps_text_skip(&symbol, "_"))
        found.stripped = ps_map_get(counts->entries, symbol);
    return found;
}

// A stream does not name its platform, so the symbols decide.
static bool has_underscores(const struct ps_call_counts *counts)
{
    int64_t lead = 0;
    for (uint32_t id = 0; id < ps_map_count(counts->functions); id++) {
        const struct candidates found = find_candidates(counts, id);
        lead += (found.stripped && !found.is_startup) - (found.exact != NULL);
    }
    return lead > 0;
}

static struct entry *choose(struct candidates found, bool underscores)
{
    if (underscores)
        return found.stripped ? found.stripped : found.exact;
    return found.exact || found.is_startup ? found.exact : found.stripped;
}

static bool is_ambiguous(const struct entry *entry)
{
    return entry->called_count > 1 || entry->claim_count > 1;
}

static void warn_of_gaps(const struct ps_call_counts *counts, const struct ps_error *error)
{
    uint32_t found = 0, ambiguous = 0;
    struct ps_text example = {0};
    for (uint32_t id = 0; id < ps_map_count(counts->functions); id++) {
        const struct function *function = function_at(counts, id);
        found += function->entry != NULL;
        if (function->entry && is_ambiguous(function->entry) && ambiguous++ == 0)
            example = ps_map_key(counts->functions, id);
    }
    if (ambiguous > 0)
        ps_warn(error,
                "%s: calls are unknown where several functions have one name: %" PRIu32
                " sampled, such as %.*s",
                counts->name, ambiguous, PS_QUOTE(example));
    if (ps_map_count(counts->functions) > 0 && found == 0 && ps_map_count(counts->entries) > 0)
        ps_warn(error,
                "%s: no sampled function is in this profile; it must be of the same program, and the stream "
                "must have the program's symbols",
                counts->name);
}

void ps_call_counts_join(struct ps_call_counts *counts, const struct ps_symbol_table *symbols,
                         const struct ps_error *error)
{
    for (uint32_t id = 0; id < ps_map_count(symbols->symbols); id++) {
        const struct ps_stream_symbol *symbol = ps_symbol_of(symbols, id);
        struct function *function = ps_map_get(counts->functions, ps_text_of(symbol->label));
        if (function && symbol->linker_name)
            function->symbol = symbol->linker_name;
    }
    const bool underscores = has_underscores(counts);
    for (uint32_t id = 0; id < ps_map_count(counts->functions); id++) {
        struct entry *entry = choose(find_candidates(counts, id), underscores);
        function_at(counts, id)->entry = entry;
        if (entry)
            entry->claim_count++;
    }
    warn_of_gaps(counts, error);
}

bool ps_call_counts_calls(const struct ps_call_counts *counts, struct ps_text label, uint64_t *calls)
{
    const struct function *function = ps_map_get(counts->functions, label);
    if (!function || !function->entry || is_ambiguous(function->entry))
        return false;
    *calls = function->entry->calls;
    return true;
}
