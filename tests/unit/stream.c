// Properties of the stream, on seeded random samples.
#include "profstream/stream/stream.h"
#include "unit.h"

enum { MAX_WORDS = 8 };

struct made {
    struct ps_sample sample;
    uint64_t words[MAX_WORDS];
    uint32_t offsets[MAX_WORDS];
};

static void make_words(uint64_t *seed, struct made *made)
{
    made->sample.word_count = random_below(seed, MAX_WORDS + 1);
    made->sample.words = made->words;
    made->sample.offsets = random_below(seed, 2) ? made->offsets : NULL;
    for (size_t i = 0; i < made->sample.word_count; i++) {
        made->words[i] = random_any_width(seed);
        made->offsets[i] = random_below(seed, 4) ? (uint32_t)random_any_width(seed) : PS_NO_OFFSET;
    }
}

static void make_sample(uint64_t *seed, struct made *made)
{
    static const char *const modules[] = {NULL, "a.dll", "-", "c++%20+0x1.dll"};
    static const char *const stacks[] = {NULL, "FUN_00401000", "a b (0x1);[c.dll]"};
    static const char *const extras[] = {NULL, "\t", "\tx\ty z"};
    struct ps_sample *sample = &made->sample;
    *sample = (struct ps_sample){.tick = random_any_width(seed)};
    sample->time_us = random_any_width(seed);
    sample->frame = random_below(seed, 4) ? random_any_width(seed) : PS_NO_FRAME;
    sample->tid = (uint32_t)random_any_width(seed);
    sample->flags = random_any_width(seed) >> (64 - 2 * 26);
    sample->ip = random_any_width(seed);
    sample->module = ps_text_of(modules[random_below(seed, PS_COUNT(modules))]);
    sample->module_offset = sample->module.length ? random_any_width(seed) : 0;
    sample->stack = ps_text_of(stacks[random_below(seed, PS_COUNT(stacks))]);
    sample->dropped = sample->stack.length ? (uint32_t)random_any_width(seed) : 0;
    sample->extra = ps_text_of(extras[random_below(seed, PS_COUNT(extras))]);
    make_words(seed, made);
}

static uint32_t offset_of(const struct ps_sample *sample, size_t index)
{
    return sample->offsets ? sample->offsets[index] : PS_NO_OFFSET;
}

static bool compare_with_next_made(void *seed, const struct ps_sample *got, struct ps_error *error)
{
    (void)error;
    struct made made;
    make_sample(seed, &made);
    const struct ps_sample *wanted = &made.sample;
    assert_true(got->tick == wanted->tick && got->time_us == wanted->time_us && got->frame == wanted->frame);
    assert_true(got->tid == wanted->tid && got->flags == wanted->flags && got->ip == wanted->ip);
    assert_true(got->module_offset == wanted->module_offset && got->dropped == wanted->dropped);
    assert_text_equal(got->module, wanted->module);
    assert_text_equal(got->stack, wanted->stack);
    assert_text_equal(got->extra, wanted->extra);
    assert_int_equal(got->word_count, wanted->word_count);
    for (size_t i = 0; i < wanted->word_count; i++)
        assert_true(got->words[i] == wanted->words[i] && offset_of(got, i) == offset_of(wanted, i));
    return true;
}

static struct ps_buffer write_samples(uint64_t seed, int count)
{
    struct ps_buffer text = {0};
    for (struct made made; count > 0; count--) {
        make_sample(&seed, &made);
        ps_sample_format(&made.sample, &text);
    }
    return text;
}

// Frees `text`, and returns how many samples it gave.
static uint64_t read_samples(struct ps_buffer *text, const struct ps_sink *sink, struct ps_error *error)
{
    struct ps_input input;
    uint64_t count = 0;
    ps_input_open_memory(&input, "text", ps_buffer_text(text));
    const bool ok = ps_stream_read(&input, PS_STAGE_ANY, sink, &count, error);
    assert_int_equal(ok, error->message[0] == '\0');
    ps_input_close(&input);
    ps_buffer_free(text);
    return count;
}

TEST(samples_survive_writing_and_reading)
{
    uint64_t seed = 1;
    struct ps_buffer text = write_samples(seed, 20000);
    const struct ps_sink sink = {.context = &seed, .sample = compare_with_next_made};
    assert_int_equal(read_samples(&text, &sink, &(struct ps_error){0}), 20000);
}

static bool refuse_line_2000(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    (void)context;
    return sample->source_position != 2000 || ps_fail(error, "refused");
}

TEST(a_fault_in_the_sink_has_its_line)
{
    struct ps_buffer text = write_samples(1, 3000);
    struct ps_error error = {0};
    assert_int_equal(read_samples(&text, &(struct ps_sink){.sample = refuse_line_2000}, &error), 1999);
    assert_string_equal(error.message, "text:2000: refused");
}

TEST(a_changed_byte_gives_a_sample_or_an_error_with_its_line)
{
    for (uint64_t round = 0; round < 3000; round++) {
        uint64_t seed = ~round;
        struct ps_buffer text = write_samples(round, 1);
        const size_t at = 1 + random_below(&seed, text.length - 1);
        text.bytes[at] = (char)random_next(&seed);
        struct ps_error error = {0};
        if (read_samples(&text, &(struct ps_sink){0}, &error) != 1)
            assert_true(ps_text_starts(ps_text_of(error.message), "text:1: "));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_survive_writing_and_reading),
        cmocka_unit_test(a_fault_in_the_sink_has_its_line),
        cmocka_unit_test(a_changed_byte_gives_a_sample_or_an_error_with_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
