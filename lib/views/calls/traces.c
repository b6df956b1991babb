// Printing each sample's stack from the leaf outward, as it comes or for the last few.
#include "profstream/views/calls/calls.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/functions/query_set.h"
#include "profstream/profile/overview/overview.h"
#include "profstream/profile/stacks/site.h"
#include "profstream/profile/stacks/stack_table.h"
#include "profstream/profile/stacks/trimmer.h"
#include "profstream/table/shorten.h"

#define INDENT "    "

enum { CACHE_BYTES = 4 << 20 };

static const struct ps_column columns[] = {{"tick", NULL},    {"frame", NULL},  {"tid", NULL},
                                           {"time_us", NULL}, {"gap_us", NULL}, {"stack", NULL}};

struct trace {
    uint64_t tick, frame, time_us;
    uint32_t tid;
    struct ps_cell gap_us;
    struct ps_buffer stack; // the addresses to show, innermost first, and then the labels
    size_t address_bytes;
};

struct slice {
    size_t start, length;
};

struct previous {
    uint64_t capture; // from 1
    uint64_t time_us;
};

struct ps_traces {
    struct ps_calls_options options;
    struct ps_output *output;
    struct ps_table *table; // once there is something to write
    struct ps_overview *overview;
    struct ps_query_set queries;
    struct ps_trimmer *trimmer;
    size_t name_room;
    struct ps_map *previous; // by tid
    uint64_t capture;

    struct trace *ring;
    size_t ring_count, ring_capacity;
    uint64_t taken;
    struct ps_map *cache; // by a trace's stack, since stacks come again and again
    struct ps_buffer cached_text;
};

static size_t depth_of(struct ps_text stack)
{
    size_t depth = 0;
    for (struct ps_text label; ps_text_split(&stack, ';', &label);)
        depth++;
    return depth;
}

static void add_stack(struct ps_traces *traces, const struct trace *trace, struct ps_buffer *out)
{
    const char *words = trace->stack.bytes;
    struct ps_text rest = ps_text_between(words + trace->address_bytes, words + trace->stack.length);
    const bool has_sites = depth_of(rest) * sizeof(uint64_t) == trace->address_bytes;
    const bool is_text = traces->options.style.format == PS_TABLE_TEXT;
    struct ps_buffer text = {0};
    for (size_t i = 0; rest.bytes; i++) {
        const struct ps_text label = ps_stack_pop(&rest);
        if (is_text || i > 0)
            ps_buffer_add_string(out, is_text ? "\n" INDENT : ";");
        if (has_sites) {
            uint64_t address;
            memcpy(&address, words + i * sizeof address, sizeof address);
            ps_site_format(label, address, i == 0, &text);
        } else {
            ps_buffer_add_printable(&text, label);
        }
        ps_shorten_described(out, ps_buffer_text(&text),
                             is_text ? ps_overview_description(traces->overview, label) : (struct ps_text){0},
                             traces->name_room);
        text.length = 0;
    }
    ps_buffer_free(&text);
}

// Returns the stack frames from the leaf outward, valid until the next call.
static struct ps_text format_stack(struct ps_traces *traces, const struct trace *trace)
{
    if (traces->cached_text.length + ps_map_bytes(traces->cache) > CACHE_BYTES) {
        ps_map_clear(traces->cache);
        traces->cached_text.length = 0;
    }
    struct slice *slice = ps_map_at(traces->cache, ps_buffer_text(&trace->stack));
    if (slice->length == 0) {
        slice->start = traces->cached_text.length;
        add_stack(traces, trace, &traces->cached_text);
        slice->length = traces->cached_text.length - slice->start;
    }
    return (struct ps_text){traces->cached_text.bytes + slice->start, slice->length};
}

static void add_ms(struct ps_buffer *out, const char *before, uint64_t us)
{
    const char rest[] = {
        '.', (char)('0' + us / 100 % 10), (char)('0' + us / 10 % 10), (char)('0' + us % 10), ' ', 'm', 's'};
    ps_buffer_add_string(out, before);
    ps_buffer_add_decimal(out, us / 1000);
    ps_buffer_add(out, PS_KEY(rest));
}

// Without printf, since there may be millions.
static void write_text(struct ps_traces *traces, const struct trace *trace)
{
    struct ps_buffer *out = &traces->output->buffer;
    ps_buffer_add_string(out, "Thread ");
    ps_buffer_add_decimal(out, trace->tid);
    add_ms(out, " at ", trace->time_us);
    if (trace->gap_us.kind != PS_CELL_NONE) {
        add_ms(out, " (+", trace->gap_us.count);
        ps_buffer_add_byte(out, ')');
    }
    ps_buffer_add_string(out, ", tick ");
    ps_buffer_add_decimal(out, trace->tick);
    if (trace->frame != PS_NO_FRAME) {
        ps_buffer_add_string(out, ", frame ");
        ps_buffer_add_decimal(out, trace->frame);
    }
    ps_buffer_add(out, format_stack(traces, trace));
    ps_buffer_add_string(out, "\n\n");
}

static struct ps_table *table_of(struct ps_traces *traces)
{
    if (!traces->table)
        traces->table = ps_table_start(traces->output, &traces->options.style, columns, PS_COUNT(columns));
    return traces->table;
}

static void write_row(struct ps_traces *traces, const struct trace *trace)
{
    const struct ps_cell cells[] = {
        ps_cell_count(trace->tick),
        ps_cell_if(trace->frame != PS_NO_FRAME, ps_cell_count(trace->frame)),
        ps_cell_count(trace->tid),
        ps_cell_count(trace->time_us),
        trace->gap_us,
        ps_cell_text(format_stack(traces, trace)),
    };
    ps_table_row(table_of(traces), cells);
}

static bool write_trace(struct ps_traces *traces, const struct trace *trace, struct ps_error *error)
{
    if (traces->options.style.format == PS_TABLE_TEXT)
        write_text(traces, trace);
    else
        write_row(traces, trace);
    return ps_output_drain(traces->output, error);
}

// Returns the place for the next trace, which is the oldest once the ring is full.
static struct trace *next_slot(struct ps_traces *traces)
{
    if (traces->ring_count < PS_MAX(traces->options.last, 1)) {
        traces->ring =
            ps_grow(traces->ring, &traces->ring_capacity, traces->ring_count + 1, sizeof *traces->ring);
        traces->ring[traces->ring_count++] = (struct trace){0};
    }
    return &traces->ring[traces->taken++ % traces->ring_count];
}

static struct ps_cell take_gap(struct ps_traces *traces, const struct ps_sample *sample)
{
    struct previous *previous = ps_map_at(traces->previous, PS_KEY(sample->tid));
    const bool is_known = previous->capture == traces->capture && previous->time_us <= sample->time_us;
    const struct ps_cell gap = ps_cell_if(is_known, ps_cell_count(sample->time_us - previous->time_us));
    *previous = (struct previous){traces->capture, sample->time_us};
    return gap;
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_traces *traces = context;
    if (!ps_overview_sample(traces->overview, sample, error))
        return false;
    if (!ps_query_set_search(&traces->queries, sample->stack) || ps_is_left_out(sample))
        return true;
    sample = ps_trimmer_sample(traces->trimmer, sample);
    struct trace *trace = next_slot(traces);
    *trace = (struct trace){
        sample->tick, sample->frame, sample->time_us, sample->tid, take_gap(traces, sample), trace->stack, 0};
    trace->stack.length = 0;
    if (traces->options.exact)
        ps_sites_pack(sample, &trace->stack);
    trace->address_bytes = trace->stack.length;
    ps_buffer_add(&trace->stack, sample->stack);
    return traces->options.last > 0 || write_trace(traces, trace, error);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_traces *traces = context;
    traces->capture += note->kind == PS_NOTE_START;
    if (!ps_overview_note(traces->overview, note, error))
        return false;
    ps_trimmer_note(traces->trimmer, note);
    ps_query_set_note(&traces->queries, note);
    return true;
}

struct ps_sink ps_traces_sink(struct ps_traces *traces)
{
    return (struct ps_sink){traces, take_note, take_sample, .ignores_words = !traces->options.exact};
}

struct ps_traces *ps_traces_create(const struct ps_calls_options *options, struct ps_output *output)
{
    struct ps_traces *traces = ps_alloc(1, sizeof *traces);
    *traces = (struct ps_traces){
        .options = *options,
        .output = output,
        .overview = ps_overview_create(),
        .previous = ps_map_create(sizeof(struct previous)),
        .capture = 1,
        .cache = ps_map_create(sizeof(struct slice)),
    };
    traces->queries = ps_query_set_start(options->functions, options->function_count, traces->overview);
    traces->name_room = SIZE_MAX;
    if (ps_table_is_brief(&options->style))
        traces->name_room = ps_style_width(&options->style) - strlen(INDENT);
    // The function that was asked for may be one that trimming would remove.
    if (!options->exact && options->function_count == 0)
        traces->trimmer = ps_trimmer_create(&options->style);
    return traces;
}

bool ps_traces_finish(struct ps_traces *traces, struct ps_error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && traces->options.last > 0 && i < traces->ring_count; i++)
        ok = write_trace(traces, &traces->ring[(traces->taken + i) % traces->ring_count], error);
    return ps_table_finish(table_of(traces), error) && (ps_overview_sample_count(traces->overview) == 0 ||
                                                        ps_query_set_check(&traces->queries, true, error));
}

void ps_traces_destroy(struct ps_traces *traces)
{
    if (!traces)
        return;
    for (size_t i = 0; i < traces->ring_count; i++)
        ps_buffer_free(&traces->ring[i].stack);
    free(traces->ring);
    ps_trimmer_destroy(traces->trimmer);
    ps_buffer_free(&traces->cached_text);
    ps_map_destroy(traces->cache);
    ps_map_destroy(traces->previous);
    ps_query_set_free(&traces->queries);
    ps_overview_destroy(traces->overview);
    free(traces);
}
