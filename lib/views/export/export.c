// Gathering a stream for export, and choosing its writer.
#include "model.h"

#include "profstream/base/alloc.h"

// File names

static bool cut_ending(struct ps_text *name, const char *ending)
{
    if (!ps_text_ends_nocase(*name, ending))
        return false;
    name->length -= strlen(ending);
    return true;
}

bool ps_export_format_of(const char *path, enum ps_export_format *format)
{
    static const struct {
        const char *ending;
        enum ps_export_format format;
    } endings[] = {
        {".speedscope.json", PS_EXPORT_SPEEDSCOPE},
        {".speedscope", PS_EXPORT_SPEEDSCOPE},
        {".json", PS_EXPORT_FIREFOX},
        {".pb", PS_EXPORT_PPROF},
        {".pprof", PS_EXPORT_PPROF},
        {".prof", PS_EXPORT_PPROF},
        {".dd32", PS_EXPORT_X64DBG},
        {".dd64", PS_EXPORT_X64DBG},
    };
    struct ps_text name = ps_text_of(path);
    cut_ending(&name, ".gz");
    for (size_t i = 0; i < PS_COUNT(endings); i++) {
        if (cut_ending(&name, endings[i].ending)) {
            *format = endings[i].format;
            return true;
        }
    }
    return false;
}

bool ps_export_is_gzipped(enum ps_export_format format, const char *path)
{
    struct ps_text name = ps_text_of(path);
    return format == PS_EXPORT_PPROF || cut_ending(&name, ".gz");
}

// Gathering

static void add_cost(struct ps_exporter *export, uint32_t stack)
{
    export->costs = ps_extend(export->costs, &export->cost_count, &export->cost_capacity, (size_t)stack + 1,
                              sizeof *export->costs);
    ps_cost_add(&export->costs[stack], export->overview, 1);
}

static void add_sample(struct ps_exporter *export, const struct ps_sample *sample,
                       const struct ps_thread_info *thread)
{
    const uint32_t stack = ps_stack_table_add(export->stacks, thread->index, sample, NULL);
    ps_mappings_sample(export->mappings, export->stacks, sample);
    if (export->format == PS_EXPORT_PPROF)
        add_cost(export, stack);
    else if (export->format != PS_EXPORT_X64DBG)
        ps_timeline_add(&export->timeline, thread->index, sample->time_us, stack);
}

static void visit_sample(void *context, const struct ps_sample *sample, const struct ps_thread_info *thread,
                         bool is_main)
{
    struct ps_exporter *export = context;
    if (ps_is_left_out(sample))
        ps_timeline_pass(&export->timeline, sample->time_us);
    else
        add_sample(export, sample, thread);
    ps_frame_times_sample(&export->timing, sample, is_main);
}

static void end_tick(void *context)
{
    struct ps_exporter *export = context;
    if (export->format == PS_EXPORT_FIREFOX)
        ps_frame_times_end_tick(&export->timing);
}

static void end_capture(struct ps_exporter *export)
{
    ps_tick_tracker_end(export->ticks);
    ps_frame_times_end_capture(&export->timing);
    const struct ps_span span = ps_overview_present_span(export->overview);
    ps_timeline_end_capture(&export->timeline,
                            span.ticks && span.us ? span.us / span.ticks : export->period_us);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_exporter *export = context;
    if (note->kind == PS_NOTE_START)
        end_capture(export);
    if (export->format == PS_EXPORT_FIREFOX)
        ps_frame_times_note(&export->timing, note);
    if (note->kind == PS_NOTE_CAPTURE && !export->period_us)
        ps_note_number(note, "period_us", &export->period_us);
    if (note->kind == PS_NOTE_CAPTURE && !export->started_us)
        ps_note_number(note, "started_us", &export->started_us);
    return ps_tick_tracker_note(export->ticks, note, error) && ps_sink_note(&export->why_sink, note, error);
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    const struct ps_exporter *export = context;
    return ps_label_table_check(export->labels, 0, error) &&
           ps_tick_tracker_sample(export->ticks, sample, error) &&
           ps_sink_sample(&export->why_sink, sample, error);
}

struct ps_sink ps_export_sink(struct ps_exporter *export)
{
    return (struct ps_sink){export, take_note, take_sample,
                            .ignores_words = export->format == PS_EXPORT_SPEEDSCOPE};
}

struct ps_exporter *ps_export_create(enum ps_export_format format)
{
    struct ps_exporter *export = ps_alloc(1, sizeof *export);
    export->format = format;
    export->overview = ps_overview_create();
    export->ticks = ps_tick_tracker_create(export->overview, (struct ps_subject_choice){0},
                                           (struct ps_tick_visitor){export, visit_sample, end_tick});
    struct ps_stack_options options = {0};
    if (format != PS_EXPORT_SPEEDSCOPE) {
        options.detail = PS_STACK_SITES;
        options.flags = PS_FLAG_OUTSIDE | PS_FLAG_WAITING;
    }
    export->labels = options.labels = ps_label_table_create();
    export->stacks = ps_stack_table_create(options);
    export->mappings = ps_mappings_create(ps_overview_symbols(export->overview), export->labels);
    if (format == PS_EXPORT_FIREFOX) {
        export->why = ps_why_create(&(struct ps_why_options){0});
        export->why_sink = ps_why_sink(export->why);
    }
    return export;
}

void ps_export_destroy(struct ps_exporter *export)
{
    if (!export)
        return;
    ps_stutters_destroy(export->stutters);
    ps_why_destroy(export->why);
    ps_frame_times_free(&export->timing);
    ps_timeline_free(&export->timeline);
    free(export->costs);
    free(export->threads);
    ps_mappings_destroy(export->mappings);
    ps_stack_table_destroy(export->stacks);
    ps_label_table_destroy(export->labels);
    ps_tick_tracker_destroy(export->ticks);
    ps_overview_destroy(export->overview);
    free(export);
}

// Writing

double ps_export_interval_us(const struct ps_exporter *export)
{
    const struct ps_span span = ps_overview_span(export->overview);
    return span.us && span.ticks ? ps_ratio((double)span.us, span.ticks) : (double)export->period_us;
}

struct ps_text ps_export_title(const struct ps_exporter *export)
{
    const char *program = ps_mappings_program(export->mappings);
    return ps_text_of(program ? program : "program");
}

static void list_threads(struct ps_exporter *export)
{
    static const struct ps_thread_info none = {.index = PS_NO_ID};
    const uint32_t count = ps_overview_thread_count(export->overview);
    export->threads = ps_alloc((size_t)count + 1, sizeof(const struct ps_thread_info *));
    for (uint32_t rank = 0; rank < count; rank++) {
        const struct ps_thread_info *thread = ps_overview_thread(export->overview, rank);
        if (thread->samples > thread->left_out)
            export->threads[export->thread_count++] = thread;
    }
    if (export->thread_count == 0)
        export->threads[export->thread_count++] = &none;
}

bool ps_export_write(struct ps_exporter *export, bool gzipped, struct ps_output *output,
                     struct ps_error *error)
{
    static void (*const writers[])(struct ps_exporter *, struct ps_document *) = {
        [PS_EXPORT_PPROF] = ps_pprof_write,
        [PS_EXPORT_FIREFOX] = ps_firefox_write,
        [PS_EXPORT_SPEEDSCOPE] = ps_speedscope_write,
        [PS_EXPORT_X64DBG] = ps_x64dbg_write,
    };
    end_capture(export);
    ps_overview_finish(export->overview);
    ps_mappings_finish(export->mappings);
    list_threads(export);
    if (!ps_spool_check(&export->timing.frames, error))
        return false;
    if (export->why) {
        export->stutters = ps_stutters_find(export->why, error);
        if (!export->stutters)
            return false;
    }
    if (ps_overview_span(export->overview).is_merged)
        ps_warn(error, "a thread has more samples than there are ticks, so times overlap; "
                       "keep the # lines when joining captures");
    struct ps_document document = ps_document_start(output, gzipped);
    writers[export->format](export, &document);
    return ps_document_finish(&document, error) && ps_spool_check(&export->timing.frames, error);
}
