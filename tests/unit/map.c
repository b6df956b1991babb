// The hash table.
#include "profstream/base/map.h"
#include "unit.h"

TEST(ids_are_dense_and_values_survive_growth)
{
    enum { COUNT = 50000 };
    struct ps_map *map = ps_map_create(sizeof(uint64_t));
    for (uint64_t i = 0; i < COUNT; i++) {
        const uint64_t key = i << 32;
        *(uint64_t *)ps_map_at(map, PS_KEY(key)) += i;
    }
    assert_int_equal(ps_map_count(map), COUNT);
    for (uint32_t id = 0; id < COUNT; id++) {
        const uint64_t key = (uint64_t)id << 32, absent = key + 1;
        assert_int_equal(ps_map_find(map, PS_KEY(key)), id);
        assert_int_equal(ps_map_find(map, PS_KEY(absent)), PS_NO_ID);
        assert_int_equal(*(uint64_t *)ps_map_value(map, id), id);
        assert_text_equal(ps_map_key(map, id), PS_KEY(key));
    }
    ps_map_destroy(map);
}

TEST(keys_differ_by_length_even_if_empty_or_full_of_nuls)
{
    struct ps_map *map = ps_map_create(0);
    for (size_t i = 0; i < 6; i++) {
        bool added = false;
        assert_int_equal(ps_map_add(map, (struct ps_text){"\0\0", i % 3}, &added), i % 3);
        assert_int_equal(added, i < 3);
    }
    ps_map_destroy(map);
}

TEST(clearing_forgets_keys_and_values)
{
    struct ps_map *map = ps_map_create(sizeof(int));
    *(int *)ps_map_at(map, ps_text_of("old")) = 7;
    ps_map_clear(map);
    assert_int_equal(ps_map_find(map, ps_text_of("old")), PS_NO_ID);
    assert_int_equal(*(int *)ps_map_at(map, ps_text_of("new")), 0);
    assert_string_equal(ps_map_key(map, 0).bytes, "new");
    ps_map_destroy(map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_are_dense_and_values_survive_growth),
        cmocka_unit_test(keys_differ_by_length_even_if_empty_or_full_of_nuls),
        cmocka_unit_test(clearing_forgets_keys_and_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
