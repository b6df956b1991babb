// Putting rows in order.
#include "profstream/table/ranking.h"

#include "profstream/base/alloc.h"
#include "profstream/base/radix.h"

void ps_ranking_add(struct ps_ranking *ranking, struct ps_ranked row)
{
    ranking->rows = ps_grow(ranking->rows, &ranking->capacity, ranking->count + 1, sizeof row);
    ranking->rows[ranking->count++] = row;
}

static bool read_key(const void *item, size_t index, uint64_t *part)
{
    const struct ps_ranked *row = item;
    if (index >= 2)
        return ps_text_key(row->name, index - 2, part);
    *part = index == 0 ? row->group : ~row->count;
    return true;
}

void ps_ranking_sort(struct ps_ranking *ranking)
{
    ps_radix_sort(ranking->rows, ranking->count, sizeof *ranking->rows, read_key);
}

struct ps_ranking ps_ranking_group(const struct ps_ranking *ranking, uint64_t group)
{
    size_t first = 0, end = ranking->count;
    while (first < end) {
        const size_t middle = (first + end) / 2;
        if (ranking->rows[middle].group < group)
            first = middle + 1;
        else
            end = middle;
    }
    while (end < ranking->count && ranking->rows[end].group == group)
        end++;
    return (struct ps_ranking){.rows = end > first ? ranking->rows + first : NULL, .count = end - first};
}
