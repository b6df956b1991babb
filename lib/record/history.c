// The flight recorder behind --last.
//
// Ticks wait in a list, oldest first. When one is forgotten its samples go, but its notes may still describe
// later samples, so they join the standing notes. There each note replaces what it outdates, which keeps them
// as few as the process's threads and modules:
//
//     forgotten                           standing
//     #thread tid=7                       #thread tid=7
//     #frame number=1, #thread tid=8      #thread tid=7, #frame number=1, #thread tid=8
//     #frame number=2, #exit tid=7        #thread tid=8, #frame number=2
//
// A save writes the standing notes and then the ticks.
#include "history.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/note.h"

struct tick {
    struct tick *next;
    uint64_t clock_us, sample_count;
    size_t notes_length, samples_length;
    char bytes[]; // the notes, and then the samples
};

// A note replaces those of the same kind whose subjects overlap its own.
struct standing_note {
    char *line;
    struct ps_text kind;
    uint64_t first, last; // its subject: a module's addresses, a thread's id, or else 0
};

struct ps_history {
    uint64_t span_us;
    size_t limit_bytes, bytes;
    struct tick *oldest, *newest;
    bool has_gap; // ticks were forgotten since the last save
    bool is_cut;  // the latest of them went for lack of room, and not for its age
    struct standing_note *standing;
    size_t standing_count, standing_capacity;
};

struct ps_history *ps_history_create(uint64_t span_us, size_t limit_bytes)
{
    struct ps_history *history = ps_alloc(1, sizeof *history);
    *history = (struct ps_history){.span_us = span_us, .limit_bytes = limit_bytes};
    return history;
}

static void clear_standing(struct ps_history *history)
{
    while (history->standing_count > 0)
        free(history->standing[--history->standing_count].line);
}

static void remove_outdated(struct ps_history *history, const struct standing_note *newer)
{
    size_t kept = 0;
    for (size_t i = 0; i < history->standing_count; i++) {
        const struct standing_note *older = &history->standing[i];
        if (older->first <= newer->last && newer->first <= older->last &&
            ps_text_equal(older->kind, newer->kind))
            free(older->line);
        else
            history->standing[kept++] = *older;
    }
    history->standing_count = kept;
}

static void add_standing(struct ps_history *history, struct ps_text line)
{
    struct ps_note note;
    ps_note_parse(line, &note, &(struct ps_error){0});
    struct standing_note standing = {.line = ps_text_copy(line)};
    standing.kind = ps_text_word(&(struct ps_text){standing.line, line.length});
    uint64_t size = 1;
    if (note.kind == PS_NOTE_START) {
        clear_standing(history);
    } else if (note.kind == PS_NOTE_MODULE || note.kind == PS_NOTE_BUILD) {
        ps_note_number(&note, "base", &standing.first);
        ps_note_number(&note, "size", &size);
    } else if (note.kind == PS_NOTE_THREAD || note.kind == PS_NOTE_EXIT) {
        ps_note_number(&note, "tid", &standing.first);
        standing.kind = ps_text_of("#thread");
    }
    standing.last = standing.first + size - 1;
    remove_outdated(history, &standing);
    if (note.kind == PS_NOTE_EXIT) {
        free(standing.line);
        return;
    }
    history->standing =
        ps_grow(history->standing, &history->standing_capacity, history->standing_count + 1, sizeof standing);
    history->standing[history->standing_count++] = standing;
}

static size_t tick_bytes(const struct tick *tick)
{
    return sizeof *tick + tick->notes_length + tick->samples_length;
}

static struct ps_text samples_of(const struct tick *tick)
{
    return (struct ps_text){tick->bytes + tick->notes_length, tick->samples_length};
}

// Returns the oldest tick, which the caller must release. Its notes are then among the standing ones.
static struct tick *take_oldest(struct ps_history *history)
{
    struct tick *tick = history->oldest;
    history->oldest = tick->next;
    history->bytes -= tick_bytes(tick);
    struct ps_text notes = {tick->bytes, tick->notes_length};
    for (struct ps_text line; ps_text_split(&notes, '\n', &line) && line.length > 0;)
        add_standing(history, line);
    return tick;
}

static void release(struct ps_history *history, struct tick *tick)
{
    struct ps_text samples = samples_of(tick), last_frame = {0};
    for (struct ps_text line; ps_text_split(&samples, '\n', &line);)
        if (ps_text_starts(line, "#frame "))
            last_frame = line;
    if (last_frame.length > 0)
        add_standing(history, last_frame);
    free(tick);
}

void ps_history_destroy(struct ps_history *history)
{
    if (!history)
        return;
    while (history->oldest)
        release(history, take_oldest(history));
    clear_standing(history);
    free(history->standing);
    free(history);
}

void ps_history_add(struct ps_history *history, const struct ps_tick_lines *lines)
{
    struct tick *tick = ps_alloc(1, sizeof *tick + lines->notes.length + lines->samples.length);
    *tick =
        (struct tick){NULL, lines->clock_us, lines->sample_count, lines->notes.length, lines->samples.length};
    if (lines->notes.length > 0)
        memcpy(tick->bytes, lines->notes.bytes, lines->notes.length);
    if (lines->samples.length > 0)
        memcpy(tick->bytes + tick->notes_length, lines->samples.bytes, lines->samples.length);
    if (history->oldest)
        history->newest->next = tick;
    else
        history->oldest = tick;
    history->newest = tick;
    history->bytes += tick_bytes(tick);

    while (history->oldest != tick) {
        // A process that is dying gives empty ticks, which must not push its last samples out.
        const bool is_too_old =
            tick->sample_count > 0 && tick->clock_us - history->oldest->clock_us > history->span_us;
        if (!is_too_old && history->bytes <= history->limit_bytes)
            break;
        release(history, take_oldest(history));
        history->has_gap = true;
        history->is_cut = !is_too_old;
    }
}

uint64_t ps_history_save(struct ps_history *history, struct ps_queue *queue,
                         struct ps_record_summary *summary)
{
    if (!history->oldest)
        return 0;
    const uint64_t covered_us = history->newest->clock_us - history->oldest->clock_us;
    if (history->is_cut)
        summary->cut_to_us = PS_MAX(covered_us, 1);
    struct ps_buffer opening = {0};
    while (history->oldest) {
        struct tick *tick = take_oldest(history);
        struct ps_text notes = {tick->bytes, tick->notes_length};
        // The first tick's own notes are merged too, since before the first sample no module replaces
        // another.
        if (history->has_gap) {
            for (size_t i = 0; i < history->standing_count; i++)
                ps_buffer_format(&opening, "%s\n", history->standing[i].line);
            notes = ps_buffer_text(&opening);
            history->has_gap = history->is_cut = false;
        }
        if (ps_queue_put(queue, notes, samples_of(tick)))
            summary->kept += tick->sample_count;
        else
            summary->dropped += tick->sample_count;
        release(history, tick);
    }
    ps_buffer_free(&opening);
    ps_queue_flush(queue);
    return covered_us;
}
