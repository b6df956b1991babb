// The decoder's cache of instruction heads changes no result.
#include "profstream/x86/decode.h"

#include "../support/random.h"
#include "unit.h"

#include <string.h>

static void check_same(const struct ps_instruction *a, const struct ps_instruction *b)
{
    assert_int_equal(a->length, b->length);
    assert_int_equal(a->operation, b->operation);
    assert_int_equal(a->destination, b->destination);
    assert_int_equal(a->constant, b->constant);
    assert_int_equal(a->source.kind, b->source.kind);
    assert_int_equal(a->source.base, b->source.base);
    assert_int_equal(a->source.index, b->source.index);
    assert_int_equal(a->source.value, b->source.value);
}

// The cache is not used when no more bytes are given than the longest instruction has.
static void check_random_code(uint32_t bits)
{
    struct ps_decoder *decoder = ps_decoder_create(bits);
    uint64_t seed = bits;
    uint8_t bytes[2 * PS_X86_LONGEST];
    for (int round = 0; round < 200000; round++) {
        // Each head comes several times, with other numbers after it.
        for (size_t i = round % 4 ? 1 + random_below(&seed, 3) : 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)random_below(&seed, 256);
        struct ps_instruction cached, plain;
        const bool is_valid = ps_decode(decoder, bytes, PS_X86_LONGEST, 0x401000, &plain);
        assert_int_equal(ps_decode(decoder, bytes, sizeof bytes, 0x401000, &cached), is_valid);
        if (is_valid)
            check_same(&cached, &plain);
    }
    ps_decoder_destroy(decoder);
}

TEST(random_code_decodes_alike_with_and_without_the_cache)
{
    check_random_code(32);
    check_random_code(64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_code_decodes_alike_with_and_without_the_cache)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
