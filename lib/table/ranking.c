// Putting rows in order.
#include "profstream/table/ranking.h"

#include "profstream/base/alloc.h"

void ps_ranking_add(struct ps_ranking *ranking, struct ps_ranked row)
{
    ranking->rows = ps_grow(ranking->rows, &ranking->capacity, ranking->count + 1, sizeof row);
    ranking->rows[ranking->count++] = row;
}

static int compare_rows(const void *left, const void *right)
{
    const struct ps_ranked *a = left, *b = right;
    if (a->group != b->group)
        return PS_COMPARE(a->group, b->group);
    return a->count != b->count ? PS_COMPARE(b->count, a->count) : ps_text_compare(a->name, b->name);
}

void ps_ranking_sort(struct ps_ranking *ranking)
{
    ps_sort(ranking->rows, ranking->count, sizeof *ranking->rows, compare_rows);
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
