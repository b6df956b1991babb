// Finding the captured process's perf map, keeping up with it, and labelling its functions.
#include "jit.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

#include <inttypes.h>

enum { SAMPLES_BETWEEN_LOOKS = 4096 };

void ps_jit_free(struct ps_jit *jit)
{
    ps_perf_map_destroy(jit->map);
    *jit = (struct ps_jit){0};
}

bool ps_jit_start(struct ps_jit *jit, struct ps_module_lists *lists, struct ps_error *error)
{
    struct ps_module_list list;
    if (!ps_module_lists_find(lists, ps_text_of(PS_JIT_MODULE), &list, error))
        return false;
    ps_perf_map_destroy(jit->map);
    *jit = (struct ps_jit){.is_named = list.path != NULL, .pid = jit->pid};
    if (list.path)
        jit->map = ps_perf_map_create(ps_text_copy(ps_text_of(list.path)), false);
    else if (jit->pid)
        jit->map = ps_perf_map_create(ps_format("/tmp/perf-%" PRIu64 ".map", jit->pid), true);
    return true;
}

bool ps_jit_has_grown(struct ps_jit *jit, const struct ps_error *error)
{
    if (!jit->map || jit->samples_to_look-- > 0)
        return false;
    jit->samples_to_look = SAMPLES_BETWEEN_LOOKS;
    return ps_perf_map_has_grown(jit->map, error);
}

void ps_jit_expect_more(struct ps_jit *jit)
{
    jit->samples_to_look = 0;
}

void ps_jit_label(const struct ps_jit_function *function, struct ps_buffer *buffer)
{
    ps_label_format(&(struct ps_label){.module = ps_text_of(PS_JIT_MODULE),
                                       .name = ps_text_of(function->name),
                                       .has_start = true,
                                       .start = function->start},
                    buffer);
}

bool ps_jit_announce(struct ps_jit_function *function, const struct ps_sink *sink, struct ps_error *error)
{
    if (function->is_announced)
        return true;
    function->is_announced = true;
    struct ps_buffer label = {0};
    ps_jit_label(function, &label);
    struct ps_note_draft note = ps_note_start(PS_NOTE_FUNCTION);
    ps_note_add_text(&note, "module", ps_text_of(PS_JIT_MODULE));
    ps_note_add_hex(&note, "start", function->start);
    ps_note_add_hex(&note, "end", function->end);
    ps_note_add_text(&note, "symbol", ps_text_of(function->name));
    ps_note_add_label(&note, ps_buffer_text(&label));
    ps_buffer_free(&label);
    return ps_sink_send(sink, &note, error);
}
