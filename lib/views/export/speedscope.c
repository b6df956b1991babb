// Writing speedscope's own format: a sampled profile for each thread.
#include "model.h"

#include "profstream/base/alloc.h"
#include "profstream/base/json.h"

static void write_frames(const struct ps_label_table *labels, struct ps_document *document)
{
    for (uint32_t id = 0; id < ps_label_table_count(labels); id++) {
        struct ps_buffer *text = ps_document_item(document, id);
        ps_buffer_add_string(text, "\n{\"name\":");
        ps_json_add_string(text, ps_label_table_text(labels, id));
        ps_buffer_add_byte(text, '}');
    }
}

static void add_stack(struct ps_buffer *text, struct ps_stack stack)
{
    for (size_t i = 0; i < stack.depth; i++) {
        ps_buffer_add_byte(text, i ? ',' : '[');
        ps_buffer_add_decimal(text, stack.frames[i]);
    }
    ps_buffer_add_byte(text, ']');
}

static void write_profile(const struct ps_exporter *export, const struct ps_thread_info *thread,
                          struct ps_document *document)
{
    const struct ps_track track = ps_timeline_track(&export->timeline, thread->index);
    struct ps_buffer *text = &document->text;
    char *description = ps_thread_describe(thread), *name = ps_format("thread %s", description);
    ps_buffer_add_string(text, "\n{\"type\":\"sampled\",\"name\":");
    ps_json_add_string(text, ps_text_of(track.count ? name : "no samples"));
    free(description);
    free(name);
    ps_buffer_format(text, ",\"unit\":\"none\",\"startValue\":0,\"endValue\":%zu,\n\"samples\":[",
                     track.count);
    for (size_t i = 0; i < track.count; i++)
        add_stack(ps_document_item(document, i),
                  ps_stack_table_stack(export->stacks, track.moments[i].stack));
    ps_buffer_add_string(text, "],\n\"weights\":[");
    for (size_t i = 0; i < track.count; i++)
        ps_buffer_add_byte(ps_document_item(document, i), '1');
    ps_buffer_add_string(text, "]}");
}

void ps_speedscope_write(struct ps_exporter *export, struct ps_document *document)
{
    struct ps_buffer *text = &document->text;
    ps_buffer_add_string(text,
                         "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
                         "\"exporter\":\"profstream@" PS_VERSION "\",\"activeProfileIndex\":0,\"name\":");
    ps_json_add_string(text, ps_export_title(export));
    ps_buffer_add_string(text, ",\n\"shared\":{\"frames\":[");
    write_frames(export->labels, document);
    ps_buffer_add_string(text, "]},\n\"profiles\":[");
    for (uint32_t i = 0; i < export->thread_count; i++) {
        ps_document_item(document, i);
        write_profile(export, export->threads[i], document);
    }
    ps_buffer_add_string(text, "]}\n");
}
