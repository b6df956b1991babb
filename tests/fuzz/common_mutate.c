// Mutations that keep text readable, and so get past the parsers: whole numbers and whole lines change.
#include "fuzz.h"

#include "../support/random.h"

#include <ctype.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static bool is_in_line(char byte)
{
    return byte != '\n';
}

static bool is_in_number(char byte)
{
    return isxdigit((unsigned char)byte);
}

// Returns the run of bytes that lies around a random place, or else next after it.
static struct ps_text pick(struct ps_text text, bool (*belongs)(char), uint64_t *seed)
{
    const char *limit = text.bytes + text.length, *start = text.bytes + random_below(seed, text.length);
    while (start < limit && !belongs(*start))
        start++;
    const char *end = start;
    while (start > text.bytes && belongs(start[-1]))
        start--;
    while (end < limit && belongs(*end))
        end++;
    return ps_text_between(start, end);
}

static struct ps_buffer mutate(struct ps_text text, uint64_t *seed)
{
    static const char *const extremes[] = {"0",
                                           "1",
                                           "65536",
                                           "4294967295",
                                           "9223372036854775808",
                                           "18446744073709551615",
                                           "ffffffff",
                                           "fffffffffffffff0",
                                           "ffffffffffffffff"};
    const bool by_line = random_below(seed, 3) == 0;
    const struct ps_text old = pick(text, by_line ? is_in_line : is_in_number, seed);
    struct ps_text fresh = pick(text, by_line ? is_in_line : is_in_number, seed);
    if (!by_line && random_below(seed, 2))
        fresh = ps_text_of(extremes[random_below(seed, PS_COUNT(extremes))]);
    struct ps_buffer result = {0};
    ps_buffer_add(&result, ps_text_between(text.bytes, old.bytes));
    ps_buffer_add(&result, fresh);
    const bool inserts = by_line && random_below(seed, 2);
    if (inserts)
        ps_buffer_add_byte(&result, '\n');
    ps_buffer_add(&result, ps_text_between(old.bytes + (inserts ? 0 : old.length), text.bytes + text.length));
    return result;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned first_seed)
{
    uint64_t seed = first_seed;
    if (size > 2 && random_below(&seed, 16) == 0) {
        data[size - 1 - random_below(&seed, 2)] = (uint8_t)random_next(&seed); // a knob
        return size;
    }
    if (size <= 2 || memchr(data, '\0', PS_MIN(size - 2, 64)) || random_below(&seed, 2))
        return LLVMFuzzerMutate(data, size, max_size);
    struct ps_buffer result = mutate((struct ps_text){(const char *)data, size - 2}, &seed);
    ps_buffer_add(&result, (struct ps_text){(const char *)data + size - 2, 2});
    if (result.length <= max_size) {
        size = result.length;
        memcpy(data, result.bytes, size);
    }
    ps_buffer_free(&result);
    return size;
}
