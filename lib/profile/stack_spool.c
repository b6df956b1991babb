// Writing stacks to a spool, and reading them back.
#include "profstream/profile/stack_spool.h"

#include "profstream/base/alloc.h"

// A record is an array of uint32_t: these, then so many labels, and then their depths.
enum { ID, THREAD, COUNT, LABELS };

void ps_stack_writer_add(struct ps_stack_writer *writer, struct ps_spool *spool, uint32_t id, uint32_t thread,
                         const uint32_t *labels, size_t depth)
{
    uint32_t count = 0;
    for (size_t i = 0; i < depth; i++) {
        writer->is_pending = ps_extend(writer->is_pending, &writer->label_count, &writer->label_capacity,
                                       (size_t)labels[i] + 1, sizeof *writer->is_pending);
        count += !writer->is_pending[labels[i]];
        writer->is_pending[labels[i]] = true;
    }
    const size_t size = (LABELS + 2 * (size_t)count) * sizeof(uint32_t);
    uint32_t *record = (void *)ps_buffer_reserve(&writer->record, size);
    record[ID] = id;
    record[THREAD] = thread;
    record[COUNT] = count;
    for (size_t i = depth, at = LABELS + count; i-- > 0;) {
        if (!writer->is_pending[labels[i]])
            continue;
        writer->is_pending[labels[i]] = false;
        record[--at] = labels[i];
        record[at + count] = (uint32_t)i + 1;
    }
    ps_spool_add(spool, PS_SPOOLED_STACK, (struct ps_text){(const char *)record, size});
}

void ps_stack_writer_free(struct ps_stack_writer *writer)
{
    ps_buffer_free(&writer->record);
    free(writer->is_pending);
}

bool ps_stack_reader_restarts_at(const struct ps_spooled *record)
{
    if (record->kind != PS_SPOOLED_STACK)
        return false;
    uint32_t id;
    memcpy(&id, record->bytes.bytes + ID * sizeof id, sizeof id);
    return id == 0;
}

void ps_stack_reader_take(struct ps_stack_reader *reader, const struct ps_spooled *record)
{
    if (record->kind != PS_SPOOLED_STACK)
        return;
    if (ps_stack_reader_restarts_at(record))
        reader->count = reader->records.length = 0;
    reader->starts = ps_grow(reader->starts, &reader->capacity, reader->count + 1, sizeof *reader->starts);
    reader->starts[reader->count++] = reader->records.length;
    ps_buffer_add(&reader->records, record->bytes);
}

struct ps_spooled_stack ps_stack_reader_stack(const struct ps_stack_reader *reader, size_t id)
{
    const uint32_t *record = (const void *)(reader->records.bytes + reader->starts[id]);
    return (struct ps_spooled_stack){record[THREAD], record[COUNT], record + LABELS,
                                     record + LABELS + record[COUNT]};
}

void ps_stack_reader_free(struct ps_stack_reader *reader)
{
    ps_buffer_free(&reader->records);
    free(reader->starts);
}
