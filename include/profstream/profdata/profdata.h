// LLVM's indexed instrumentation profiles, versions 1 to 13: reading one, and printing it.
#ifndef PROFSTREAM_PROFDATA_PROFDATA_H
#define PROFSTREAM_PROFDATA_PROFDATA_H

#include "profstream/base/cursor.h"
#include "profstream/base/input.h"
#include "profstream/profile/functions/call_counts.h"
#include "profstream/table/table.h"

// Bits of the header's version word.
enum ps_profdata_flag {
    PS_PROFDATA_LOOP_ENTRIES = 55,
    PS_PROFDATA_IR = 56,
    PS_PROFDATA_CONTEXT_SENSITIVE = 57,
    PS_PROFDATA_ENTRY_FIRST = 58,
    PS_PROFDATA_DEBUG_INFO = 59,
    PS_PROFDATA_COVERAGE = 60, // a counter says only whether its block ran
    PS_PROFDATA_ENTRY_ONLY = 61,
    PS_PROFDATA_MEMORY = 62,
    PS_PROFDATA_TEMPORAL = 63,
};

// One function. A name has a record for each shape of its code, which `hash` stands for.
struct ps_profdata_record {
    struct ps_text name;
    uint64_t name_hash, hash;
    struct ps_cursor counters; // 64 bits each
    struct ps_cursor bitmap;   // 64 bits for each byte
    struct ps_cursor values;   // for ps_profdata_each_site
};

// Zeroed, it is empty.
struct ps_profdata {
    const char *name;
    uint32_t version;
    uint64_t flags;
    struct ps_profdata_record *records; // in the file's order
    size_t record_count, record_capacity;
};

// Reads all of `input`, which must stay open: the profile points into its bytes. Memory follows those bytes,
// never a count that they claim. After a failure the profile holds the records that came before the fault.
bool ps_profdata_read(struct ps_profdata *profile, struct ps_input *input, struct ps_error *error);
void ps_profdata_free(struct ps_profdata *profile);

static inline bool ps_profdata_has(const struct ps_profdata *profile, enum ps_profdata_flag flag)
{
    return profile->flags >> flag & 1;
}

enum ps_profdata_value_kind { PS_VALUE_CALL, PS_VALUE_SIZE, PS_VALUE_VTABLE, PS_VALUE_KIND_COUNT };

// A place where the program noted values: the targets of an indirect call, say.
struct ps_profdata_site {
    enum ps_profdata_value_kind kind;
    uint32_t index;         // among the record's sites of that kind
    struct ps_cursor pairs; // a value and its count, 64 bits each
};

typedef void ps_profdata_visitor(void *context, struct ps_profdata_site site);

// Returns false for damaged data, which no record of a profile has. `visit` may be NULL.
bool ps_profdata_each_site(const struct ps_profdata_record *record, ps_profdata_visitor *visit,
                           void *context);

// Says whether the record was counted after inlining, in the second pass of a context-sensitive build.
bool ps_profdata_in_context(const struct ps_profdata *profile, const struct ps_profdata_record *record);

// Returns "hot" or "warm" for a record that holds such a mark in place of counts, else NULL.
const char *ps_profdata_mark(const struct ps_profdata_record *record);

// Returns false if the profile does not say how often the function was entered.
bool ps_profdata_entry_count(const struct ps_profdata *profile, const struct ps_profdata_record *record,
                             uint64_t *count);

// Adds each function's entry count under its symbol, or warns that the profile has none.
void ps_profdata_add_counts(const struct ps_profdata *profile, struct ps_call_counts *counts,
                            const struct ps_error *error);

// Writes a row for each record.
bool ps_profdata_write(const struct ps_profdata *profile, const struct ps_table_style *style,
                       struct ps_output *output, struct ps_error *error);

// Writes the kind, the totals and the cutoffs, computed from the records.
bool ps_profdata_write_summary(const struct ps_profdata *profile, const struct ps_table_style *style,
                               struct ps_output *output, struct ps_error *error);

#endif
