// The annotation sink: choosing functions, gathering their code and lines, and the heading.
#include "report.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/functions/query.h"
#include "profstream/profile/overview/overview.h"

#include <inttypes.h>

struct ps_annotate {
    struct ps_report report;
    struct ps_overview *overview;
    struct ps_query **queries; // for the functions, and then for the excluded
    size_t query_count;
    struct ps_error fault; // why an image could not be used, if it has a message
};

struct ps_annotate *ps_annotate_create(const struct ps_annotate_options *options)
{
    struct ps_annotate *annotate = ps_alloc(1, sizeof *annotate);
    annotate->report.options = options;
    annotate->overview = ps_overview_create();
    ps_profile_start(&annotate->report.profile, ps_overview_symbols(annotate->overview),
                     options->shows_source);
    ps_lines_start(&annotate->report.lines);
    annotate->queries =
        ps_alloc(options->functions.count + options->excluded.count, sizeof(struct ps_query *));
    for (size_t i = 0; i < options->functions.count; i++)
        annotate->queries[annotate->query_count++] =
            ps_query_create(options->functions.items[i], annotate->overview);
    for (size_t i = 0; i < options->excluded.count; i++)
        annotate->queries[annotate->query_count++] =
            ps_query_create(options->excluded.items[i], annotate->overview);
    return annotate;
}

void ps_annotate_destroy(struct ps_annotate *annotate)
{
    if (!annotate)
        return;
    struct ps_report *report = &annotate->report;
    for (size_t i = 0; i < annotate->query_count; i++)
        ps_query_destroy(annotate->queries[i]);
    for (size_t i = 0; i < report->source_count; i++)
        ps_source_free(&report->sources[i]);
    for (size_t i = 0; i < report->listing_count; i++)
        ps_listing_free(&report->listings[i]);
    for (size_t i = 0; i < report->profile.image_count; i++)
        ps_binary_free(&report->binaries[i]);
    free(report->sources);
    free(report->listings);
    free(report->ranked);
    free(annotate->queries);
    ps_lines_free(&report->lines);
    ps_profile_free(&report->profile);
    ps_overview_destroy(annotate->overview);
    free(annotate);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_annotate *annotate = context;
    if (note->kind == PS_NOTE_START || note->kind == PS_NOTE_IMAGE)
        ps_stack_table_flush(annotate->report.profile.stacks);
    if (!ps_overview_note(annotate->overview, note, error))
        return false;
    for (size_t i = 0; i < annotate->query_count; i++)
        ps_query_note(annotate->queries[i], note);
    return true;
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_annotate *annotate = context;
    return ps_overview_sample(annotate->overview, sample, error) &&
           (ps_is_left_out(sample) || ps_profile_sample(&annotate->report.profile, sample, error));
}

struct ps_sink ps_annotate_sink(struct ps_annotate *annotate)
{
    return (struct ps_sink){.context = annotate, .note = take_note, .sample = take_sample};
}

// Choosing

static bool is_system(const struct ps_annotate *annotate, const struct ps_hot_symbol *symbol)
{
    const struct ps_text label = ps_text_of(symbol->info->label);
    return ps_label_parse(label).module.length > 0 &&
           ps_code_kind_of(ps_overview_system(annotate->overview), label) != PS_CODE_OWN;
}

static bool choose(struct ps_annotate *annotate, struct ps_hot_symbol *symbol, struct ps_error *error)
{
    const bool is_outside = symbol->info->image == PS_NO_ID;
    const size_t named_count = annotate->report.options->functions.count;
    symbol->is_selected = named_count == 0 && !is_outside && symbol->heat.self + symbol->heat.under > 0;
    for (size_t i = 0; i < annotate->query_count; i++)
        if (ps_query_search(annotate->queries[i], ps_text_of(symbol->info->label)))
            symbol->is_selected = i < named_count;
    struct ps_report *report = &annotate->report;
    if (symbol->is_selected && named_count == 0 && ps_table_is_brief(&report->options->style) &&
        is_system(annotate, symbol)) {
        symbol->is_selected = false;
        report->system_count++;
        report->system_samples += symbol->heat.self;
    }
    if (symbol->is_selected && is_outside)
        return ps_fail_placed(
            error, "%s is outside the program; to see its code, give its module to ps-resolve --image",
            symbol->info->label);
    return true;
}

// To exclude what was never sampled does no harm.
static bool check_queries(const struct ps_annotate *annotate, struct ps_error *error)
{
    for (size_t i = 0; i < annotate->query_count; i++) {
        if (ps_query_check(annotate->queries[i], error))
            continue;
        if (i < annotate->report.options->functions.count || ps_query_is_ambiguous(annotate->queries[i]))
            return false;
        ps_warn(error, "%s", error->message);
    }
    return true;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct ps_hot_symbol *a = *(const struct ps_hot_symbol *const *)left,
                               *b = *(const struct ps_hot_symbol *const *)right;
    if (a->heat.self != b->heat.self)
        return PS_COMPARE(b->heat.self, a->heat.self);
    const int order = strcmp(a->info->label, b->info->label);
    return order ? order : PS_COMPARE(a->info->image, b->info->image);
}

static void keep_top(struct ps_report *report)
{
    const struct ps_table_style *style = &report->options->style;
    if (!style->has_top || report->ranked_count <= style->top)
        return;
    report->past_top_count = report->ranked_count - (size_t)style->top;
    report->ranked_count = (size_t)style->top;
    for (uint32_t id = 0; id < report->profile.symbol_count; id++) {
        struct ps_hot_symbol *symbol = ps_profile_symbol(&report->profile, id);
        symbol->is_selected &= compare_symbols(&symbol, &report->ranked[report->ranked_count]) < 0;
    }
}

static bool rank(struct ps_annotate *annotate, struct ps_error *error)
{
    struct ps_report *report = &annotate->report;
    const size_t count = report->profile.symbol_count;
    report->ranked = ps_alloc(count, sizeof(struct ps_hot_symbol *));
    for (uint32_t id = 0; id < count; id++) {
        struct ps_hot_symbol *symbol = ps_profile_symbol(&report->profile, id);
        if (!choose(annotate, symbol, error))
            return false;
        if (symbol->is_selected)
            report->ranked[report->ranked_count++] = symbol;
    }
    ps_sort(report->ranked, report->ranked_count, sizeof(struct ps_hot_symbol *), compare_symbols);
    keep_top(report);
    report->threshold = report->options->threshold;
    if (report->options->has_usual_threshold && report->system_samples > 0)
        report->threshold *= 1 - ps_ratio((double)report->system_samples, report->profile.samples);
    return check_queries(annotate, error);
}

// Gathering

static bool is_needed(const struct ps_report *report, uint32_t claim)
{
    for (size_t i = 0; i < report->ranked_count; i++)
        if (report->ranked[i]->info->image == claim &&
            (report->options->shows_source || ps_report_shows(report, report->ranked[i]->heat.self)))
            return true;
    return false;
}

// One module's fault must not cost the user the others, so it is kept until the report is written.
static void defer_fault(struct ps_annotate *annotate, struct ps_error fault, const struct ps_error *error)
{
    if (annotate->fault.message[0])
        ps_warn(error, "%s", annotate->fault.message);
    annotate->fault = fault;
}

static bool open_binaries(struct ps_annotate *annotate, struct ps_error *error)
{
    struct ps_report *report = &annotate->report;
    bool ok = ps_binaries_assign(report->binaries, &report->profile, report->options, error);
    for (uint32_t id = 0; ok && id < report->profile.image_count; id++) {
        struct ps_binary *binary = &report->binaries[id];
        if (!is_needed(report, id)) {
            ps_binary_free(binary);
        } else if (!ps_binary_open(binary, ps_image_of(report->profile.table, id), error)) {
            defer_fault(annotate, *error, error);
        }
        if (binary->image && report->options->shows_assembly &&
            !ps_binary_study(binary, &report->profile, id, report->options, error)) {
            defer_fault(annotate, *error, error);
            ps_binary_free(binary);
        }
    }
    return ok;
}

static bool make_listings(struct ps_report *report, struct ps_error *error)
{
    report->listings = ps_alloc(report->ranked_count, sizeof *report->listings);
    for (size_t i = 0; i < report->ranked_count && ps_report_shows(report, report->ranked[i]->heat.self);
         i++) {
        const struct ps_binary *binary = &report->binaries[report->ranked[i]->info->image];
        ps_listing_make(&report->listings[report->listing_count++], &report->profile, report->ranked[i],
                        binary);
        if (binary->image && !ps_image_check(binary->image, error))
            return false;
    }
    return true;
}

// A module without debug information is usual, so it is a fault only if no module has any lines.
static bool look_up_lines(struct ps_annotate *annotate, struct ps_error *error)
{
    struct ps_report *report = &annotate->report;
    struct ps_lines *lines = &report->lines;
    struct ps_error failure = {0};
    for (uint32_t id = 0; id < report->profile.image_count; id++) {
        const struct ps_image *image = report->binaries[id].image;
        const size_t known = lines->position_count;
        if (!image)
            continue;
        if (!ps_lines_find_tool(lines, error))
            return false;
        if (!ps_lines_look_up(lines, id, image->path, error)) {
            if (failure.message[0])
                ps_warn(error, "%s", failure.message);
            failure = *error;
        } else if (lines->position_count == known) {
            ps_warn(error,
                    "%s: has no source lines for the samples; build it with -g, or put its PDB beside it",
                    image->path);
        }
    }
    if (failure.message[0] && lines->position_count == 0)
        defer_fault(annotate, failure, error);
    else if (failure.message[0])
        ps_warn(error, "%s", failure.message);
    return true;
}

static bool find_lines(struct ps_annotate *annotate, struct ps_error *error)
{
    struct ps_report *report = &annotate->report;
    struct ps_lines *lines = &report->lines;
    for (size_t i = 0; i < report->ranked_count; i++) {
        const struct ps_hot_symbol *symbol = report->ranked[i];
        for (size_t k = 0; k < symbol->site_count; k++)
            ps_lines_request(lines, symbol->info->image, symbol->sites[k]->va);
        for (size_t k = 0; i < report->listing_count && k < report->listings[i].count; k++)
            ps_lines_request(lines, symbol->info->image, report->listings[i].entries[k].va);
    }
    if (!look_up_lines(annotate, error))
        return false;
    report->source_count = ps_map_count(lines->files);
    report->sources = ps_alloc(report->source_count, sizeof *report->sources);
    for (uint32_t id = 0; id < report->source_count; id++)
        ps_source_find(&report->sources[id], ps_map_key(lines->files, id).bytes,
                       *(char **)ps_map_value(lines->files, id), report->options);
    return true;
}

// Writing

static void write_images(const struct ps_report *report, struct ps_table *table)
{
    for (uint32_t id = 0; id < report->profile.image_count; id++) {
        const struct ps_binary *binary = &report->binaries[id];
        const struct ps_stream_image *claim = ps_image_of(report->profile.table, id);
        if (binary->image && claim->build_id)
            ps_table_fact(table, "Image", "%s, build id %.16s", binary->image->path, claim->build_id);
        else if (binary->image)
            ps_table_fact(table, "Image", "%s, sha256 %.16s%s", binary->image->path, binary->sha256.hex,
                          claim->sha256.hex[0] ? "" : ", unchecked");
        else if (is_needed(report, id))
            ps_table_fact(table, "Image", "%s, not read", claim->module ? claim->module : "the program");
    }
}

static void write_footing(const struct ps_report *report, struct ps_table *table)
{
    if (report->past_top_count)
        ps_table_paragraph(table, "Left out: %zu function%s past --top", report->past_top_count,
                           ps_plural(report->past_top_count));
    if (report->system_count)
        ps_table_paragraph(
            table, "Left out: %zu function%s of the system's, with %" PRIu64 " sample%s (see --show-all)",
            report->system_count, ps_plural(report->system_count), report->system_samples,
            ps_plural(report->system_samples));
    if (report->profile.samples == 0)
        return;
    ps_table_gap(table);
    ps_table_fact(table, "Columns", "percent is of all samples; under counts those in what a line called");
    ps_table_fact(table, "Command", "%s", report->options->command);
    write_images(report, table);
}

// The system's functions count as outside, as in the text of ps-tally.
static uint64_t count_inside(const struct ps_annotate *annotate)
{
    const struct ps_profile *profile = &annotate->report.profile;
    uint64_t inside = profile->samples - profile->outside;
    for (uint32_t id = 0; id < profile->symbol_count; id++) {
        const struct ps_hot_symbol *symbol = ps_profile_symbol(profile, id);
        if (symbol->info->image != PS_NO_ID && is_system(annotate, symbol))
            inside -= symbol->heat.self;
    }
    return inside;
}

static void write_heading(const struct ps_annotate *annotate, struct ps_table *table,
                          const struct ps_error *error)
{
    const struct ps_profile *profile = &annotate->report.profile;
    const uint64_t inside = count_inside(annotate);
    ps_overview_write(annotate->overview, table, error);
    if (profile->samples > 0)
        ps_table_fact(
            table, "Samples",
            "%" PRIu64 " in all threads: %" PRIu64 " (%.2f%%) in the program, %" PRIu64 " outside it",
            profile->samples, inside, ps_percent(inside, profile->samples), profile->samples - inside);
    if (profile->unpaired)
        ps_warn(error,
                "fields 8 and 10 disagree on the number of callers in %" PRIu64
                " sample%s, which count under no call",
                profile->unpaired, ps_plural(profile->unpaired));
}

bool ps_annotate_write(struct ps_annotate *annotate, struct ps_output *output, struct ps_error *error)
{
    struct ps_report *report = &annotate->report;
    const struct ps_annotate_options *options = report->options;
    ps_overview_finish(annotate->overview);
    if (!ps_profile_finish(&report->profile, error) || !rank(annotate, error) ||
        !open_binaries(annotate, error))
        return false;
    if (options->shows_assembly && !make_listings(report, error))
        return false;
    if (options->shows_source && !find_lines(annotate, error))
        return false;
    struct ps_table *table = ps_report_table(report, output, &options->style);
    write_heading(annotate, table, error);
    const bool ok = !options->shows_source || ps_sources_write(report, table, error);
    if (options->shows_assembly)
        ps_assembly_write(report, table, error);
    write_footing(report, table);
    if (!ps_table_finish(table, error) || !ok)
        return false;
    if (annotate->fault.message[0])
        return ps_fail_placed(error, "%s", annotate->fault.message);
    return true;
}
