// Fitting names and paths to a line, and quoting the words of commands.
#include "words.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/functions/query.h"
#include "profstream/stream/label.h"
#include "profstream/table/shorten.h"

#include <inttypes.h>

enum { LEAST_NAME_COLUMNS = 22, LEAST_DESCRIBED_COLUMNS = 40 };

static struct ps_label label_of(const struct ps_why *why, uint32_t label)
{
    return ps_label_parse(ps_label_table_text(why->log->labels, label));
}

// The system's functions go by their name or, if they have none, by their module.
void ps_why_add_name(const struct ps_why *why, uint32_t label, size_t columns, struct ps_buffer *out)
{
    const struct ps_label parts = label_of(why, label);
    const bool is_unnamed = ps_label_is_unnamed(&parts);
    struct ps_buffer name = {0};
    if (!ps_why_is_own(why, label) && is_unnamed && parts.module.length > 0) {
        ps_buffer_add_byte(&name, '[');
        ps_buffer_add(&name, parts.module);
        ps_buffer_add_byte(&name, ']');
    } else if (is_unnamed || why->options.style.shows_all) {
        ps_buffer_add(&name, ps_label_table_text(why->log->labels, label));
    } else {
        ps_buffer_add(&name, parts.name);
    }
    ps_shorten(out, ps_buffer_text(&name), why->options.style.shows_all ? SIZE_MAX : columns);
    ps_buffer_free(&name);
}

size_t ps_why_described_columns(const struct ps_why *why, uint32_t label)
{
    const struct ps_text description = ps_why_description(why, label);
    return description.bytes ? ps_text_columns(ps_label_table_text(why->log->labels, label)) + strlen(" ()") +
                                   ps_text_columns(description)
                             : 0;
}

void ps_why_add_described(const struct ps_why *why, uint32_t label, size_t columns, struct ps_buffer *out)
{
    const struct ps_text description = ps_why_description(why, label);
    if (description.bytes)
        ps_shorten_described(out, ps_label_table_text(why->log->labels, label), description,
                             why->options.style.shows_all ? SIZE_MAX : columns);
    else
        ps_why_add_name(why, label, columns, out);
}

// Adds the first function and those from `second` on.
static void add_functions(const struct ps_why *why, const struct ps_path *path, size_t second, size_t columns,
                          struct ps_buffer *out)
{
    ps_why_add_name(why, path->labels[0], columns, out);
    if (second > 1)
        ps_buffer_add_string(out, " > ...");
    for (size_t i = second; i < path->depth; i++) {
        ps_buffer_add_string(out, " > ");
        ps_why_add_name(why, path->labels[i], columns, out);
    }
}

// A path that is too long has its names shortened, down to a length that can still be read, and then loses
// functions after the first.
void ps_why_add_path(const struct ps_why *why, const struct ps_path *path, size_t columns,
                     struct ps_buffer *out)
{
    const size_t start = out->length;
    for (size_t second = 1; second <= path->depth; second++) {
        const bool is_last_try = second + 1 >= path->depth;
        const size_t least = is_last_try ? 4 : LEAST_NAME_COLUMNS;
        for (size_t each = PS_MAX(PS_MIN(columns, 400), least); each >= least; each -= 1 + each / 32) {
            out->length = start;
            add_functions(why, path, second, each, out);
            const struct ps_text text = {out->bytes + start, out->length - start};
            if (why->options.style.shows_all || ps_text_columns(text) <= columns)
                return;
        }
        if (is_last_try)
            return;
    }
}

// Adds the functions from `first` up to `end`, and says whether `out` then has at most `columns`.
static bool add_part(const struct ps_why *why, const struct ps_path *path, size_t first, size_t end,
                     size_t columns, struct ps_buffer *out)
{
    for (size_t i = first; i < end; i++) {
        ps_buffer_add_string(out, i > 0 ? " > " : "");
        ps_why_add_name(why, path->labels[i], SIZE_MAX, out);
    }
    return why->options.style.shows_all || ps_text_columns(ps_buffer_text(out)) <= columns;
}

// Where room is short, the description is worth more than the functions around it.
void ps_why_add_described_path(const struct ps_why *why, const struct ps_path *path, size_t columns,
                               struct ps_buffer *out)
{
    size_t end = path->depth;
    while (end > 0 && !ps_why_description(why, path->labels[end - 1]).bytes)
        end--;
    if (end == 0 || columns < LEAST_DESCRIBED_COLUMNS) {
        ps_why_add_path(why, path, columns, out);
        return;
    }
    struct ps_buffer head = {0}, middle = {0}, tail = {0};
    ps_why_add_described(
        why, path->labels[end - 1],
        columns - (end > 1 ? strlen("... > ") : 0) - (end < path->depth ? strlen(" > ...") : 0), &middle);
    size_t left =
        columns - PS_MIN(columns, ps_text_columns(ps_buffer_text(&middle)) + (end > 1 ? strlen(" > ") : 0));
    if (!add_part(why, path, end, path->depth, left - PS_MIN(left, end > 1 ? strlen("...") : 0), &tail)) {
        tail.length = 0;
        ps_buffer_add_string(&tail, " > ...");
    }
    left -= PS_MIN(left, ps_text_columns(ps_buffer_text(&tail)));
    if (!add_part(why, path, 0, end - 1, left, &head)) {
        head.length = 0;
        if (!add_part(why, path, 0, 1, left - PS_MIN(left, strlen(" > ...")), &head))
            head.length = 0;
        ps_buffer_add_string(&head, head.length ? " > ..." : "...");
    }
    ps_buffer_format(out, "%s%s%s%s", ps_buffer_string(&head), end > 1 ? " > " : "",
                     ps_buffer_string(&middle), ps_buffer_string(&tail));
    ps_buffer_free(&head);
    ps_buffer_free(&middle);
    ps_buffer_free(&tail);
}

static void write_description(const struct ps_why *why, const char *lead, uint32_t label,
                              struct ps_table *table)
{
    struct ps_buffer line = {0};
    ps_buffer_format(&line, "      %s", lead);
    ps_why_add_described(why, label, ps_table_width(table) - line.length, &line);
    ps_table_line(table, "%s", ps_buffer_string(&line));
    ps_buffer_free(&line);
}

void ps_why_write_descriptions(const struct ps_why *why, const struct ps_place *place, bool repeats_function,
                               size_t most_callees, struct ps_table *table)
{
    if (place->described_caller != PS_NO_ID)
        write_description(why, "under ", place->described_caller, table);
    if (repeats_function && ps_why_description(why, place->function).bytes)
        write_description(why, "in ", place->function, table);
    bool is_callee = false;
    for (size_t i = 0; i < place->path.depth && most_callees > 0; i++) {
        const uint32_t label = place->path.labels[i];
        if (is_callee && ps_why_description(why, label).bytes && ps_why_is_own(why, label)) {
            write_description(why, "calling ", label, table);
            most_callees--;
        }
        is_callee |= label == place->function;
    }
}

void ps_why_add_thread_name(const struct ps_why *why, const struct ps_cause *cause, size_t columns,
                            struct ps_buffer *out)
{
    // A thread that was never named has its program's name. All of std::thread's start in the same template.
    const struct ps_text name = ps_text_of(ps_frame_log_thread(why->log, cause->thread)->name);
    const bool has_name = name.length > 0 && !ps_text_equal(name, ps_text_of(why->log->subject->name));
    if (!has_name && (cause->entry == PS_NO_ID || ps_text_starts(label_of(why, cause->entry).name, "std::")))
        return;
    ps_buffer_add_string(out, " (");
    if (has_name)
        ps_shorten(out, name, columns);
    else
        ps_why_add_name(why, cause->entry, columns, out);
    ps_buffer_add_byte(out, ')');
}

// Commands

static void add_files(const struct ps_why *why, struct ps_buffer *out)
{
    for (size_t i = 0; i < why->options.file_count; i++) {
        char *path = ps_format("%s%s", why->options.files[i][0] == '-' ? "./" : "", why->options.files[i]);
        ps_buffer_add_shell_word(out, ps_text_of(path));
        free(path);
    }
    if (why->options.file_count == 0)
        ps_buffer_add_string(out, " game.stream");
}

// Adds the options that make another tool see the same thread and the same slow frames.
static void add_options(const struct ps_frame_log_options *options, struct ps_buffer *out)
{
    if (options->subject.is_chosen)
        ps_buffer_format(out, " --main %" PRIu32, options->subject.tid);
    if (options->has_threshold)
        ps_buffer_format(out, " --slower-than %g", options->threshold_ms);
    if (options->range.from_us > 0)
        ps_buffer_format(out, " --from %.15g", (double)options->range.from_us / 1e6);
    if (options->range.to_us > 0)
        ps_buffer_format(out, " --to %.15g", (double)options->range.to_us / 1e6);
    if (options->boundary) {
        ps_buffer_add_string(out, " --boundary");
        ps_buffer_add_shell_word(out, ps_text_of(options->boundary));
    }
}

static void write_command(struct ps_buffer *command, struct ps_table *table)
{
    ps_table_line(table, "   %s", ps_buffer_string(command));
    command->length = 0;
}

// Says how to get names for generated code, if there is some and its runtime is known to write a perf map.
static void write_perf_map_advice(const struct ps_why *why, struct ps_table *table)
{
    static const struct {
        const char *mark, *how; // the mark starts a label
    } runtimes[] = {
        {"libluajit", "use a LuaJIT built with -DLUAJIT_USE_PERFTOOLS"},
        {"lua_", "use a LuaJIT built with -DLUAJIT_USE_PERFTOOLS"},
        {"mono_", "run mono with --jitmap, and quit before ps-resolve"},
        {"libmono", "give Mono --jitmap, and quit before ps-resolve"},
        {"libjvm.", "run `jcmd PID Compiler.perfmap` before ps-resolve"},
        {"libnode.", "run node with --perf-basic-prof"},
        {"node::", "run node with --perf-basic-prof"},
    };
    const char *how = NULL;
    bool has_generated = false, has_map = false;
    for (uint32_t label = 0; label < ps_label_table_count(why->log->labels); label++) {
        const struct ps_text text = ps_label_table_text(why->log->labels, label);
        has_generated |= ps_text_find(text, PS_GENERATED_MODULE "!") != NULL;
        has_map |= ps_text_starts(text, PS_JIT_MODULE "!");
        for (size_t i = 0; !how && i < PS_COUNT(runtimes); i++)
            how = ps_text_starts(text, runtimes[i].mark) ? runtimes[i].how : NULL;
    }
    if (how && has_generated && !has_map)
        ps_table_paragraph(table, "To name the generated code, %s.", how);
}

void ps_why_write_commands(const struct ps_why *why, uint32_t function, struct ps_table *table)
{
    ps_table_gap(table);
    write_perf_map_advice(why, table);
    if (why->options.file_count > 0)
        ps_table_title(table, "To dig further");
    else
        ps_table_title(table, "To dig further, save the stream (ps-resolve > game.stream), and run");
    struct ps_buffer command = {0};
    if (function != PS_NO_ID) {
        ps_buffer_add_string(&command, "ps-calls --function");
        char *word = ps_query_word_for(why->log->overview, why->log->labels, function);
        ps_buffer_add_shell_word(&command, ps_text_of(word));
        free(word);
        add_files(why, &command);
        write_command(&command, table);
    }
    const bool has_waits = why->cause_count > 0 && why->causes[0].kind != PS_CAUSE_WORK &&
                           ps_overview_thread_count(why->log->overview) > 1;
    if (why->log->has_frames && why->log->slow.frames > 0) {
        ps_buffer_add_string(&command, has_waits ? "ps-tick --slow" : "ps-frames");
        add_options(&why->options.frames, &command);
    } else {
        ps_buffer_add_string(&command, "ps-tally --running");
    }
    add_files(why, &command);
    write_command(&command, table);
    ps_buffer_free(&command);
}
