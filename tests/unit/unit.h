// What every unit test needs: cmocka with the headers that must precede it, and checks on our own types.
#ifndef PROFSTREAM_TESTS_UNIT_H
#define PROFSTREAM_TESTS_UNIT_H

#include "../support/random.h"
#include "profstream/base/alloc.h"
#include "profstream/base/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

static inline void assert_text_equal(struct ps_text got, struct ps_text wanted)
{
    if (!ps_text_equal(got, wanted))
        fail_msg("got '%.*s', wanted '%.*s'", PS_QUOTE(got), PS_QUOTE(wanted));
}

#define assert_text_is(got, string) assert_text_equal(got, ps_text_of(string))

#endif
