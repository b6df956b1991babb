// Writing the Firefox Profiler's processed format, version 49, in which each thread has its own tables.
#include "model.h"

#include "profstream/base/alloc.h"
#include "profstream/base/json.h"

#include <inttypes.h>

// The viewer gives the grey category to a call whose samples differ in theirs.
enum category { OTHER, PROGRAM, OUTSIDE, WAITING };
static const char categories[] =
    "[{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]},"
    "{\"name\":\"Program\",\"color\":\"blue\",\"subcategories\":[\"Other\"]},"
    "{\"name\":\"Outside\",\"color\":\"orange\",\"subcategories\":[\"Other\"]},"
    "{\"name\":\"Waiting\",\"color\":\"transparent\",\"subcategories\":[\"Other\"]}]";

static const char marker_schema[] =
    "[{\"name\":\"Frame\",\"display\":[\"marker-chart\",\"marker-table\",\"timeline-overview\"],"
    "\"chartLabel\":\"{marker.data.number} {marker.data.cause}\",\"tooltipLabel\":\"Frame "
    "{marker.data.number}\","
    "\"tableLabel\":\"Frame {marker.data.number} ({marker.data.seen}) {marker.data.cause}\","
    "\"data\":[{\"key\":\"number\",\"label\":\"Number\",\"format\":\"string\",\"searchable\":true},"
    "{\"key\":\"seen\",\"label\":\"Seen\",\"format\":\"string\"},"
    "{\"key\":\"cause\",\"label\":\"Cause of the stutter\",\"format\":\"string\",\"searchable\":true}]}]";

enum { NONE = -1 };

// The values of the maps below. Each is a row of int32_t, so that one function writes any column.
enum { NODE_PREFIX, NODE_FRAME, NODE_COLUMNS };
enum { FRAME_FUNCTION, FRAME_ADDRESS, FRAME_CATEGORY, FRAME_COLUMNS };
enum { FUNCTION_NAME, FUNCTION_RESOURCE, FUNCTION_COLUMNS };
enum { RESOURCE_NAME, RESOURCE_LIBRARY, RESOURCE_COLUMNS };

struct writer {
    struct ps_exporter *export;
    struct ps_document *document;
    uint32_t *leaves; // each stack's node plus one, once it has one
    uint64_t rows;    // of the table being written

    // One thread's tables.
    struct ps_map *nodes;     // a set of rows
    struct ps_map *frames;    // by site
    struct ps_map *functions; // by label
    struct ps_map *resources; // by module
    struct ps_map *strings;
};

// Building a thread's tables

static int32_t add_string(struct writer *writer, struct ps_text text)
{
    return (int32_t)ps_map_add(writer->strings, text, NULL);
}

static int32_t add_resource(struct writer *writer, uint32_t module)
{
    if (module == PS_NO_ID)
        return NONE;
    const uint32_t id = ps_map_add(writer->resources, PS_KEY(module), NULL);
    int32_t *row = ps_map_value(writer->resources, id);
    row[RESOURCE_NAME] =
        add_string(writer, ps_text_of(ps_mappings_module(writer->export->mappings, module)->name));
    row[RESOURCE_LIBRARY] = (int32_t)module;
    return (int32_t)id;
}

static int32_t add_function(struct writer *writer, uint32_t label, uint32_t module)
{
    bool is_new;
    const uint32_t id = ps_map_add(writer->functions, PS_KEY(label), &is_new);
    if (is_new) {
        int32_t *row = ps_map_value(writer->functions, id);
        row[FUNCTION_NAME] = add_string(writer, ps_label_table_text(writer->export->labels, label));
        row[FUNCTION_RESOURCE] = add_resource(writer, module);
    }
    return (int32_t)id;
}

// The viewer keeps an address as a 32-bit offset in its library.
static int32_t offset_of(const struct ps_mappings *mappings, struct ps_location location)
{
    if (location.module == PS_NO_ID || location.address == 0)
        return NONE;
    const uint64_t offset = location.address - ps_mappings_module(mappings, location.module)->base;
    return offset <= INT32_MAX ? (int32_t)offset : NONE;
}

static int32_t add_frame(struct writer *writer, uint32_t site_id)
{
    bool is_new;
    const uint32_t id = ps_map_add(writer->frames, PS_KEY(site_id), &is_new);
    if (is_new) {
        const struct ps_stack_site site = ps_stack_table_site(writer->export->stacks, site_id);
        const struct ps_location location = ps_mappings_location(writer->export->mappings, site_id);
        const enum category if_running = site.flags & PS_FLAG_OUTSIDE ? OUTSIDE : PROGRAM;
        int32_t *row = ps_map_value(writer->frames, id);
        row[FRAME_FUNCTION] = add_function(writer, site.label, location.module);
        row[FRAME_ADDRESS] = offset_of(writer->export->mappings, location);
        row[FRAME_CATEGORY] = (int32_t)(site.flags & PS_FLAG_WAITING ? WAITING : if_running);
    }
    return (int32_t)id;
}

// Returns the node of the stack's leaf.
static uint32_t add_stack(struct writer *writer, uint32_t id)
{
    if (!writer->leaves[id]) {
        const struct ps_stack stack = ps_stack_table_stack(writer->export->stacks, id);
        int32_t node = NONE;
        for (size_t i = 0; i < stack.depth; i++) {
            const int32_t row[NODE_COLUMNS] = {node, add_frame(writer, stack.frames[i])};
            node = (int32_t)ps_map_add(writer->nodes, PS_KEY(row), NULL);
        }
        writer->leaves[id] = (uint32_t)node + 1;
    }
    return writer->leaves[id] - 1;
}

// Tables are objects of columns

static void open_table(struct writer *writer, const char *name, uint64_t rows)
{
    ps_buffer_format(&writer->document->text, ",\n\"%s\":{\"length\":%" PRIu64, name, rows);
    writer->rows = rows;
}

static void close_table(struct writer *writer)
{
    ps_buffer_add_byte(&writer->document->text, '}');
}

static void open_column(struct writer *writer, const char *name)
{
    ps_buffer_format(&writer->document->text, ",\"%s\":[", name);
}

static void close_column(struct writer *writer)
{
    ps_buffer_add_byte(&writer->document->text, ']');
}

// Writes a column for each word of `names`, with `value` in every row.
static void write_constant(struct writer *writer, const char *names, const char *value)
{
    struct ps_text rest = ps_text_of(names), item = ps_text_of(value);
    for (struct ps_text name; ps_text_split(&rest, ' ', &name);) {
        ps_buffer_format(&writer->document->text, ",\"%.*s\":[", PS_QUOTE(name));
        for (uint64_t i = 0; i < writer->rows; i++)
            ps_buffer_add(ps_document_item(writer->document, i), item);
        close_column(writer);
    }
}

static void add_index(struct ps_buffer *text, int32_t value, const char *none)
{
    if (value == NONE)
        ps_buffer_add_string(text, none);
    else
        ps_buffer_add_decimal(text, (uint64_t)value);
}

static void write_column(struct writer *writer, const char *name, const struct ps_map *table, size_t column)
{
    open_column(writer, name);
    for (uint32_t i = 0; i < writer->rows; i++)
        add_index(ps_document_item(writer->document, i), ((const int32_t *)ps_map_value(table, i))[column],
                  "-1");
    close_column(writer);
}

static void add_ms(struct ps_buffer *text, uint64_t us)
{
    ps_buffer_add_decimal(text, us / 1000);
    ps_buffer_add_byte(text, '.');
    for (uint64_t digit = 100; digit > 0; digit /= 10)
        ps_buffer_add_byte(text, (char)('0' + us / digit % 10));
}

// A thread

static void write_samples(struct writer *writer, struct ps_track track)
{
    open_table(writer, "samples", track.count);
    ps_buffer_add_string(&writer->document->text, ",\"weightType\":\"samples\"");
    write_constant(writer, "weight", "1");
    open_column(writer, "stack");
    for (size_t i = 0; i < track.count; i++)
        ps_buffer_add_decimal(ps_document_item(writer->document, i),
                              add_stack(writer, track.moments[i].stack));
    close_column(writer);
    open_column(writer, "time");
    for (size_t i = 0; i < track.count; i++)
        add_ms(ps_document_item(writer->document, i),
               ps_timeline_us(&writer->export->timeline, track.moments[i].capture, track.moments[i].time_us));
    close_column(writer);
    close_table(writer);
}

// The column NODE_COLUMNS is the category of the node's frame.
static void write_node_column(struct writer *writer, const char *name, size_t column)
{
    open_column(writer, name);
    for (uint32_t i = 0; i < writer->rows; i++) {
        int32_t row[NODE_COLUMNS + 1];
        memcpy(row, ps_map_key(writer->nodes, i).bytes, NODE_COLUMNS * sizeof *row);
        row[NODE_COLUMNS] =
            ((const int32_t *)ps_map_value(writer->frames, (uint32_t)row[NODE_FRAME]))[FRAME_CATEGORY];
        add_index(ps_document_item(writer->document, i), row[column], "null");
    }
    close_column(writer);
}

static void write_stacks(struct writer *writer)
{
    open_table(writer, "stackTable", ps_map_count(writer->nodes));
    write_node_column(writer, "prefix", NODE_PREFIX);
    write_node_column(writer, "frame", NODE_FRAME);
    write_node_column(writer, "category", NODE_COLUMNS);
    write_constant(writer, "subcategory", "0");
    close_table(writer);

    open_table(writer, "frameTable", ps_map_count(writer->frames));
    write_column(writer, "func", writer->frames, FRAME_FUNCTION);
    write_column(writer, "address", writer->frames, FRAME_ADDRESS);
    write_column(writer, "category", writer->frames, FRAME_CATEGORY);
    write_constant(writer, "subcategory inlineDepth", "0");
    write_constant(writer, "nativeSymbol innerWindowID implementation line column", "null");
    close_table(writer);
}

static void write_functions(struct writer *writer)
{
    open_table(writer, "funcTable", ps_map_count(writer->functions));
    write_column(writer, "name", writer->functions, FUNCTION_NAME);
    write_column(writer, "resource", writer->functions, FUNCTION_RESOURCE);
    write_constant(writer, "isJS relevantForJS", "false");
    write_constant(writer, "fileName lineNumber columnNumber", "null");
    close_table(writer);

    open_table(writer, "resourceTable", ps_map_count(writer->resources));
    write_column(writer, "name", writer->resources, RESOURCE_NAME);
    write_column(writer, "lib", writer->resources, RESOURCE_LIBRARY);
    write_constant(writer, "host", "null");
    write_constant(writer, "type", "1"); // a library
    close_table(writer);

    open_table(writer, "nativeSymbols", 0);
    write_constant(writer, "libIndex address name functionSize", "");
    close_table(writer);
}

static bool next_frame(struct ps_spool *frames, struct ps_video_frame *frame)
{
    for (struct ps_spooled record; ps_spool_next(frames, &record);) {
        memcpy(frame, record.bytes.bytes, sizeof *frame);
        if (frame->kind != PS_FRAME_NONE)
            return true;
    }
    return false;
}

static void add_member(struct ps_buffer *text, const char *key, struct ps_text value)
{
    ps_buffer_format(text, ",\"%s\":", key);
    ps_json_add_string(text, value);
}

static void add_marker_data(struct ps_buffer *text, const struct ps_exporter *export,
                            const struct ps_video_frame *frame)
{
    ps_buffer_format(text, "{\"type\":\"Frame\",\"number\":\"%" PRIu64 "\",\"seen\":\"%s\"", frame->number,
                     frame->kind == PS_FRAME_WHOLE ? "whole" : "in part");
    const size_t cause = ps_stutters_cause(export->stutters, frame->capture, frame->number);
    if (cause != PS_NO_CAUSE) {
        char *words = ps_stutters_describe(export->stutters, cause);
        add_member(text, "cause", ps_text_of(words));
        free(words);
    }
    ps_buffer_add_byte(text, '}');
}

enum marker_column { START, END, DATA };

static void write_marker_column(struct writer *writer, const char *name, enum marker_column column)
{
    struct ps_spool *frames = &writer->export->timing.frames;
    struct ps_video_frame frame;
    open_column(writer, name);
    ps_spool_rewind(frames);
    for (uint64_t i = 0; i < writer->rows && next_frame(frames, &frame); i++) {
        struct ps_buffer *text = ps_document_item(writer->document, i);
        if (column == DATA)
            add_marker_data(text, writer->export, &frame);
        else
            add_ms(text, ps_timeline_us(&writer->export->timeline, frame.capture - 1,
                                        frame.start_us + (column == END ? frame.us : 0)));
    }
    close_column(writer);
}

static void write_markers(struct writer *writer, bool shows_frames)
{
    struct ps_spool *frames = &writer->export->timing.frames;
    uint64_t count = 0;
    ps_spool_rewind(frames);
    for (struct ps_video_frame frame; shows_frames && next_frame(frames, &frame);)
        count++;
    open_table(writer, "markers", count);
    write_constant(writer, "name category", "0"); // the first string, and OTHER
    write_constant(writer, "phase", "1");         // an interval
    write_marker_column(writer, "startTime", START);
    write_marker_column(writer, "endTime", END);
    write_marker_column(writer, "data", DATA);
    close_table(writer);
}

static void add_identity(struct ps_buffer *text, const struct ps_exporter *export,
                         const struct ps_thread_info *thread, bool is_first)
{
    // The stream has no process id, and one process has one main thread.
    ps_buffer_format(text,
                     "\n{\"pid\":\"1\",\"tid\":%" PRIu32 ",\"isMainThread\":%s,\"processType\":\"default\","
                     "\"processStartupTime\":0,\"processShutdownTime\":null,\"registerTime\":0,"
                     "\"unregisterTime\":null,\"pausedRanges\":[]",
                     thread->tid, is_first && thread->is_main ? "true" : "false");
    add_member(text, "processName", ps_export_title(export));
    const char *role = thread->is_main ? "main" : thread->start;
    const char *known = thread->name ? thread->name : role;
    char *name =
        known ? ps_format("%" PRIu32 " %s", thread->tid, known) : ps_format("thread %" PRIu32, thread->tid);
    add_member(text, "name", ps_text_of(thread->samples ? name : "no samples"));
    free(name);
}

static void write_thread(struct writer *writer, uint32_t rank)
{
    const struct ps_thread_info *thread = writer->export->threads[rank];
    writer->nodes = ps_map_create(0);
    writer->frames = ps_map_create(FRAME_COLUMNS * sizeof(int32_t));
    writer->functions = ps_map_create(FUNCTION_COLUMNS * sizeof(int32_t));
    writer->resources = ps_map_create(RESOURCE_COLUMNS * sizeof(int32_t));
    writer->strings = ps_map_create(0);
    add_string(writer, ps_text_of("Frame"));

    add_identity(ps_document_item(writer->document, rank), writer->export, thread, rank == 0);
    write_samples(writer, ps_timeline_track(&writer->export->timeline, thread->index));
    write_stacks(writer);
    write_functions(writer);
    write_markers(writer, rank == 0);
    open_column(writer, "stringArray");
    for (uint32_t i = 0; i < ps_map_count(writer->strings); i++)
        ps_json_add_string(ps_document_item(writer->document, i), ps_map_key(writer->strings, i));
    ps_buffer_add_string(&writer->document->text, "]}");

    struct ps_map *tables[] = {writer->nodes, writer->frames, writer->functions, writer->resources,
                               writer->strings};
    for (size_t i = 0; i < PS_COUNT(tables); i++)
        ps_map_destroy(tables[i]);
}

// The profile

static void write_meta(const struct ps_exporter *export, struct ps_document *document)
{
    struct ps_buffer *text = &document->text;
    const double interval_us = ps_export_interval_us(export);
    ps_buffer_format(
        text,
        "{\"version\":24,\"preprocessedProfileVersion\":49,\"processType\":0,\"stackwalk\":1,"
        "\"symbolicated\":true,\"usesOnlyOneStackType\":true,\"sourceCodeIsNotOnSearchfox\":true,"
        "\"importedFrom\":\"profstream\",\"interval\":%.9g,\"startTime\":",
        interval_us > 0 ? interval_us / 1000 : 1);
    add_ms(text, export->started_us);
    add_member(text, "product", ps_export_title(export));
    ps_buffer_format(text, ",\n\"categories\":%s,\n\"markerSchema\":%s,\n", categories, marker_schema);
    // Left to itself, the viewer hides the threads that look idle.
    ps_buffer_add_string(text, "\"initialSelectedThreads\":[0],\"initialVisibleThreads\":[");
    for (uint32_t i = 0; i < export->thread_count; i++)
        ps_buffer_add_decimal(ps_document_item(document, i), i);
    ps_buffer_add_string(text, "]}");
}

static void add_library(struct ps_buffer *text, const struct ps_stream_module *module)
{
    const struct ps_text name = ps_text_of(module->name),
                         path = module->path ? ps_text_of(module->path) : name;
    ps_buffer_add_string(text, "\n{\"breakpadId\":\"\",\"codeId\":null,\"arch\":\"\"");
    add_member(text, "name", name);
    add_member(text, "debugName", name);
    add_member(text, "path", path);
    add_member(text, "debugPath", path);
    ps_buffer_add_byte(text, '}');
}

void ps_firefox_write(struct ps_exporter *export, struct ps_document *document)
{
    struct writer writer = {.export = export, .document = document};
    writer.leaves = ps_alloc(ps_stack_table_count(export->stacks), sizeof *writer.leaves);
    ps_buffer_add_string(&document->text, "{\"meta\":");
    write_meta(export, document);
    ps_buffer_add_string(&document->text, ",\n\"libs\":[");
    for (uint32_t i = 0; i < ps_mappings_module_count(export->mappings); i++)
        add_library(ps_document_item(document, i), ps_mappings_module(export->mappings, i));
    ps_buffer_add_string(&document->text, "],\n\"threads\":[");
    for (uint32_t rank = 0; rank < export->thread_count; rank++)
        write_thread(&writer, rank);
    ps_buffer_add_string(&document->text, "]}\n");
    free(writer.leaves);
}
