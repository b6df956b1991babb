// Matching `#wait`, `#io`, `#kernel` and `#rival` notes with the samples that follow them.
#include "profstream/profile/frames/outside.h"

#include "profstream/base/alloc.h"
#include "profstream/base/map.h"

// Past these, we forget the threads, and take no new obstacles.
enum { MOST_THREADS = 1 << 16, MOST_OBSTACLE_BYTES = 16 << 20 };

struct thread_notes {
    uint64_t tick; // that the next four are about
    uint32_t owner_tid, transfer, rival;
    struct ps_outside_facts counts;

    // Its latest wait.
    uint32_t wait;
    uint64_t wait_tick, wait_ticks;
    uint64_t wait_ip; // or 0 until a sample shows it
};

struct ps_outside_notes {
    struct ps_map *threads;   // by id
    struct ps_map *obstacles; // the members of each, parted by NULs
    struct ps_buffer key;
};

struct ps_outside_notes *ps_outside_notes_create(void)
{
    struct ps_outside_notes *notes = ps_alloc(1, sizeof *notes);
    notes->threads = ps_map_create(sizeof(struct thread_notes));
    notes->obstacles = ps_map_create(0);
    return notes;
}

void ps_outside_notes_destroy(struct ps_outside_notes *notes)
{
    ps_map_destroy(notes->threads);
    ps_map_destroy(notes->obstacles);
    ps_buffer_free(&notes->key);
    free(notes);
}

static uint32_t count_in(const struct ps_note *note, const char *key)
{
    uint64_t value = 0;
    ps_note_number(note, key, &value);
    return (uint32_t)PS_MIN(value, UINT32_MAX);
}

static uint32_t add_obstacle(struct ps_outside_notes *notes, const struct ps_note *note)
{
    const bool is_rival = note->kind == PS_NOTE_RIVAL;
    const struct ps_text parts[] = {is_rival ? ps_text_of("rival") : ps_note_value(note, "call"),
                                    ps_note_value(note, "file"),
                                    ps_note_value(note, is_rival ? "name" : "peer")};
    notes->key.length = 0;
    for (size_t i = 0; i < PS_COUNT(parts); i++) {
        ps_percent_decode(&notes->key, parts[i]);
        ps_buffer_add_byte(&notes->key, '\0');
    }
    if (count_in(note, "inferred"))
        ps_buffer_add_byte(&notes->key, '1');
    const struct ps_text key = ps_buffer_text(&notes->key);
    const uint32_t id = ps_map_bytes(notes->obstacles) < MOST_OBSTACLE_BYTES
                            ? ps_map_add(notes->obstacles, key, NULL)
                            : ps_map_find(notes->obstacles, key);
    return id == PS_NO_ID ? 0 : id + 1;
}

struct ps_obstacle ps_outside_notes_obstacle(const struct ps_outside_notes *notes, uint32_t id)
{
    struct ps_text key = ps_map_key(notes->obstacles, id - 1);
    struct ps_obstacle obstacle = {0};
    ps_text_split(&key, '\0', &obstacle.call);
    ps_text_split(&key, '\0', &obstacle.file);
    ps_text_split(&key, '\0', &obstacle.process);
    obstacle.is_inferred = key.length > 0;
    return obstacle;
}

void ps_outside_notes_add(struct ps_outside_notes *notes, const struct ps_note *note)
{
    if (note->kind == PS_NOTE_START || ps_map_count(notes->threads) > MOST_THREADS)
        ps_map_clear(notes->threads);
    uint64_t tick;
    if (note->kind < PS_NOTE_WAIT || note->kind > PS_NOTE_RIVAL || !ps_note_number(note, "tick", &tick))
        return;
    const uint32_t tid = count_in(note, "tid");
    struct thread_notes *thread = ps_map_at(notes->threads, PS_KEY(tid));
    if (thread->tick != tick) {
        thread->tick = tick;
        thread->owner_tid = thread->transfer = thread->rival = 0;
        thread->counts = (struct ps_outside_facts){0};
    }
    const uint32_t ticks = note->kind == PS_NOTE_IO ? count_in(note, "ticks") : 0;
    if (note->kind == PS_NOTE_WAIT) {
        thread->owner_tid = count_in(note, "owner");
    } else if (note->kind == PS_NOTE_KERNEL) {
        thread->counts = (struct ps_outside_facts){
            0, count_in(note, "kernel_us"), count_in(note, "minor_faults"), count_in(note, "major_faults")};
    } else if (note->kind == PS_NOTE_RIVAL) {
        thread->rival = add_obstacle(notes, note);
    } else if (ticks == 0) {
        thread->transfer = add_obstacle(notes, note);
    } else {
        thread->wait = add_obstacle(notes, note);
        thread->wait_tick = tick;
        thread->wait_ticks = ticks;
        thread->wait_ip = 0;
    }
}

// The address guards against samples that were dropped, which might have shown the wait's end.
static bool is_same_wait(const struct thread_notes *thread, const struct ps_sample *sample)
{
    return sample->flags & PS_FLAG_WAITING && sample->tick - thread->wait_tick < thread->wait_ticks &&
           (sample->tick == thread->wait_tick || !(sample->flags & PS_FLAG_RAN)) &&
           (!thread->wait_ip || thread->wait_ip == sample->ip);
}

bool ps_outside_notes_match(struct ps_outside_notes *notes, const struct ps_sample *sample,
                            struct ps_outside_facts *facts, uint32_t *owner_tid)
{
    struct thread_notes *thread = ps_map_get(notes->threads, PS_KEY(sample->tid));
    if (!thread)
        return false;
    *facts = (struct ps_outside_facts){0};
    if (sample->tick == thread->tick) {
        *owner_tid = thread->owner_tid;
        *facts = thread->counts;
        facts->obstacle = sample->flags & PS_FLAG_QUEUED ? thread->rival : thread->transfer;
    }
    if (!is_same_wait(thread, sample))
        thread->wait = 0;
    thread->wait_ip = sample->ip;
    if (sample->flags & PS_FLAG_WAITING)
        facts->obstacle = thread->wait;
    return facts->obstacle || facts->kernel_us || facts->minor_faults || facts->major_faults;
}
