// The `#image` and `#function` notes.
#include "announcer.h"

#include "profstream/base/alloc.h"

// Each number is the load of the file in which the note went out.
struct announced {
    uint64_t image;
    uint64_t *functions; // NULL until the first
    bool has_warned;
};

struct ps_announcer {
    const struct ps_address_space *space;
    struct ps_sink next;
    struct announced *by_id;
    size_t count, capacity;
};

struct ps_announcer *ps_announcer_create(const struct ps_address_space *space, struct ps_sink next)
{
    struct ps_announcer *announcer = ps_alloc(1, sizeof *announcer);
    *announcer = (struct ps_announcer){.space = space, .next = next};
    return announcer;
}

void ps_announcer_destroy(struct ps_announcer *announcer)
{
    if (!announcer)
        return;
    for (size_t id = 0; id < announcer->count; id++)
        free(announcer->by_id[id].functions);
    free(announcer->by_id);
    free(announcer);
}

static bool send_function(const struct ps_announcer *announcer, struct ps_news news, struct ps_error *error)
{
    const struct ps_function *whole = ps_functions_whole(&news.file->analysis->functions, news.function);
    struct ps_buffer label = {0};
    ps_module_file_label(news.file, whole, announcer->space->images.options->also_id, &label);
    struct ps_note_draft note = ps_note_start(PS_NOTE_FUNCTION);
    ps_note_add_text(&note, "module", ps_text_of(news.file->module));
    ps_note_add_hex(&note, "start", news.function->start);
    ps_note_add_hex(&note, "end", ps_functions_end(&news.file->analysis->functions, news.function));
    ps_note_add_text(&note, "symbol", ps_text_of(whole->symbol ? whole->symbol : whole->name));
    ps_note_add_label(&note, ps_buffer_text(&label));
    ps_buffer_free(&label);
    return ps_sink_send(&announcer->next, &note, error);
}

static void warn_of_problem(const struct ps_module_file *file, const struct ps_error *error)
{
    // The kernel's own code, the vdso, has no file to miss.
    if (strcmp(file->module, "vdso") != 0)
        ps_warn(error, "%s: its functions are not shown: %s; see --images", file->module, file->problem);
}

bool ps_announce(struct ps_announcer *announcer, struct ps_news news, struct ps_error *error)
{
    if (news.jit)
        return ps_jit_announce(news.jit, &announcer->next, error);
    const struct ps_module_file *file = news.file;
    announcer->by_id = ps_extend(announcer->by_id, &announcer->count, &announcer->capacity, file->id + 1U,
                                 sizeof *announcer->by_id);
    struct announced *announced = &announcer->by_id[file->id];
    if (!file->analysis) {
        if (!announced->has_warned && !file->is_known_rebuilt)
            warn_of_problem(file, error);
        announced->has_warned = true;
        return true;
    }
    // A chosen file's `#image` note went out when it was placed.
    const uint64_t load = ps_load_number(announcer->space, file);
    if (!file->choice && announced->image != load &&
        !ps_send_image_note(&announcer->next, file, &(struct ps_dump){0}, error))
        return false;
    announced->image = load;
    if (!news.function)
        return true;
    const struct ps_functions *functions = &file->analysis->functions;
    if (!announced->functions)
        announced->functions = ps_alloc(functions->count, sizeof *announced->functions);
    uint64_t *announced_in = &announced->functions[news.function - functions->items];
    if (*announced_in == load)
        return true;
    *announced_in = load;
    return send_function(announcer, news, error);
}
