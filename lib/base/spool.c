// Keeping records in memory, or in a temporary file.
#include "profstream/base/spool.h"

#include "profstream/base/alloc.h"
#include "profstream/base/map.h"

#include <errno.h>
#include <unistd.h>

enum {
    MEMORY_BYTES = 2 << 20,
    BLOCK_BYTES = 64 << 10, // small, because a merge reads hundreds of spools at once
    KIND_BITS = 4,
};

void ps_spool_free(struct ps_spool *spool)
{
    if (spool->name && spool->file.descriptor >= 0)
        close(spool->file.descriptor);
    ps_buffer_free(&spool->file.buffer);
    free(spool->name);
}

static void create_file(struct ps_spool *spool)
{
    const char *folder = getenv("TMPDIR");
    spool->file.name = spool->name = ps_format("%s", folder && *folder ? folder : "/tmp");
    char *path = ps_format("%s/profstream-XXXXXX", spool->name);
    spool->file.descriptor = mkstemp(path);
    if (spool->file.descriptor < 0 || unlink(path) != 0)
        spool->file.failure = errno;
    free(path);
}

static void flush(struct ps_spool *spool)
{
    const bool is_first = !spool->name;
    if (is_first)
        create_file(spool);
    struct ps_error reported_by_check;
    ps_output_flush(&spool->file, &reported_by_check);
    // From here on, a far smaller buffer will do.
    if (is_first)
        ps_buffer_free(&spool->file.buffer);
}

void ps_spool_add(struct ps_spool *spool, unsigned kind, struct ps_text bytes)
{
    const uint32_t head = (uint32_t)bytes.length << KIND_BITS | kind;
    ps_buffer_add(&spool->file.buffer, PS_KEY(head));
    ps_buffer_add(&spool->file.buffer, bytes);
    spool->count++;
    if (spool->file.buffer.length >= (spool->name ? BLOCK_BYTES : MEMORY_BYTES))
        flush(spool);
}

void ps_spool_rewind(struct ps_spool *spool)
{
    if (spool->name && !spool->is_read)
        flush(spool);
    if (spool->name) {
        spool->file.buffer.length = 0;
        if (!spool->file.failure && lseek(spool->file.descriptor, 0, SEEK_SET) < 0)
            spool->file.failure = errno;
    }
    spool->is_read = true;
    spool->position = 0;
    spool->count = 0;
}

static bool read_more(struct ps_spool *spool)
{
    struct ps_buffer *buffer = &spool->file.buffer;
    if (!spool->name || spool->file.failure)
        return false;
    buffer->length -= spool->position;
    if (buffer->length > 0)
        memmove(buffer->bytes, buffer->bytes + spool->position, buffer->length);
    spool->position = 0;
    const ssize_t count = read(spool->file.descriptor, ps_buffer_reserve(buffer, BLOCK_BYTES), BLOCK_BYTES);
    if (count < 0)
        spool->file.failure = errno;
    else
        buffer->length += (size_t)count;
    return count > 0;
}

// Returns the next `count` bytes, or NULL.
static inline const char *take(struct ps_spool *spool, size_t count)
{
    while (spool->file.buffer.length - spool->position < count)
        if (!read_more(spool))
            return NULL;
    spool->position += count;
    return spool->file.buffer.bytes + spool->position - count;
}

bool ps_spool_next(struct ps_spool *spool, struct ps_spooled *record)
{
    uint32_t head;
    const char *bytes = take(spool, sizeof head);
    if (!bytes)
        return false;
    memcpy(&head, bytes, sizeof head);
    *record =
        (struct ps_spooled){head % (1 << KIND_BITS), {take(spool, head >> KIND_BITS), head >> KIND_BITS}};
    spool->count++;
    return record->bytes.bytes != NULL;
}

bool ps_spool_next_into(struct ps_spool *spool, void *record, size_t size)
{
    struct ps_spooled next;
    if (!ps_spool_next(spool, &next))
        return false;
    memcpy(record, next.bytes.bytes, size);
    return true;
}

bool ps_spool_check(const struct ps_spool *spool, struct ps_error *error)
{
    if (spool->file.failure)
        return ps_fail_placed(error,
                              "%s: cannot keep a temporary file: %s; set TMPDIR to a directory with room",
                              spool->name, strerror(spool->file.failure));
    return true;
}
