// The radix sort and the external sort, held against qsort.
#include "profstream/base/sorter.h"
#include "unit.h"

enum { COUNT = 3000, LONGEST = 23 };

struct item {
    uint64_t number;
    size_t position, length;
    char name[LONGEST + 1];
};

static struct ps_text name_of(const struct item *item)
{
    return (struct ps_text){item->name, item->length};
}

static bool read_key(const void *record, size_t index, uint64_t *part)
{
    const struct item *item = record;
    if (index > 0)
        return ps_text_key(name_of(item), index - 1, part);
    *part = item->number;
    return true;
}

static int compare_items(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    if (a->number != b->number)
        return PS_COMPARE(a->number, b->number);
    const int order = ps_text_compare(name_of(a), name_of(b));
    return order ? order : PS_COMPARE(a->position, b->position);
}

// Many keys are equal or share a long start. The names are mostly NULs, which padding must not be taken for.
static void make_items(struct item *items, struct item *sorted)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT; i++) {
        items[i] = (struct item){.position = i, .length = random_next(&seed) % (LONGEST + 1)};
        items[i].number = i % 3 ? random_next(&seed) % 2 << 63 : random_next(&seed) >> i % 64;
        items[i].name[random_next(&seed) % LONGEST] = "\0a\xff"[random_next(&seed) % 3];
        sorted[i] = items[i];
    }
    ps_sort(sorted, COUNT, sizeof *sorted, compare_items);
}

TEST(the_radix_sort_orders_numbers_and_texts_and_is_stable)
{
    static struct item items[COUNT], sorted[COUNT];
    make_items(items, sorted);
    ps_radix_sort(items, COUNT, sizeof *items, read_key);
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(items[i].position, sorted[i].position);
}

static void check_sorter(size_t batch_records, uint64_t limit)
{
    static struct item items[COUNT], sorted[COUNT];
    make_items(items, sorted);
    struct ps_sorter *sorter =
        ps_sorter_create((struct ps_sorter_options){sizeof *items, read_key, limit, batch_records});
    for (size_t i = 0; i < COUNT; i++)
        ps_sorter_add(sorter, &items[i]);
    struct ps_spool spool = {0};
    ps_sorter_finish(sorter, &spool);
    size_t count = 0;
    for (struct item item; ps_spool_next_into(&spool, &item, sizeof item); count++)
        assert_int_equal(item.position, sorted[count].position);
    assert_int_equal(count, PS_MIN(limit, COUNT));
    ps_spool_free(&spool);
}

TEST(the_sorter_gives_the_same_records_with_any_batch_and_limit)
{
    static const size_t batches[] = {2, 7, 100, COUNT, COUNT + 1};
    static const uint64_t limits[] = {0, 1, 50, 51, 1000, UINT64_MAX};
    for (size_t i = 0; i < PS_COUNT(batches); i++)
        for (size_t k = 0; k < PS_COUNT(limits); k++)
            check_sorter(batches[i], limits[k]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_radix_sort_orders_numbers_and_texts_and_is_stable),
        cmocka_unit_test(the_sorter_gives_the_same_records_with_any_batch_and_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
