// Counting samples by source line, function and file, and printing the sources.
#include "report.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

enum { LINELESS_SHOWN = 5 };

// The samples of a file, or of one of its lines or functions. The file PS_NO_ID has those without a line.
struct total {
    struct total_key {
        uint32_t file;
        enum { WHOLE, FUNCTION, LINE } kind;
        uint32_t number;  // of the line, or of the function's symbol
        uint32_t inlined; // the name of a function inlined there, or PS_NO_ID
    } key;
    struct ps_heat heat;
};

// One file's part of the sorted totals.
struct file {
    const struct total *whole, *functions, *lines;
    size_t function_count, line_count;
    struct ps_source *source; // or NULL
};

struct view {
    const struct ps_report *report;
    struct ps_map *map;
    struct total *totals;
    struct file *files; // hottest first
    size_t file_count;
};

// Counting

static void count(struct view *view, struct total_key key, bool is_self, uint64_t stack, uint64_t samples)
{
    struct total *total = ps_map_at(view->map, PS_KEY(key));
    total->key = key;
    if (!is_self) {
        ps_heat_add_under(&total->heat, stack, samples);
        return;
    }
    total->heat.self += samples;
    total->heat.last_stack = stack;
}

static void count_site(void *context, const struct ps_spot *site, bool is_leaf, uint64_t stack,
                       uint64_t samples)
{
    static const struct ps_source_line nowhere = {PS_NO_ID, 0, PS_NO_ID};
    struct view *view = context;
    const struct ps_hot_symbol *symbol = ps_profile_symbol(&view->report->profile, site->symbol);
    if (!symbol->is_selected)
        return;
    struct ps_source_lines positions = ps_lines_at(&view->report->lines, symbol->info->image, site->va);
    if (positions.count == 0)
        positions = (struct ps_source_lines){&nowhere, 1};
    for (size_t i = 0; i < positions.count; i++) {
        const struct ps_source_line *at = &positions.items[i];
        const bool is_self = is_leaf && i == 0;
        count(view, (struct total_key){at->file, WHOLE, 0, PS_NO_ID}, is_self, stack, samples);
        count(view, (struct total_key){at->file, FUNCTION, site->symbol, at->inlined}, is_self, stack,
              samples);
        if (at->line)
            count(view, (struct total_key){at->file, LINE, at->line, PS_NO_ID}, is_self, stack, samples);
    }
}

static int compare_heat(const struct ps_heat *a, const struct ps_heat *b)
{
    return a->self != b->self ? PS_COMPARE(b->self, a->self) : PS_COMPARE(b->under, a->under);
}

static int compare_totals(const void *left, const void *right)
{
    const struct total *a = left, *b = right;
    if (a->key.file != b->key.file)
        return PS_COMPARE(a->key.file, b->key.file);
    if (a->key.kind != b->key.kind)
        return PS_COMPARE(a->key.kind, b->key.kind);
    if (a->key.kind == FUNCTION && compare_heat(&a->heat, &b->heat))
        return compare_heat(&a->heat, &b->heat);
    return a->key.number != b->key.number ? PS_COMPARE(a->key.number, b->key.number)
                                          : PS_COMPARE(a->key.inlined, b->key.inlined);
}

static int compare_files(const void *left, const void *right)
{
    const struct total *a = ((const struct file *)left)->whole, *b = ((const struct file *)right)->whole;
    const int order = compare_heat(&a->heat, &b->heat);
    return order ? order : PS_COMPARE(a->key.file, b->key.file);
}

static void gather_files(struct view *view)
{
    const uint32_t total_count = ps_map_count(view->map);
    view->totals = ps_alloc(total_count, sizeof *view->totals);
    view->files = ps_alloc(view->report->source_count + 1, sizeof *view->files);
    for (uint32_t id = 0; id < total_count; id++)
        view->totals[id] = *(const struct total *)ps_map_value(view->map, id);
    ps_sort(view->totals, total_count, sizeof *view->totals, compare_totals);
    for (const struct total *total = view->totals, *end = total + total_count; total < end;) {
        struct file *file = &view->files[view->file_count++];
        file->source = total->key.file == PS_NO_ID ? NULL : &view->report->sources[total->key.file];
        file->whole = total++;
        for (file->functions = total; total < end && total->key.kind == FUNCTION; total++)
            file->function_count++;
        for (file->lines = total; total < end && total->key.kind == LINE; total++)
            file->line_count++;
    }
    ps_sort(view->files, view->file_count, sizeof *view->files, compare_files);
}

// Printing

static bool is_shown(const struct view *view, const struct file *file)
{
    return !file->source ||
           (file->source->is_selected && ps_report_shows(view->report, file->whole->heat.self));
}

static void write_total(const struct view *view, struct ps_table *table, struct ps_heat heat, char *text)
{
    ps_report_row(view->report, table, &(struct ps_report_row){.heat = heat, .text = text});
    free(text);
}

static const char *label_of(const struct view *view, const struct total *function)
{
    return ps_profile_symbol(&view->report->profile, function->key.number)->info->label;
}

static void write_file_totals(const struct view *view, struct ps_table *table, const struct file *file)
{
    const struct ps_source *source = file->source;
    const char *remark = source && !source->path ? " (not found)" : "";
    const struct ps_text name = ps_text_of(source ? source->name : "(no source line)");
    write_total(
        view, table, file->whole->heat,
        ps_format("%s%s", ps_table_name(table, name, ps_table_indent(table) + strlen(remark)), remark));
    for (const struct total *total = file->functions; total < file->lines; total++) {
        // A whole module may lack lines, and its functions must not bury the sources that follow.
        if (!source && total - file->functions == LINELESS_SHOWN &&
            ps_table_is_brief(ps_table_style_of(table))) {
            write_total(view, table, (struct ps_heat){0},
                        ps_format("    ... and %td more (see --show-all)", file->lines - total));
            break;
        }
        const bool is_inlined = total->key.inlined != PS_NO_ID;
        write_total(
            view, table, total->heat,
            ps_format("    %s%s%s",
                      is_inlined ? ps_map_key(view->report->lines.names, total->key.inlined).bytes : "",
                      is_inlined ? ", inlined in " : "", label_of(view, total)));
    }
}

static void write_summary(const struct view *view, struct ps_table *table)
{
    struct ps_heat rest = {0};
    size_t rest_count = 0;
    const struct file *lineless = NULL;
    ps_table_gap(table);
    ps_table_title(table, "Totals");
    ps_table_headings(table, "file, and its functions");
    for (const struct file *file = view->files; file < view->files + view->file_count; file++) {
        if (!file->source) {
            lineless = file;
        } else if (is_shown(view, file)) {
            write_file_totals(view, table, file);
        } else {
            rest.self += file->whole->heat.self;
            rest_count++;
        }
    }
    if (lineless)
        write_file_totals(view, table, lineless);
    if (rest_count)
        write_total(
            view, table, rest,
            ps_format("(%zu file%s left out by the threshold or a glob)", rest_count, ps_plural(rest_count)));
}

static void write_line(const struct view *view, struct ps_table *table, const struct ps_source *source,
                       uint64_t line, struct ps_heat heat)
{
    const struct ps_report_row row = {
        .heat = heat, .line = line, .file = source->name, .text = ps_source_line(source, line)};
    ps_report_row(view->report, table, &row);
}

// Writes the lines after `start`, up to and with `end`, which have no samples.
static void write_cold_lines(const struct view *view, struct ps_table *table, const struct ps_source *source,
                             size_t start, size_t end)
{
    end = PS_MIN(end, source->line_count);
    if (start >= end)
        return;
    const struct ps_fold_span fold = ps_report_fold(view->report, start, end, source->line_count);
    while (start < fold.first)
        write_line(view, table, source, ++start, (struct ps_heat){0});
    if (fold.count)
        ps_report_folded(view->report, table, fold.count, "lines");
    for (start += fold.count; start < end;)
        write_line(view, table, source, ++start, (struct ps_heat){0});
}

static void write_text(const struct view *view, struct ps_table *table, const struct file *file)
{
    const struct ps_source *source = file->source;
    const uint64_t samples = file->whole->heat.self, last = file->lines[file->line_count - 1].key.number;
    ps_table_gap(table);
    ps_table_title(table, "%s: %" PRIu64 " sample%s (%.2f%%)", source->path ? source->path : source->name,
                   samples, ps_plural(samples), ps_percent(samples, view->report->profile.samples));
    ps_report_fit(view->report, table, &(struct ps_report_row){.line = PS_MAX(source->line_count, last)});
    ps_table_headings(table, "source");
    ps_table_wrap_rows(table, true);
    size_t done = 0;
    for (const struct total *line = file->lines; line < file->lines + file->line_count; line++) {
        write_cold_lines(view, table, source, done, line->key.number - 1);
        done = line->key.number;
        write_line(view, table, source, done, line->heat);
    }
    write_cold_lines(view, table, source, done, source->line_count);
}

static bool write_copy(const struct view *view, const struct file *file, const char *path,
                       struct ps_error *error)
{
    struct ps_output output;
    if (!ps_output_open_file(&output, path, error))
        return false;
    const struct ps_table_style style = {.format = view->report->options->style.format, .shows_all = true};
    struct ps_table *table = ps_report_table(view->report, &output, &style);
    if (style.format == PS_TABLE_TEXT) {
        ps_table_line(table, "%-8s %s", "Command", view->report->options->command);
        ps_table_gap(table);
        ps_table_headings(table, "file, and its functions");
        write_file_totals(view, table, file);
    }
    write_text(view, table, file);
    return ps_output_finish(&output, ps_table_finish(table, error), error);
}

static bool write_file(const struct view *view, struct ps_table *table, const struct file *file,
                       struct ps_map *taken, struct ps_error *error)
{
    const struct ps_report *report = view->report;
    ps_source_read(file->source, error);
    if (!report->options->output_folder) {
        write_text(view, table, file);
        return true;
    }
    if (!file->source->path)
        return true;
    char *path = ps_source_copy_path(file->source, report->options->output_folder, report->sources,
                                     report->source_count, taken, error);
    const bool ok = path && write_copy(view, file, path, error);
    if (ok)
        ps_table_line(table, "%-8s %s", "Wrote", path);
    free(path);
    return ok;
}

// Text has these among its totals.
static void write_lineless(const struct view *view, struct ps_table *table, const struct file *file)
{
    for (const struct total *total = file->functions; total < file->lines; total++)
        ps_report_row(view->report, table,
                      &(struct ps_report_row){.heat = total->heat, .function = label_of(view, total)});
}

bool ps_sources_write(struct ps_report *report, struct ps_table *table, struct ps_error *error)
{
    struct view view = {.report = report, .map = ps_map_create(sizeof(struct total))};
    if (!ps_profile_visit(&report->profile, count_site, &view, error)) {
        ps_map_destroy(view.map);
        return false;
    }
    gather_files(&view);
    const bool is_text = ps_table_format_of(table) == PS_TABLE_TEXT;
    if (is_text && view.file_count > 0)
        write_summary(&view, table);
    ps_table_gap(table);
    struct ps_map *taken = ps_map_create(0);
    bool ok = true;
    for (size_t i = 0; ok && !report->options->shows_assembly && i < view.file_count; i++) {
        const struct file *file = &view.files[i];
        if (file->source && is_shown(&view, file))
            ok = write_file(&view, table, file, taken, error);
        else if (!file->source && !is_text)
            write_lineless(&view, table, file);
    }
    ps_map_destroy(taken);
    ps_map_destroy(view.map);
    free(view.files);
    free(view.totals);
    return ok;
}
