// Joining the rows of two sides, and telling change from noise.
#include "changes.h"

#include "profstream/base/alloc.h"

// Fewer samples than this are too few for the test.
enum { FEWEST_TESTED = 10 };

static void join_side(struct report *report, size_t side)
{
    const struct ps_diff *diff = report->diff;
    const struct ps_map *rows = diff->sides[side]->rows;
    report->earlier_row[side] = ps_alloc(ps_map_count(rows), sizeof(uint32_t));
    for (uint32_t id = 0; id < ps_map_count(rows); id++) {
        const struct ps_side_key own = key_of(rows, id);
        const struct ps_side_key key = {diff->match.role_of[side][own.thread], own.table,
                                        diff->match.name_of[side][own.label]};
        const struct ps_side_row *row = ps_map_value(rows, id);
        struct change *change = ps_map_at(report->changes, PS_KEY(key));
        change->is_plain |= row->is_plain || own.table == PS_SIDE_SELF;
        change->samples[side] += row->cost.samples;
        change->cost[side] += ps_side_value(diff->sides[side], &row->cost, diff->per_frame);
        report->earlier_row[side][id] = change->last_row[side];
        change->last_row[side] = id + 1;
    }
}

static struct ps_variance variance_of(const struct report *report, const struct change *change, size_t side)
{
    const struct ps_diff *diff = report->diff;
    const struct ps_side *own = diff->sides[side];
    struct ps_series series = {0};
    for (uint32_t row = change->last_row[side]; row; row = report->earlier_row[side][row - 1])
        ps_side_add_series(own, row - 1, &series);
    const double unit = ps_side_unit(own, diff->per_frame);
    struct ps_variance variance = ps_batches_variance(&own->batches, &series, diff->per_frame,
                                                      ps_overview_span(own->overview).is_selected);
    // With few samples, a side cannot measure the spread. So assume that nothing changed, and take at least
    // half the variance of independent samples at the other side's rate.
    const double expected = change->cost[!side] / unit, ticks = (double)ps_overview_span(own->overview).ticks;
    if (change->samples[side] < FEWEST_TESTED)
        variance.value = fmax(variance.value, expected * (1 - expected / ticks) / 2);
    variance.value *= unit * unit;
    return variance;
}

// Both sides' samples, or 0 if the row is not tested.
static uint64_t weight_of(const struct change *change)
{
    const uint64_t samples = change->samples[BEFORE] + change->samples[AFTER];
    return samples >= FEWEST_TESTED ? samples : 0;
}

// Each table gets an equal part of the chance of a false alarm, and shares it out by samples. Even shares
// would hide a change in a hot function for the sake of hundreds of cold ones.
static void judge_changes(struct report *report)
{
    uint64_t weights[PS_SIDE_TABLES] = {0};
    for (uint32_t id = 0; id < ps_map_count(report->changes); id++)
        weights[key_of(report->changes, id).table] += weight_of(ps_map_value(report->changes, id));
    for (uint32_t id = 0; id < ps_map_count(report->changes); id++) {
        struct change *change = ps_map_value(report->changes, id);
        const struct ps_side_key key = key_of(report->changes, id);
        const double weight = ps_ratio((double)weight_of(change), weights[key.table] * PS_SIDE_TABLES);
        change->margin = weight > 0 ? ps_noise_margin(variance_of(report, change, BEFORE),
                                                      variance_of(report, change, AFTER), weight)
                                    : INFINITY;
        report->real_count += is_real(change);
        // In millionths, so that rounding errors do not order equal changes.
        const uint64_t size = (uint64_t)fmin(round(fabs(size_of(change)) * 1e6), 1e18);
        ps_ranking_add(&report->ranking,
                       (struct ps_ranked){ps_ranking_key(key.thread, key.table), size,
                                          ps_label_table_text(report->diff->match.names, key.label), id});
    }
    ps_ranking_sort(&report->ranking);
}

// When one function takes longer, a wait often gets shorter by as much, and so does every other function's
// share of the time. So the program's own functions count double, and a rise wins a near tie with a fall.
static double interest_of(const struct report *report, const struct ps_ranked *row)
{
    const struct change *change = ps_map_value(report->changes, row->id);
    const struct ps_system_code *system = ps_overview_system(report->diff->sides[AFTER]->overview);
    const double own = ps_code_kind_of(system, row->name) == PS_CODE_OWN ? 2 : 1;
    return fabs(size_of(change)) * own * (size_of(change) > 0 ? 1.25 : 1);
}

// Returns the real change that says most, in a self table if there is one.
static const struct ps_ranked *find_lead(const struct report *report)
{
    const struct ps_ranked *lead = NULL;
    for (uint32_t table = 0; table < PS_SIDE_TABLES && !lead; table++) {
        for (size_t i = 0; i < report->ranking.count; i++) {
            const struct ps_ranked *row = &report->ranking.rows[i];
            const struct ps_side_key key = key_of(report->changes, row->id);
            if (key.table != table || !is_real(ps_map_value(report->changes, row->id)) ||
                is_folded(report, key.thread))
                continue;
            if (!lead || interest_of(report, row) > interest_of(report, lead))
                lead = row;
        }
    }
    return lead;
}

struct report ps_diff_compare(const struct ps_diff *diff)
{
    struct report report = {.diff = diff, .changes = ps_map_create(sizeof(struct change))};
    join_side(&report, BEFORE);
    join_side(&report, AFTER);
    judge_changes(&report);
    free(report.earlier_row[BEFORE]);
    free(report.earlier_row[AFTER]);
    if (diff->options.style.format == PS_TABLE_TEXT)
        report.lead = find_lead(&report);
    return report;
}
