// Printing functions as assembly, with or without their source lines.
#include "report.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

struct view {
    const struct ps_report *report;
    struct ps_table *table;
    const struct ps_error *error;
    const struct ps_hot_symbol *symbol;
    const struct ps_listing *listing;
    struct ps_source_line last; // the source line above
};

static struct ps_source_lines positions_at(const struct view *view, size_t index)
{
    return ps_lines_at(&view->report->lines, view->symbol->info->image, view->listing->entries[index].va);
}

static void write_remark(const struct view *view, const char *text)
{
    if (ps_table_format_of(view->table) == PS_TABLE_TEXT)
        ps_report_row(view->report, view->table, &(struct ps_report_row){.text = text});
}

static void add_place(struct ps_buffer *text, const struct view *view, const struct ps_source_line *position)
{
    ps_buffer_add(text, ps_text_basename(ps_text_of(view->report->sources[position->file].name)));
    ps_buffer_format(text, ":%" PRIu32, position->line);
}

static void write_source_line(struct view *view, struct ps_source_lines positions)
{
    const struct ps_source_line position = positions.count ? positions.items[0] : (struct ps_source_line){0};
    if (position.file == view->last.file && position.line == view->last.line)
        return;
    view->last = position;
    if (positions.count == 0) {
        write_remark(view, "(no source line)");
        return;
    }
    struct ps_source *source = &view->report->sources[position.file];
    struct ps_buffer text = {0};
    add_place(&text, view, &position);
    if (positions.count > 1) {
        ps_buffer_add_string(&text, ", inlined at ");
        add_place(&text, view, &positions.items[positions.count - 1]);
    }
    if (source->is_selected) {
        ps_source_read(source, view->error);
        ps_buffer_add_string(&text, ":  ");
        ps_buffer_add(&text, ps_text_trim(ps_text_of(ps_source_line(source, position.line))));
    }
    write_remark(view, ps_buffer_string(&text));
    ps_buffer_free(&text);
}

// An instruction stays whole, and the name in its comment is shortened to fit one line.
static char *format_entry(const struct view *view, const char *text, const char *indent)
{
    const char *comment = strstr(text, "; ");
    if (!comment || ps_table_format_of(view->table) != PS_TABLE_TEXT)
        return ps_format("%s%s", indent, text);
    const int length = (int)ps_text_trim(ps_text_between(text, comment)).length;
    const size_t taken = ps_table_indent(view->table) + strlen(indent) + (size_t)length + strlen("  ; ");
    return ps_format("%s%.*s  ; %s", indent, length, text,
                     ps_table_name(view->table, ps_text_of(comment + strlen("; ")), taken));
}

static void write_entry(struct view *view, size_t index)
{
    const struct ps_report *report = view->report;
    const struct ps_entry *entry = &view->listing->entries[index];
    const struct ps_source_lines positions = positions_at(view, index);
    if (entry->follows_gap)
        write_remark(view, "... the function goes on elsewhere");
    write_source_line(view, positions);
    const bool is_indented =
        report->options->shows_source && ps_table_format_of(view->table) == PS_TABLE_TEXT;
    char *text = format_entry(view, entry->text, is_indented ? "    " : "");
    const struct ps_report_row row = {
        .heat = entry->heat,
        .has_va = true,
        .va = entry->va,
        .line = positions.count ? positions.items[0].line : 0,
        .file = positions.count ? report->sources[positions.items[0].file].name : NULL,
        .function = view->symbol->info->label,
        .text = text,
    };
    ps_report_row(report, view->table, &row);
    free(text);
}

static void write_entries(struct view *view)
{
    const struct ps_listing *listing = view->listing;
    for (size_t at = 0, end = 0; at < listing->count; end = at) {
        while (end < listing->count && !listing->entries[end].heat.self && !listing->entries[end].heat.under)
            end++;
        const struct ps_fold_span fold = ps_report_fold(view->report, at, end, listing->count);
        while (at < fold.first)
            write_entry(view, at++);
        if (fold.count) {
            ps_report_folded(view->report, view->table, fold.count, "instructions");
            view->last = (struct ps_source_line){0};
        }
        for (at += fold.count; at <= end && at < listing->count; at++)
            write_entry(view, at);
    }
}

// A function belongs to the file of its first line.
static bool is_in_wanted_file(const struct view *view)
{
    for (size_t i = 0; i < view->listing->count; i++) {
        const struct ps_source_lines positions = positions_at(view, i);
        if (positions.count)
            return view->report->sources[positions.items[positions.count - 1].file].is_selected;
    }
    return view->report->options->included_files.count == 0;
}

static void write_function(struct view *view)
{
    const struct ps_heat *heat = &view->symbol->heat;
    const struct ps_profile *profile = &view->report->profile;
    const struct ps_listing *listing = view->listing;
    ps_table_gap(view->table);
    ps_table_title(view->table,
                   "%s: %" PRIu64 " sample%s (%.2f%%), and %" PRIu64 " (%.2f%%) in what it called",
                   ps_table_name(view->table, ps_text_of(view->symbol->info->label), strlen("== :")),
                   heat->self, ps_plural(heat->self), ps_percent(heat->self, profile->samples), heat->under,
                   ps_percent(heat->under, profile->samples));
    if (listing->count == 0)
        return;
    ps_report_fit(view->report, view->table,
                  &(struct ps_report_row){.has_va = true, .va = listing->entries[listing->count - 1].va});
    ps_table_headings(view->table, "instruction");
    ps_table_wrap_rows(view->table, true);
    write_entries(view);
}

void ps_assembly_write(const struct ps_report *report, struct ps_table *table, const struct ps_error *error)
{
    for (size_t i = 0; i < report->listing_count; i++) {
        struct view view = {report, table, error, report->ranked[i], &report->listings[i], {0}};
        if (is_in_wanted_file(&view))
            write_function(&view);
    }
    const size_t count = report->ranked_count - report->listing_count;
    uint64_t samples = 0;
    for (size_t i = report->listing_count; i < report->ranked_count; i++)
        samples += report->ranked[i]->heat.self;
    ps_table_gap(table);
    if (count)
        ps_table_paragraph(table,
                           "Left out: %zu function%s under %.3g%%, with %" PRIu64
                           " sample%s; --threshold 0 shows all",
                           count, ps_plural(count), report->threshold, samples, ps_plural(samples));
}
