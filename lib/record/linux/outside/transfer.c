// The kernel hides the call of a thread that is running, as one is while it copies a file that is cached. But
// it counts the bytes that the thread moves, and the file is the one whose position moves as far, or failing
// that, the only one that is closed meanwhile.
#include "facts.h"
#include "probes.h"

#include "profstream/base/alloc.h"
#include "profstream/base/map.h"

#include <stdio.h>

enum { LEAST_BYTES = 256 << 10, MOST_PAUSES = 60 };

struct positions {
    pid_t pid;
    struct ps_map *files; // from a path to the sum of its descriptors' positions
    struct ps_buffer *scratch;
};

static void add_position(void *context, int folder, const char *name, struct ps_text link)
{
    (void)folder;
    const struct positions *positions = context;
    if (!ps_text_starts(link, "/"))
        return;
    char path[32];
    snprintf(path, sizeof path, "fdinfo/%s", name);
    const int file = ps_proc_open(positions->pid, path);
    *(uint64_t *)ps_map_at(positions->files, link) +=
        ps_proc_number(ps_proc_reread(file, positions->scratch), "pos:");
    ps_proc_close(file);
}

static struct ps_map *read_positions(pid_t pid, struct ps_buffer *scratch)
{
    struct positions positions = {pid, ps_map_create(sizeof(uint64_t)), scratch};
    ps_descriptors_visit(pid, add_position, &positions);
    return positions.files;
}

// Returns the file's id in `before`, or PS_NO_ID.
static uint32_t find_file(const struct ps_map *before, const struct ps_map *after, uint64_t bytes)
{
    uint32_t moved = PS_NO_ID, closed = PS_NO_ID, moved_count = 0, closed_count = 0;
    for (uint32_t id = 0; id < ps_map_count(before); id++) {
        const uint64_t *from = ps_map_value(before, id), *to = ps_map_get(after, ps_map_key(before, id));
        if (!to) {
            closed = id;
            closed_count++;
        } else if (PS_MAX(*from, *to) - PS_MIN(*from, *to) >= bytes / 2) {
            moved = id;
            moved_count++;
        }
    }
    return moved_count == 1 ? moved : moved_count == 0 && closed_count == 1 ? closed : PS_NO_ID;
}

void ps_probe_transfer(void *context)
{
    struct ps_probe *probe = context;
    struct ps_buffer scratch = {0};
    const int file = ps_thread_file_open(probe->tid, "io");
    struct ps_text counts = ps_proc_reread(file, &scratch);
    const uint64_t first_read = ps_proc_number(counts, "rchar:"),
                   first_written = ps_proc_number(counts, "wchar:");
    struct ps_map *before = read_positions(probe->tid, &scratch);
    uint64_t read = 0, written = 0;
    // One long call counts only when it ends.
    for (int i = 0; i < MOST_PAUSES && read + written < LEAST_BYTES && probe->is_wanted; i++) {
        ps_job_pause();
        counts = ps_proc_reread(file, &scratch);
        if (counts.length == 0)
            break;
        read = ps_proc_number(counts, "rchar:") - first_read;
        written = ps_proc_number(counts, "wchar:") - first_written;
    }
    if (read + written >= LEAST_BYTES) {
        struct ps_map *after = read_positions(probe->tid, &scratch);
        const uint32_t id = find_file(before, after, PS_MAX(read, written));
        ps_note_add_text(&probe->note, "call", ps_text_of(read > written ? "read" : "write"));
        if (id != PS_NO_ID)
            ps_note_add_text(&probe->note, "file", ps_map_key(before, id));
        ps_note_add_number(&probe->note, "inferred", 1);
        ps_map_destroy(after);
    }
    ps_map_destroy(before);
    ps_proc_close(file);
    ps_buffer_free(&scratch);
}
