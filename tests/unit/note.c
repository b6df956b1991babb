// Reading and writing `#` lines.
#include "profstream/stream/note.h"
#include "unit.h"

static struct ps_note parse(const char *line)
{
    struct ps_note note;
    assert_true(ps_note_parse(ps_text_of(line), &note, &(struct ps_error){0}));
    return note;
}

static void check_string(const struct ps_note *note, const char *key, const char *wanted)
{
    char *value = ps_note_string(note, key);
    assert_text_is(ps_text_of(value), wanted);
    free(value);
}

TEST(keys_come_in_any_order_and_a_missing_one_changes_nothing)
{
    const struct ps_note note = parse("#span us=0x10  later=x ticks=010");
    uint64_t ticks = 0, us = 0, frames = 99;
    assert_int_equal(note.kind, PS_NOTE_SPAN);
    assert_true(ps_note_number(&note, "ticks", &ticks) && ps_note_number(&note, "us", &us));
    assert_false(ps_note_number(&note, "frames", &frames));
    assert_true(ticks == 10 && us == 16 && frames == 99);
    assert_int_equal(parse("#spanner ticks=x").kind, PS_NOTE_OTHER);
}

TEST(a_label_runs_to_the_end_undecoded_and_hides_no_key)
{
    const struct ps_note note = parse("#function start=0x10 label=operator%20 end=5 (0x10)");
    check_string(&note, "label", "operator%20 end=5 (0x10)");
    assert_null(ps_note_value(&note, "end").bytes);
}

TEST(every_byte_of_a_value_comes_back)
{
    char bytes[256] = {0};
    for (int i = 1; i < 256; i++)
        bytes[i - 1] = (char)i;
    struct ps_note_draft draft = ps_note_start(PS_NOTE_MODULE);
    ps_note_add_text(&draft, "path", ps_text_of(bytes));
    const char *line = ps_buffer_string(&draft.line);
    assert_null(strpbrk(line, "\t\r\n\033"));
    const struct ps_note note = parse(line);
    check_string(&note, "path", bytes);
    ps_buffer_free(&draft.line);
}

TEST(a_stray_percent_sign_stays_and_a_nul_does_not)
{
    const struct ps_note note = parse("#module name=%zz%41%00%4");
    check_string(&note, "name", "%zzA?%4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_come_in_any_order_and_a_missing_one_changes_nothing),
        cmocka_unit_test(a_label_runs_to_the_end_undecoded_and_hides_no_key),
        cmocka_unit_test(every_byte_of_a_value_comes_back),
        cmocka_unit_test(a_stray_percent_sign_stays_and_a_nul_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
