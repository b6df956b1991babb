// Making labels and taking them apart.
#include "profstream/stream/label.h"
#include "unit.h"

static void check_format(struct ps_label label, const char *wanted)
{
    struct ps_buffer buffer = {0};
    ps_label_format(&label, &buffer);
    assert_string_equal(ps_buffer_string(&buffer), wanted);
    ps_buffer_free(&buffer);
}

TEST(each_form_is_taken_apart_and_put_together_again)
{
    static const struct {
        const char *text, *module, *name;
        uint64_t start;
    } cases[] = {
        {"main (0x401000)", "", "main", 0x401000},
        {"FUN_00401000", "", "FUN_00401000", 0x401000},
        {"engine.dll!draw (0x10001050)", "engine.dll", "draw", 0x10001050},
        {"main (0x401000) [v2 0x00401130]", "", "main", 0x401000},
        {"FUN_00401000 [v2 -]", "", "FUN_00401000", 0x401000},
        {"Set::operator!= (0x10)", "", "Set::operator!=", 0x10},
        {"[thunk]:f (0x1) (0x20)", "", "[thunk]:f (0x1)", 0x20},
        {"[ntdll.dll]", "ntdll.dll", "", 0},
        {"[ntdll.dll!NtDelayExecution]", "ntdll.dll", "NtDelayExecution", 0},
        {"[outside game code]", "", "", 0},
    };
    for (size_t i = 0; i < PS_COUNT(cases); i++) {
        const struct ps_label label = ps_label_parse(ps_text_of(cases[i].text));
        assert_text_is(label.module, cases[i].module);
        assert_text_is(label.name, cases[i].name);
        assert_int_equal(label.start, cases[i].start);
        assert_int_equal(label.outside, cases[i].start == 0);
        check_format(label, cases[i].text);
    }
}

TEST(a_function_with_no_name_is_named_for_its_start)
{
    check_format((struct ps_label){.start = 0x401000}, "FUN_00401000");
    check_format((struct ps_label){.start = 0x140001000}, "FUN_140001000");
}

TEST(a_name_forges_neither_a_frame_nor_a_field)
{
    check_format((struct ps_label){.name = ps_text_of("a;b\tc\n\033"), .start = 1}, "a:b?c?? (0x1)");
    check_format((struct ps_label){.outside = true, .module = ps_text_of("a;\t")}, "[a:?]");
}

static void check_module(const char *text, const char *module)
{
    assert_true(ps_text_is(ps_label_parse(ps_text_of(text)).module, module));
}

TEST(only_the_mark_after_a_module_ends_one)
{
    check_module("Vec::operator!=(Vec const&) const (0x401000)", "");
    check_module("operator!(Flag) (0x401000)", "");
    check_module("Pool<(!true)>::take() (0x401000)", "");
    check_module("pick(decltype(!x)) (0x401000)", "");
    check_module("engine.dll!Vec::operator!=(Vec const&) const (0x401000)", "engine.dll");
    check_module("[engine (2).dll!operator!]", "engine (2).dll");
    check_module("go!.dll!main (0x401000)", "go!.dll");
    check_module("[go!.exe]", "go!.exe");
    check_module(NULL, ""); // as from a #function note with no label
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_is_taken_apart_and_put_together_again),
        cmocka_unit_test(a_function_with_no_name_is_named_for_its_start),
        cmocka_unit_test(a_name_forges_neither_a_frame_nor_a_field),
        cmocka_unit_test(only_the_mark_after_a_module_ends_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
