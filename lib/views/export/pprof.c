// Writing pprof's profile.proto, one top-level field at a time.
#include "model.h"

#include "profstream/base/alloc.h"

// Field numbers, by message.
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME_NANOS = 9,
    PROFILE_DURATION_NANOS,
    PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD,
};
enum { VALUE_TYPE = 1, VALUE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_STRING, LABEL_NUMBER };
enum {
    MAPPING_ID = 1,
    MAPPING_START,
    MAPPING_LIMIT,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID,
    MAPPING_HAS_FUNCTIONS
};
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1 };
enum { FUNCTION_ID = 1, FUNCTION_NAME };

enum { WIRE_VARINT = 0, WIRE_BYTES = 2, WIRE_BITS = 3 };

struct writer {
    const struct ps_exporter *export;
    struct ps_document *document;
    struct ps_label_table *strings;
    struct ps_buffer message, part; // a field of the profile, and a field of that
};

// The wire format

static void add_varint(struct ps_buffer *buffer, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        ps_buffer_add_byte(buffer, (char)(value | 0x80));
    ps_buffer_add_byte(buffer, (char)value);
}

static void add_number(struct ps_buffer *buffer, unsigned field, uint64_t value)
{
    if (value == 0)
        return;
    add_varint(buffer, field << WIRE_BITS | WIRE_VARINT);
    add_varint(buffer, value);
}

// Adds `content` as a field, and empties it.
static void move_bytes(struct ps_buffer *buffer, unsigned field, struct ps_buffer *content)
{
    add_varint(buffer, field << WIRE_BITS | WIRE_BYTES);
    add_varint(buffer, content->length);
    ps_buffer_add(buffer, ps_buffer_text(content));
    content->length = 0;
}

static void end_message(struct writer *writer, unsigned field)
{
    move_bytes(&writer->document->text, field, &writer->message);
    ps_document_drain(writer->document);
}

// Rounded, and held within the signed field.
static uint64_t nanoseconds(double us)
{
    return us * 1000 < 0x1p63 ? (uint64_t)(us * 1000 + 0.5) : INT64_MAX;
}

// The profile

static uint32_t string_id(struct writer *writer, const char *string)
{
    return ps_label_table_add(writer->strings, ps_text_of(string ? string : ""));
}

static void write_value_type(struct writer *writer, unsigned field, const char *type, const char *unit)
{
    add_number(&writer->message, VALUE_TYPE, string_id(writer, type));
    add_number(&writer->message, VALUE_UNIT, string_id(writer, unit));
    end_message(writer, field);
}

static void write_header(struct writer *writer)
{
    const struct ps_exporter *export = writer->export;
    struct ps_buffer *text = &writer->document->text;
    write_value_type(writer, PROFILE_SAMPLE_TYPE, "samples", "count");
    write_value_type(writer, PROFILE_SAMPLE_TYPE, "wall", "nanoseconds");
    write_value_type(writer, PROFILE_PERIOD_TYPE, "wall", "nanoseconds");
    add_number(text, PROFILE_PERIOD,
               nanoseconds(export->period_us ? (double)export->period_us : ps_export_interval_us(export)));
    // A double is too coarse for a date in nanoseconds.
    add_number(text, PROFILE_TIME_NANOS, PS_MIN(export->started_us, INT64_MAX / 1000) * 1000);
    add_number(text, PROFILE_DURATION_NANOS, nanoseconds((double)ps_overview_span(export->overview).us));
}

static void add_label(struct writer *writer, const char *key, unsigned field, uint64_t value)
{
    add_number(&writer->part, LABEL_KEY, string_id(writer, key));
    add_number(&writer->part, field, value);
    move_bytes(&writer->message, SAMPLE_LABEL, &writer->part);
}

static void write_sample(struct writer *writer, uint32_t id, const uint32_t *thread_names)
{
    const struct ps_exporter *export = writer->export;
    const struct ps_stack stack = ps_stack_table_stack(export->stacks, id);
    for (size_t i = stack.depth; i-- > 0;)
        add_varint(&writer->part, (uint64_t)stack.frames[i] + 1);
    move_bytes(&writer->message, SAMPLE_LOCATIONS, &writer->part);
    add_varint(&writer->part, stack.samples);
    add_varint(&writer->part, nanoseconds(ps_cost_ms(&export->costs[id], export->overview) * 1000));
    move_bytes(&writer->message, SAMPLE_VALUES, &writer->part);

    add_label(writer, "tid", LABEL_NUMBER,
              ps_overview_thread(export->overview, ps_overview_rank(export->overview, stack.thread))->tid);
    add_label(writer, "thread", LABEL_STRING, thread_names[stack.thread]);
    if (ps_stack_table_site(export->stacks, stack.frames[stack.depth - 1]).flags & PS_FLAG_WAITING)
        add_label(writer, "state", LABEL_STRING, string_id(writer, "waiting"));
    end_message(writer, PROFILE_SAMPLE);
}

static void write_samples(struct writer *writer)
{
    const struct ps_overview *overview = writer->export->overview;
    uint32_t *thread_names = ps_alloc(ps_overview_thread_count(overview), sizeof *thread_names);
    for (uint32_t rank = 0; rank < ps_overview_thread_count(overview); rank++) {
        const struct ps_thread_info *thread = ps_overview_thread(overview, rank);
        char *name = ps_thread_describe(thread);
        thread_names[thread->index] = string_id(writer, name);
        free(name);
    }
    for (uint32_t id = 0; id < ps_stack_table_count(writer->export->stacks); id++)
        write_sample(writer, id, thread_names);
    free(thread_names);
}

static void write_mapping(struct writer *writer, uint32_t index)
{
    const struct ps_stream_module *module = ps_mappings_module(writer->export->mappings, index);
    struct ps_buffer *message = &writer->message;
    add_number(message, MAPPING_ID, (uint64_t)index + 1);
    add_number(message, MAPPING_START, module->base);
    add_number(message, MAPPING_LIMIT, module->base + PS_MIN(module->size, UINT64_MAX - module->base));
    add_number(message, MAPPING_FILE, string_id(writer, module->path ? module->path : module->name));
    add_number(message, MAPPING_BUILD_ID, string_id(writer, module->id));
    add_number(message, MAPPING_HAS_FUNCTIONS, true);
    end_message(writer, PROFILE_MAPPING);
}

static void write_location(struct writer *writer, uint32_t id)
{
    const struct ps_location location = ps_mappings_location(writer->export->mappings, id);
    add_number(&writer->message, LOCATION_ID, (uint64_t)id + 1);
    if (location.module != PS_NO_ID && location.address != 0)
        add_number(&writer->message, LOCATION_MAPPING, (uint64_t)location.module + 1);
    add_number(&writer->message, LOCATION_ADDRESS, location.address);
    add_number(&writer->part, LINE_FUNCTION,
               (uint64_t)ps_stack_table_site(writer->export->stacks, id).label + 1);
    move_bytes(&writer->message, LOCATION_LINE, &writer->part);
    end_message(writer, PROFILE_LOCATION);
}

// Given a system name as well, pprof would take a label for C++, and cut off its address as arguments.
static void write_function(struct writer *writer, uint32_t id)
{
    const struct ps_text label = ps_label_table_text(writer->export->labels, id);
    add_number(&writer->message, FUNCTION_ID, (uint64_t)id + 1);
    add_number(&writer->message, FUNCTION_NAME, ps_label_table_add(writer->strings, label));
    end_message(writer, PROFILE_FUNCTION);
}

void ps_pprof_write(struct ps_exporter *export, struct ps_document *document)
{
    struct writer writer = {.export = export, .document = document, .strings = ps_label_table_create()};
    string_id(&writer, ""); // the format wants it first
    write_header(&writer);
    write_samples(&writer);
    for (uint32_t i = 0; i < ps_mappings_module_count(export->mappings); i++)
        write_mapping(&writer, i);
    for (uint32_t id = 0; id < ps_stack_table_site_count(export->stacks); id++)
        write_location(&writer, id);
    for (uint32_t id = 0; id < ps_label_table_count(export->labels); id++)
        write_function(&writer, id);
    for (uint32_t id = 0; id < ps_label_table_count(writer.strings); id++) {
        ps_buffer_add_printable(&writer.message, ps_label_table_text(writer.strings, id));
        end_message(&writer, PROFILE_STRING);
    }
    ps_label_table_destroy(writer.strings);
    ps_buffer_free(&writer.message);
    ps_buffer_free(&writer.part);
}
