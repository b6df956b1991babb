// Filling a block, and resolving it.
#include "block.h"

#include "profstream/base/alloc.h"

enum {
    INPUT_BYTES = 128 << 10,
    LOOKAHEAD = 8, // samples whose places in the caches are being fetched from memory
};

void ps_block_free(struct ps_block *block)
{
    ps_buffer_free(&block->input);
    ps_buffer_free(&block->output);
}

void ps_block_clear(struct ps_block *block)
{
    block->count = block->resolved_count = 0;
    block->input.length = block->output.length = 0;
}

// The items point into `input`, so it may grow only while there are none.
static bool make_room(struct ps_block *block, size_t bytes)
{
    enum { SLACK = 128 }; // for alignment, and for the readers of fields, which look past their ends
    if (block->count == 0)
        ps_buffer_reserve(&block->input, PS_MAX(bytes + 2 * SLACK, INPUT_BYTES));
    return block->count < PS_BLOCK_ITEMS && block->input.length + bytes + SLACK < block->input.capacity;
}

static const void *copy_in(struct ps_buffer *buffer, const void *bytes, size_t length)
{
    char *copy = buffer->bytes + buffer->length;
    if (length > 0)
        memcpy(copy, bytes, length);
    buffer->length += (length + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    return copy;
}

// A sample that was read from a line has all its texts within that line, which has been copied already.
static inline void copy_text(struct ps_block *block, struct ps_text *text, struct ps_text line,
                             const char *copy)
{
    if (text->bytes)
        text->bytes = line.length ? copy + (text->bytes - line.bytes)
                                  : copy_in(&block->input, text->bytes, text->length);
}

bool ps_block_add_sample(struct ps_block *block, const struct ps_sample *sample)
{
    const size_t text_bytes = sample->line.length + sample->module.length + sample->extra.length +
                              sample->head_text.length + sample->words_text.length;
    if (!make_room(block,
                   text_bytes + sample->word_count * (sizeof *sample->words + sizeof *sample->offsets)))
        return false;
    struct ps_block_item *item = &block->items[block->count++];
    struct ps_sample *copy = &item->sample;
    item->is_note = false;
    *copy = *sample;
    if (sample->line.length)
        copy->line.bytes = copy_in(&block->input, sample->line.bytes, sample->line.length);
    copy_text(block, &copy->module, sample->line, copy->line.bytes);
    copy_text(block, &copy->extra, sample->line, copy->line.bytes);
    copy_text(block, &copy->head_text, sample->line, copy->line.bytes);
    copy_text(block, &copy->words_text, sample->line, copy->line.bytes);
    if (sample->words)
        copy->words = copy_in(&block->input, sample->words, sample->word_count * sizeof *sample->words);
    if (sample->offsets)
        copy->offsets = copy_in(&block->input, sample->offsets, sample->word_count * sizeof *sample->offsets);
    return true;
}

bool ps_block_add_note(struct ps_block *block, const struct ps_note *note)
{
    if (!make_room(block, note->line.length))
        return false;
    const struct ps_text line = {copy_in(&block->input, note->line.bytes, note->line.length),
                                 note->line.length};
    block->items[block->count++] =
        (struct ps_block_item){{.line = line}, .is_note = true, .note_kind = note->kind};
    return true;
}

// Formatting is work that the threads can share.
static void format_lines(struct ps_block *block)
{
    struct ps_block_item *const first = block->items, *const last = first + block->resolved_count;
    for (struct ps_block_item *item = first; item < last; item++) {
        if (!item->is_note)
            ps_sample_format(&item->sample, &block->output);
        item->output_end = block->output.length;
    }
    // `output` has stopped moving, so the samples can now point into it.
    size_t start = 0;
    for (struct ps_block_item *item = first; item < last; item++) {
        if (!item->is_note)
            item->sample.line = (struct ps_text){block->output.bytes + start, item->output_end - start - 1};
        start = item->output_end;
    }
}

static void expect(struct ps_block_item *item, const struct ps_workspace *workspace)
{
    if (!item->is_note)
        item->key = ps_workspace_expect(workspace, &item->sample);
}

void ps_block_resolve(struct ps_block *block, struct ps_workspace *workspace, bool formats_lines)
{
    struct ps_block_item *const first = block->items, *const end = first + block->count, *item = first;
    struct ps_block_item *ahead = first;
    while (ahead < end && ahead < first + LOOKAHEAD)
        expect(ahead++, workspace);
    for (; item < end; item++) {
        if (ahead < end)
            expect(ahead++, workspace);
        if (item->is_note)
            continue;
        if (!ps_workspace_resolve(workspace, &item->sample, item->key, &item->resolved, &block->failure))
            break;
        __builtin_prefetch(item->resolved.chain);
    }
    block->resolved_count = (uint32_t)(item - first);
    // By now the chains have been fetched from memory.
    for (struct ps_block_item *done = first; done < item; done++)
        if (!done->is_note)
            ps_chain_give(done->resolved.chain, &done->sample);
    block->has_filled_workspace = ps_workspace_is_full(workspace);
    if (formats_lines)
        format_lines(block);
}
