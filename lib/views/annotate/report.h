// What the parts of the report share, and its two views.
#ifndef PROFSTREAM_VIEWS_ANNOTATE_REPORT_H
#define PROFSTREAM_VIEWS_ANNOTATE_REPORT_H

#include "lines.h"
#include "listing.h"
#include "source.h"

struct ps_report {
    const struct ps_annotate_options *options;
    struct ps_profile profile;
    struct ps_binary binaries[PS_MAX_IMAGES]; // one for each claim
    const struct ps_hot_symbol **ranked;      // the selected functions, hottest first
    size_t ranked_count, past_top_count;
    size_t system_count; // the functions that brief text leaves out, and their samples
    uint64_t system_samples;
    double threshold;            // percent of all samples
    struct ps_listing *listings; // of the first of those
    size_t listing_count;
    struct ps_lines lines;
    struct ps_source *sources; // one for each of the lines' files
    size_t source_count;
};

// columns.c

// A line of either view. What is zero or NULL is left blank.
struct ps_report_row {
    struct ps_heat heat;
    bool has_va;
    uint64_t va, line;
    const char *file, *function, *text;
};

// Starts a table of such rows, wide enough for the profile.
struct ps_table *ps_report_table(const struct ps_report *report, struct ps_output *output,
                                 const struct ps_table_style *style);
void ps_report_row(const struct ps_report *report, struct ps_table *table, const struct ps_report_row *row);

// Widens the table to hold the row.
void ps_report_fit(const struct ps_report *report, struct ps_table *table, const struct ps_report_row *row);

// Says whether a function or a file with these samples is to be shown.
bool ps_report_shows(const struct ps_report *report, uint64_t samples);

// The part of a run of rows without samples that folds away.
struct ps_fold_span {
    size_t first, count;
};

// The run is from `start` up to `end`, among `count` rows.
struct ps_fold_span ps_report_fold(const struct ps_report *report, size_t start, size_t end, size_t count);

// Writes the row that stands for those that folded away.
void ps_report_folded(const struct ps_report *report, struct ps_table *table, size_t count,
                      const char *nouns);

// assembly_view.c

void ps_assembly_write(const struct ps_report *report, struct ps_table *table, const struct ps_error *error);

// source_view.c

// Writes the totals by file and function. Unless assembly is to follow, it writes the sources too.
bool ps_sources_write(struct ps_report *report, struct ps_table *table, struct ps_error *error);

#endif
