// Keeping up with the captured process's perf map and `#generated` notes, and labelling their code.
#include "jit.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/stream/label.h"

#include <inttypes.h>

enum { SAMPLES_BETWEEN_LOOKS = 4096 };

void ps_jit_free(struct ps_jit *jit)
{
    ps_perf_map_destroy(jit->map);
    for (uint32_t id = 0; jit->regions && id < ps_map_count(jit->regions); id++)
        free(*(struct ps_jit_function **)ps_map_value(jit->regions, id));
    ps_map_destroy(jit->regions);
    ps_map_destroy(jit->generated);
    *jit = (struct ps_jit){0};
}

bool ps_jit_start(struct ps_jit *jit, struct ps_module_lists *lists, struct ps_error *error)
{
    struct ps_module_list list;
    if (!ps_module_lists_find(lists, ps_text_of(PS_JIT_MODULE), &list, error))
        return false;
    ps_perf_map_destroy(jit->map);
    jit->map = NULL;
    jit->is_named = list.path != NULL;
    if (list.path)
        jit->map = ps_perf_map_create(ps_text_copy(ps_text_of(list.path)), false);
    else if (jit->pid)
        jit->map = ps_perf_map_create(ps_format("/tmp/perf-%" PRIu64 ".map", jit->pid), true);
    return true;
}

static struct ps_frame_rule rule_of(const struct ps_note *note)
{
    struct ps_frame_rule rule = {.kind = PS_RULE_CALLER};
    uint64_t bytes = 0;
    if (ps_note_number(note, "above_sp", &bytes) && bytes <= PS_MAX_FRAME_BYTES)
        ps_frame_rule_set_height(&rule, (uint32_t)bytes);
    if (ps_note_number(note, "above_fp", &bytes) && bytes <= PS_MAX_FRAME_BYTES) {
        rule.has_fp = true;
        rule.above_fp = (int32_t)bytes;
    }
    if (!rule.has_height && !rule.has_fp)
        return (struct ps_frame_rule){0};
    if (ps_note_number(note, "saved_fp", &bytes) && bytes <= PS_MAX_FRAME_BYTES) {
        rule.callers_fp = bytes ? PS_FP_ON_STACK : PS_FP_IN_REGISTER;
        rule.callers_fp_at = -(int32_t)bytes;
    }
    return rule;
}

uint64_t ps_jit_note(struct ps_jit *jit, const struct ps_note *note)
{
    uint64_t address = 0, start = 0, returns = 1;
    ps_note_number(note, "returns", &returns);
    if (!ps_note_number(note, "address", &address) || !ps_note_number(note, "region", &start))
        return address;
    if (!jit->generated) {
        jit->generated = ps_map_create(sizeof(struct ps_generated));
        jit->regions = ps_map_create(sizeof(struct ps_jit_function *));
    }
    if (PS_MAX(ps_map_count(jit->generated), ps_map_count(jit->regions)) == PS_MAX_GENERATED_ADDRESSES)
        return address;
    struct ps_jit_function **region = ps_map_at(jit->regions, PS_KEY(start));
    if (!*region) {
        *region = ps_alloc(1, sizeof **region + 1);
        (*region)->start = start;
        (*region)->is_announced = true; // its bounds are not known
    }
    *(struct ps_generated *)ps_map_at(jit->generated, PS_KEY(address)) =
        (struct ps_generated){*region, rule_of(note), returns == 0};
    return address;
}

const struct ps_generated *ps_jit_generated_at(const struct ps_jit *jit, uint64_t address)
{
    return jit->generated ? ps_map_get(jit->generated, PS_KEY(address)) : NULL;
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

void ps_jit_label(const struct ps_jit_function *function, bool is_outside, struct ps_buffer *buffer)
{
    char *made = function->name[0] ? NULL : ps_format("FUN_%08" PRIx64, function->start);
    ps_label_format(&(struct ps_label){.outside = is_outside,
                                       .module = ps_text_of(made ? PS_GENERATED_MODULE : PS_JIT_MODULE),
                                       .name = ps_text_of(made ? made : function->name),
                                       .has_start = true,
                                       .start = function->start},
                    buffer);
    free(made);
}

bool ps_jit_announce(struct ps_jit_function *function, const struct ps_sink *sink, struct ps_error *error)
{
    if (function->is_announced)
        return true;
    function->is_announced = true;
    struct ps_buffer label = {0};
    ps_jit_label(function, false, &label);
    struct ps_note_draft note = ps_note_start(PS_NOTE_FUNCTION);
    ps_note_add_text(&note, "module", ps_text_of(PS_JIT_MODULE));
    ps_note_add_hex(&note, "start", function->start);
    ps_note_add_hex(&note, "end", function->end);
    ps_note_add_text(&note, "symbol", ps_text_of(function->name));
    ps_note_add_label(&note, ps_buffer_text(&label));
    ps_buffer_free(&label);
    return ps_sink_send(sink, &note, error);
}
