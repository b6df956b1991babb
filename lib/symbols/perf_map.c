// Reading a perf map: a `START SIZE name` line for each piece of code, in the order that they were made.
//
// The map does not say when code was thrown away. Where two lines overlap, the memory was used again, and the
// later one holds.
#include "profstream/symbols/perf_map.h"

#include "profstream/base/alloc.h"
#include "profstream/base/buffer.h"
#include "profstream/base/limits.h"
#include "profstream/base/rank.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

struct slot {
    uint64_t start;
    struct ps_jit_function *function;
};

struct ps_perf_map {
    char *path;
    bool is_guess;
    bool is_ended; // no more of it will be read
    bool has_warned;
    int descriptor;
    uint64_t offset, size; // read so far, and last seen
    uint64_t line_count;
    struct ps_buffer pending; // a line that is not yet whole
    struct slot *slots;       // by start
    size_t count, capacity;
};

struct ps_perf_map *ps_perf_map_create(char *path, bool is_guess)
{
    struct ps_perf_map *map = ps_alloc(1, sizeof *map);
    map->path = path;
    map->is_guess = is_guess;
    map->descriptor = -1;
    return map;
}

void ps_perf_map_destroy(struct ps_perf_map *map)
{
    if (!map)
        return;
    if (map->descriptor >= 0)
        close(map->descriptor);
    for (size_t i = 0; i < map->count; i++)
        free(map->slots[i].function);
    free(map->slots);
    ps_buffer_free(&map->pending);
    free(map->path);
    free(map);
}

static void give_up(struct ps_perf_map *map, const char *cause, const struct ps_error *error)
{
    ps_warn(error, "%s: %s", map->path, cause);
    map->is_ended = true;
}

bool ps_perf_map_has_grown(struct ps_perf_map *map, const struct ps_error *error)
{
    if (map->is_ended)
        return false;
    if (map->descriptor < 0)
        map->descriptor = open(map->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (map->descriptor < 0 && errno != ENOENT)
        give_up(map, strerror(errno), error);
    if (map->descriptor < 0 || fstat(map->descriptor, &status) != 0)
        return false;
    if (!S_ISREG(status.st_mode))
        give_up(map, "is not read, because a perf map must be a regular file", error);
    else if (map->is_guess && status.st_uid != geteuid() && status.st_uid != 0)
        give_up(map, "is not read, because another user owns it; --functions jit=FILE reads it", error);
    map->size = (uint64_t)status.st_size;
    return !map->is_ended && map->size > map->offset;
}

static void add_line(struct ps_perf_map *map, struct ps_text line, const struct ps_error *error)
{
    if (++map->line_count == 1)
        ps_text_skip(&line, "\xef\xbb\xbf");
    line.length -= ps_text_ends(line, "\r");
    if (ps_text_trim(line).length == 0)
        return;
    uint64_t start = 0, size = 0;
    const bool has_range = ps_text_hex(ps_text_word(&line), &start) &&
                           ps_text_hex(ps_text_word(&line), &size) && size <= UINT64_MAX - start;
    const struct ps_text name = ps_text_trim(line);
    if (!has_range) {
        if (!map->has_warned)
            ps_warn(error, "%s:%" PRIu64 ": is not `START SIZE name` in hex; such lines are passed over",
                    map->path, map->line_count);
        map->has_warned = true;
        return;
    }
    if (size == 0)
        return;
    const size_t length = PS_MIN(name.length, PS_MAX_NAME_BYTES);
    struct ps_jit_function *function = ps_alloc(1, sizeof *function + length + 1);
    function->start = start;
    function->end = start + size;
    function->line = map->line_count;
    if (length > 0)
        memcpy(function->name, name.bytes, length);
    map->slots = ps_grow(map->slots, &map->capacity, map->count + 1, sizeof *map->slots);
    map->slots[map->count++] = (struct slot){start, function};
}

static int compare_slots(const void *left, const void *right)
{
    const struct slot *a = left, *b = right;
    return a->start != b->start ? PS_COMPARE(a->start, b->start)
                                : PS_COMPARE(a->function->line, b->function->line);
}

static void drop_replaced(struct ps_perf_map *map)
{
    ps_sort(map->slots, map->count, sizeof *map->slots, compare_slots);
    size_t kept = 0;
    struct ps_jit_function *last = NULL;
    for (size_t i = 0; i < map->count; i++) {
        const struct slot next = map->slots[i];
        const bool overlaps = last && last->end > next.start;
        if (overlaps && last->line > next.function->line) {
            free(next.function);
            continue;
        }
        if (overlaps) {
            free(last);
            kept--;
        }
        map->slots[kept++] = next;
        last = next.function;
    }
    map->count = kept;
}

// Returns false at the end of what the file has.
static bool read_block(struct ps_perf_map *map, const struct ps_error *error)
{
    enum { BLOCK_BYTES = 1 << 20 };
    struct ps_buffer *pending = &map->pending;
    const ssize_t count = read(map->descriptor, ps_buffer_reserve(pending, BLOCK_BYTES), BLOCK_BYTES);
    if (count < 0)
        give_up(map, strerror(errno), error);
    if (count <= 0)
        return false;
    pending->length += (size_t)count;
    map->offset += (uint64_t)count;
    struct ps_text rest = ps_buffer_text(pending), line = {0};
    while (ps_text_split(&rest, '\n', &line) && rest.bytes)
        add_line(map, line, error);
    memmove(pending->bytes, line.bytes, line.length);
    pending->length = line.length;
    if (pending->length >= PS_MAX_LINE_BYTES)
        give_up(map, "the rest is not read, because a line is longer than the limit", error);
    else if (map->count > PS_MAX_FUNCTIONS)
        give_up(map, "the rest is not read, because it has more functions than the limit", error);
    return !map->is_ended;
}

void ps_perf_map_read(struct ps_perf_map *map, const struct ps_error *error)
{
    while (map->offset < map->size && read_block(map, error))
        continue;
    // A file that the user named may have been saved without its last line feed.
    if (!map->is_guess && map->pending.length > 0 && !map->is_ended) {
        add_line(map, ps_buffer_text(&map->pending), error);
        map->line_count--;
    }
    drop_replaced(map);
}

struct ps_jit_function *ps_perf_map_at(const struct ps_perf_map *map, uint64_t address)
{
    const size_t rank = PS_RANK(map->slots, map->count, start, address);
    struct ps_jit_function *function = rank ? map->slots[rank - 1].function : NULL;
    return function && address < function->end ? function : NULL;
}
