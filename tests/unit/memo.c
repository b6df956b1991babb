// The memo.
#include "profstream/base/memo.h"
#include "unit.h"

TEST(numbers_survive_growth_even_if_hashes_share_their_low_bits)
{
    enum { COUNT = 3000 };
    struct ps_memo memo = {0};
    for (uint32_t i = 0; i < COUNT; i++) {
        assert_int_equal(ps_memo_find(&memo, (uint64_t)i << 8), PS_NO_ID);
        ps_memo_add(&memo, (uint64_t)i << 8, i);
    }
    for (uint32_t i = 0; i < COUNT; i++)
        assert_int_equal(ps_memo_find(&memo, (uint64_t)i << 8), i);
    ps_memo_free(&memo);
}

TEST(clearing_forgets_every_hash_whether_there_were_many_or_few)
{
    struct ps_memo memo = {0};
    for (uint32_t count = 1000; count > 0; count /= 10) {
        for (uint32_t i = 0; i < count; i++)
            ps_memo_add(&memo, i, count);
        assert_int_equal(ps_memo_find(&memo, 0), count);
        ps_memo_clear(&memo);
        for (uint32_t i = 0; i < count; i++)
            assert_int_equal(ps_memo_find(&memo, i), PS_NO_ID);
    }
    ps_memo_free(&memo);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_survive_growth_even_if_hashes_share_their_low_bits),
        cmocka_unit_test(clearing_forgets_every_hash_whether_there_were_many_or_few),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
