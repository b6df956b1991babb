// The vector digit routines agree with their scalar twins, and both with the C library.
#include "profstream/base/digits.h"
#include "unit.h"

#include <inttypes.h>
#include <stdio.h>

static void check_value(uint64_t value)
{
    char wanted[PS_DIGITS_ROOM], got[PS_DIGITS_ROOM];
    uint64_t back = 0;
    snprintf(wanted, sizeof wanted, "%" PRIu64, value);
    assert_text_is(ps_text_between(got, ps_put_decimal(got, value)), wanted);
    assert_text_is(ps_text_between(got, ps_put_decimal_scalar(got, value)), wanted);
    assert_ptr_equal(ps_scan_decimal(wanted, &back), wanted + strlen(wanted));
    assert_int_equal(back, value);
    snprintf(wanted, sizeof wanted, "%" PRIx64, value);
    assert_text_is(ps_text_between(got, ps_put_hex(got, value)), wanted);
    assert_text_is(ps_text_between(got, ps_put_hex_scalar(got, value)), wanted);
    assert_ptr_equal(ps_scan_hex(wanted, &back), wanted + strlen(wanted));
    assert_int_equal(back, value);
    snprintf(wanted, sizeof wanted, "%08" PRIx32, (uint32_t)value);
    assert_text_is(ps_text_between(got, ps_put_hex8(got, (uint32_t)value)), wanted);
    assert_text_is(ps_text_between(got, ps_put_hex8_scalar(got, (uint32_t)value)), wanted);
}

TEST(numbers_beside_each_power_are_spelled_and_read_back)
{
    uint64_t power_of_ten = 1;
    for (int i = 0; i < 64; i++, power_of_ten *= 10)
        for (uint64_t step = 0; step < 3; step++) {
            check_value((UINT64_C(1) << i) + step - 1);
            check_value(power_of_ten + step - 1);
        }
    check_value(UINT64_MAX);
}

TEST(random_numbers_are_spelled_and_read_back)
{
    uint64_t seed = 1;
    for (int i = 0; i < 50000; i++)
        check_value(random_any_width(&seed));
}

TEST(lists_of_like_and_unlike_widths_are_spelled)
{
    uint64_t seed = 2, values[6];
    for (size_t round = 0; round < 50000; round++) {
        char wanted[PS_COUNT(values) * PS_DIGITS_ROOM] = "", got[sizeof wanted];
        const size_t count = round % (PS_COUNT(values) + 1);
        for (size_t i = 0; i < count; i++) {
            const uint64_t other = random_any_width(&seed);
            values[i] = i == 0 || other % 5 == 0 ? other : values[i - 1] + other % 3 - 1;
            snprintf(wanted + strlen(wanted), PS_DIGITS_ROOM, "%" PRIx64 ",", values[i]);
        }
        assert_text_is(ps_text_between(got, ps_put_hex_list(got, values, count)), wanted);
        assert_text_is(ps_text_between(got, ps_put_hex_list_scalar(got, values, count)), wanted);
    }
}

static void check_scan(const char *text)
{
    uint64_t fast = 0, slow = 0;
    const char *end = ps_scan_decimal(text, &fast);
    assert_ptr_equal(end, ps_scan_decimal_scalar(text, &slow));
    assert_true(!end || fast == slow);
    end = ps_scan_hex(text, &fast);
    assert_ptr_equal(end, ps_scan_hex_scalar(text, &slow));
    assert_true(!end || fast == slow);
}

static size_t check_pairs(const char *text, size_t width, size_t most)
{
    uint64_t fast[6], slow[6];
    const size_t count = ps_scan_hex_pairs(text, width, fast, most);
    assert_int_equal(count, ps_scan_hex_pairs_scalar(text, width, slow, most));
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(fast[i], strtoull(text + i * (width + 1), NULL, 16));
        assert_int_equal(fast[i], slow[i]);
    }
    return count;
}

TEST(pairs_are_read_up_to_the_first_that_is_damaged)
{
    for (size_t width = 1; width <= 8; width++) {
        char whole[80] = "", text[sizeof whole];
        for (size_t i = 0; i < 5; i++)
            snprintf(whole + i * (width + 1), width + 2, "%.*s,", (int)width, &"f0A19bC2d3E48"[i]);
        assert_int_equal(check_pairs(whole, width, 6), width < 8 ? 4 : 0);
        assert_int_equal(check_pairs(whole, width, 3), width < 8 ? 2 : 0);
        for (size_t place = 0; place < strlen(whole); place++)
            for (int byte = 0; byte < 256; byte++) {
                memcpy(text, whole, sizeof text);
                text[place] = (char)byte;
                check_pairs(text, width, 6);
            }
    }
}

TEST(a_byte_is_found_at_any_place)
{
    for (int place = 0; place < 64; place++) {
        char text[64] = {[40] = '\t'};
        text[place] = '\t';
        const uint64_t wanted = UINT64_C(1) << place | UINT64_C(1) << 40;
        assert_int_equal(ps_find_in_64(text, '\t'), wanted);
        assert_int_equal(ps_find_in_64_scalar(text, '\t'), wanted);
    }
}

TEST(scans_agree_with_any_byte_at_any_place)
{
    static const char runs[][32] = {"1234567890123456789012", "0000000000000000000019",
                                    "aBcDeF0123456789AbCdEf"};
    for (size_t run = 0; run < PS_COUNT(runs); run++)
        for (size_t place = 0; place < strlen(runs[run]); place++)
            for (int byte = 0; byte < 256; byte++) {
                char text[sizeof runs[0]];
                memcpy(text, runs[run], sizeof text);
                text[place] = (char)byte;
                check_scan(text);
            }
}

TEST(a_number_past_64_bits_is_refused)
{
    static const char decimal[32] = "18446744073709551616", hex[32] = "10000000000000000";
    uint64_t value = 0;
    assert_null(ps_scan_decimal(decimal, &value));
    assert_null(ps_scan_hex(hex, &value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_beside_each_power_are_spelled_and_read_back),
        cmocka_unit_test(random_numbers_are_spelled_and_read_back),
        cmocka_unit_test(lists_of_like_and_unlike_widths_are_spelled),
        cmocka_unit_test(scans_agree_with_any_byte_at_any_place),
        cmocka_unit_test(pairs_are_read_up_to_the_first_that_is_damaged),
        cmocka_unit_test(a_byte_is_found_at_any_place),
        cmocka_unit_test(a_number_past_64_bits_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
