// Putting a stack table's stacks in the byte order of their text, without formatting them.
//
// A stack's text is made of pieces: `main;Draw` of `main;` and `Draw`. No label holds a `;`, so stacks sort
// as their lists of pieces do. The pieces are ranked once, and the stacks are then sorted by those ranks.
#include "profstream/profile/stacks/stack_table.h"

#include "profstream/base/alloc.h"
#include "profstream/base/radix.h"
#include "profstream/table/ranking.h"

struct line {
    const uint32_t *ranks, *frames;
    size_t depth;
    uint32_t thread_rank, id;
};

static uint32_t piece_at(const struct line *line, size_t index)
{
    return 2 * line->frames[index] + (index + 1 < line->depth);
}

// Ranks the pieces that are marked in `ranks`. Piece 2N is label N alone, and 2N + 1 has a `;` after it.
static void rank_pieces(const struct ps_label_table *labels, uint32_t *ranks)
{
    struct ps_buffer texts = {0};
    for (uint32_t label = 0; label < ps_label_table_count(labels); label++) {
        ps_buffer_add(&texts, ps_label_table_text(labels, label));
        ps_buffer_add_byte(&texts, ';');
    }
    struct ps_ranking pieces = {0};
    const char *text = texts.bytes;
    for (uint32_t label = 0; label < ps_label_table_count(labels); label++) {
        const size_t length = ps_label_table_text(labels, label).length;
        for (uint32_t piece = 2 * label; piece <= 2 * label + 1; piece++)
            if (ranks[piece])
                ps_ranking_add(&pieces, (struct ps_ranked){.name = {text, length + piece % 2}, .id = piece});
        text += length + 1;
    }
    ps_ranking_sort(&pieces);
    for (uint32_t rank = 0; rank < pieces.count; rank++)
        ranks[pieces.rows[rank].id] = rank;
    free(pieces.rows);
    ps_buffer_free(&texts);
}

static bool read_key(const void *item, size_t index, uint64_t *part)
{
    const struct line *line = item;
    *part = index == 0 ? line->thread_rank : line->ranks[piece_at(line, index - 1)];
    return index < line->depth;
}

uint32_t *ps_stack_table_order(const struct ps_stack_table *table, const struct ps_label_table *labels,
                               const struct ps_overview *overview)
{
    const uint32_t count = ps_stack_table_count(table);
    struct line *lines = ps_alloc(count, sizeof *lines);
    uint32_t *ranks = ps_alloc(ps_label_table_count(labels), 2 * sizeof *ranks);
    for (uint32_t id = 0; id < count; id++) {
        const struct ps_stack stack = ps_stack_table_stack(table, id);
        const uint32_t rank = overview ? ps_overview_rank(overview, stack.thread) : stack.thread;
        lines[id] = (struct line){ranks, stack.frames, stack.depth, rank, id};
        for (size_t i = 0; i < stack.depth; i++)
            ranks[piece_at(&lines[id], i)] = true;
    }
    rank_pieces(labels, ranks);
    ps_radix_sort(lines, count, sizeof *lines, read_key);
    uint32_t *ids = ps_alloc(count, sizeof *ids);
    for (uint32_t i = 0; i < count; i++)
        ids[i] = lines[i].id;
    free(ranks);
    free(lines);
    return ids;
}
