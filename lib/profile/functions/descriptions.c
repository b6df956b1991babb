// Keeping the descriptions that a stream gives.
#include "profstream/profile/functions/descriptions.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

struct ps_descriptions {
    struct ps_label_table *texts;
    struct ps_map *text_of; // by label: an id in `texts`, or PS_NO_ID
};

struct ps_descriptions *ps_descriptions_create(void)
{
    struct ps_descriptions *descriptions = ps_alloc(1, sizeof *descriptions);
    *descriptions = (struct ps_descriptions){ps_label_table_create(), ps_map_create(sizeof(uint32_t))};
    return descriptions;
}

void ps_descriptions_destroy(struct ps_descriptions *descriptions)
{
    if (!descriptions)
        return;
    ps_label_table_destroy(descriptions->texts);
    ps_map_destroy(descriptions->text_of);
    free(descriptions);
}

bool ps_descriptions_note(struct ps_descriptions *descriptions, const struct ps_note *note,
                          struct ps_error *error)
{
    // Most notes have none, and a search costs far less than taking the line apart.
    if (note->kind != PS_NOTE_FUNCTION || !ps_text_find(note->line, " description="))
        return true;
    const struct ps_text label = ps_note_value(note, "label");
    const struct ps_label parts = ps_label_parse(label);
    char *text = ps_note_string(note, "description");
    if (text && *text && label.length > 0 && ps_label_is_unnamed(&parts)) {
        const uint32_t id = ps_label_table_add(descriptions->texts, ps_text_of(text));
        bool is_new;
        uint32_t *known =
            ps_map_value(descriptions->text_of, ps_map_add(descriptions->text_of, label, &is_new));
        *known = is_new || *known == id ? id : PS_NO_ID;
    }
    free(text);
    return ps_label_table_check(descriptions->texts, ps_map_bytes(descriptions->text_of), error);
}

struct ps_text ps_description_of(const struct ps_descriptions *descriptions, struct ps_text label)
{
    const uint32_t *id = label.length > 0 ? ps_map_get(descriptions->text_of, label) : NULL;
    return id && *id != PS_NO_ID ? ps_label_table_text(descriptions->texts, *id) : (struct ps_text){0};
}
