// The notes that still hold when --last has forgotten their ticks.
#include "standing.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/note.h"

// A note replaces those of the same kind whose subjects overlap its own.
struct ps_standing_note {
    char *line;
    enum ps_note_kind kind;
    uint64_t first, last; // its subject: addresses of code, a thread's id, or else 0
};

void ps_standing_notes_free(struct ps_standing_notes *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        free(notes->items[i].line);
    free(notes->items);
    *notes = (struct ps_standing_notes){0};
}

static void remove_outdated(struct ps_standing_notes *notes, const struct ps_standing_note *newer)
{
    size_t kept = 0;
    for (size_t i = 0; i < notes->count; i++) {
        const struct ps_standing_note *older = &notes->items[i];
        if (older->kind == newer->kind && older->first <= newer->last && newer->first <= older->last)
            free(older->line);
        else
            notes->items[kept++] = *older;
    }
    notes->count = kept;
}

static void add_note(struct ps_standing_notes *notes, struct ps_text line)
{
    struct ps_note note;
    ps_note_parse(line, &note, &(struct ps_error){0});
    struct ps_standing_note standing = {.kind = note.kind};
    uint64_t size = 1;
    if (note.kind == PS_NOTE_START) {
        ps_standing_notes_free(notes);
    } else if (note.kind == PS_NOTE_MODULE || note.kind == PS_NOTE_BUILD) {
        ps_note_number(&note, "base", &standing.first);
        ps_note_number(&note, "size", &size);
    } else if (note.kind == PS_NOTE_GENERATED) {
        ps_note_number(&note, "address", &standing.first);
    } else if (note.kind == PS_NOTE_THREAD || note.kind == PS_NOTE_EXIT) {
        ps_note_number(&note, "tid", &standing.first);
        standing.kind = PS_NOTE_THREAD;
    }
    standing.last = standing.first + size - 1;
    remove_outdated(notes, &standing);
    if (note.kind == PS_NOTE_EXIT)
        return;
    standing.line = ps_text_copy(line);
    notes->items = ps_grow(notes->items, &notes->capacity, notes->count + 1, sizeof standing);
    notes->items[notes->count++] = standing;
}

void ps_standing_notes_add(struct ps_standing_notes *notes, struct ps_text lines)
{
    for (struct ps_text line; ps_text_split(&lines, '\n', &line) && line.length > 0;)
        add_note(notes, line);
}

void ps_standing_notes_add_last_frame(struct ps_standing_notes *notes, struct ps_text lines)
{
    struct ps_text last_frame = {0};
    for (struct ps_text line; ps_text_split(&lines, '\n', &line);)
        if (ps_text_starts(line, "#frame "))
            last_frame = line;
    if (last_frame.length > 0)
        add_note(notes, last_frame);
}

void ps_standing_notes_format(const struct ps_standing_notes *notes, struct ps_buffer *lines)
{
    for (size_t i = 0; i < notes->count; i++)
        ps_buffer_format(lines, "%s\n", notes->items[i].line);
}
