// Labels, and the `#image` and `#function` notes that go with them.
#include "labels.h"

#include "profstream/stream/label.h"

void ps_label_frame(const struct ps_address *frame, const char *also_id, struct ps_buffer *buffer)
{
    if (frame->jit)
        ps_jit_label(frame->jit, false, buffer);
    else if (frame->candidate.function)
        ps_module_file_label(frame->file, frame->candidate.function->whole->function, also_id, buffer);
    else
        ps_label_format(&(struct ps_label){.outside = true, .module = ps_text_of(frame->file->module)},
                        buffer);
}

void ps_label_outside(const struct ps_address *leaf, struct ps_text module, struct ps_buffer *buffer)
{
    const struct ps_function_node *node = leaf->candidate.function;
    const struct ps_text name = ps_text_of(node ? node->function->name : NULL);
    if (leaf->jit)
        ps_jit_label(leaf->jit, true, buffer);
    else
        ps_label_format(&(struct ps_label){.outside = true, .module = module, .name = name}, buffer);
}

static void add_description(struct ps_note_draft *note, const struct ps_module_file *file,
                            const struct ps_function *function)
{
    if (function->is_thunk || !ps_label_is_unnamed(&(struct ps_label){.name = ps_text_of(function->name)}))
        return;
    const struct ps_description description = ps_describe(file->describer, function->start, function->size);
    ps_note_add_text(note, "description", ps_text_of(description.text));
}

static bool send_function(const struct ps_announcer *announcer, struct ps_labelled labelled,
                          struct ps_error *error)
{
    const struct ps_function *whole = ps_analysis_whole(labelled.file->analysis, labelled.function);
    struct ps_buffer label = {0};
    ps_module_file_label(labelled.file, whole, announcer->space->images.options->also_id, &label);
    struct ps_note_draft note = ps_note_start(PS_NOTE_FUNCTION);
    ps_note_add_text(&note, "module", ps_text_of(labelled.file->module));
    ps_note_add_hex(&note, "start", labelled.function->start);
    ps_note_add_hex(&note, "end", labelled.function->start + labelled.function->size);
    ps_note_add_text(&note, "symbol", ps_text_of(whole->symbol ? whole->symbol : whole->name));
    add_description(&note, labelled.file, whole);
    ps_note_add_label(&note, ps_buffer_text(&label));
    ps_buffer_free(&label);
    return ps_sink_send(&announcer->next, &note, error);
}

// Says whether the function, or without one the file, is announced for the first time in this load.
static bool is_new(struct ps_announcer *announcer, const struct ps_module_file *file,
                   const struct ps_function *function, uint64_t load)
{
    const uint64_t key[] = {file->id * UINT64_C(2) + (function != NULL), function ? function->start : 0};
    uint64_t *announced_in = ps_map_at(announcer->announced, PS_KEY(key));
    const bool was_announced = *announced_in == load;
    *announced_in = load;
    return !was_announced;
}

bool ps_announce(struct ps_announcer *announcer, struct ps_labelled labelled, struct ps_error *error)
{
    if (labelled.jit)
        return ps_jit_announce(labelled.jit, &announcer->next, error);
    const struct ps_module_file *file = labelled.file;
    if (!file->analysis) {
        // The kernel's own code, the vdso, has no file to miss.
        if (is_new(announcer, file, NULL, UINT64_MAX) && !file->is_known_rebuilt &&
            strcmp(file->module, "vdso") != 0)
            ps_warn(error, "%s: its functions are not shown: %s; see --images", file->module, file->problem);
        return true;
    }
    // A chosen file's `#image` note went out when it was placed.
    const uint64_t load = file->choice ? file->load_count : announcer->space->capture_number + UINT64_C(1);
    if (!file->choice && is_new(announcer, file, NULL, load) &&
        !ps_send_image_note(&announcer->next, file, &(struct ps_dump){0}, error))
        return false;
    return !labelled.function || !is_new(announcer, file, labelled.function, load) ||
           send_function(announcer, labelled, error);
}
