// Naming a profile's kind and flags.
#include "kind.h"

#include "profstream/base/alloc.h"

static const struct {
    enum ps_profdata_flag flag;
    const char *name;
} flags[] = {
    {PS_PROFDATA_ENTRY_FIRST, "entry_first"}, {PS_PROFDATA_LOOP_ENTRIES, "loop_entries"},
    {PS_PROFDATA_DEBUG_INFO, "debug_info"},   {PS_PROFDATA_COVERAGE, "coverage"},
    {PS_PROFDATA_ENTRY_ONLY, "entry_only"},   {PS_PROFDATA_MEMORY, "memory"},
    {PS_PROFDATA_TEMPORAL, "temporal"},
};

const char *ps_profdata_kind(const struct ps_profdata *profile)
{
    if (ps_profdata_has(profile, PS_PROFDATA_CONTEXT_SENSITIVE))
        return "context-sensitive";
    return ps_profdata_has(profile, PS_PROFDATA_IR) ? "IR" : "front-end";
}

struct ps_table *ps_profdata_start_table(const struct ps_profdata *profile,
                                         const struct ps_table_style *style, struct ps_output *output,
                                         const struct ps_column *columns, size_t column_count)
{
    struct ps_table *table = ps_table_start(output, style, columns, column_count);
    ps_table_member(table, "version", ps_cell_count(profile->version));
    ps_table_member(table, "kind", ps_cell_text(ps_text_of(ps_profdata_kind(profile))));
    ps_table_open_list(table, "flags");
    for (size_t i = 0; i < PS_COUNT(flags); i++)
        if (ps_profdata_has(profile, flags[i].flag))
            ps_table_member(table, NULL, ps_cell_text(ps_text_of(flags[i].name)));
    ps_table_close_list(table);
    return table;
}
