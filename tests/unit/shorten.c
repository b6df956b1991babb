// Shortening names and trimming stacks, for text.
#include "profstream/table/shorten.h"
#include "profstream/profile/stacks/system_code.h"
#include "unit.h"

static void check_short(const char *label, size_t columns, const char *wanted)
{
    struct ps_buffer buffer = {0};
    ps_shorten(&buffer, ps_text_of(label), columns);
    assert_string_equal(ps_buffer_string(&buffer), wanted);
    ps_buffer_free(&buffer);
}

TEST(arguments_go_first_and_the_address_stays)
{
    const char *label = "Pool<std::pair<int, Mesh>>::take(Key const&) (0x401000)";
    check_short(label, 55, label);
    check_short(label, 54, "Pool<std::pair<...>>::take(Key const&) (0x401000)");
    check_short(label, 40, "Pool<...>::take(...) (0x401000)");
    check_short(label, 28, "Pool<...>::take (0x401000)");
    check_short(label, 22, "Poo...:take (0x401000)");
    check_short("Log<char, traits>::operator<<(long long) (0x10) [v2 -]", 45,
                "Log<...>::operator<<(...) (0x10) [v2 -]");
    check_short("libSDL2-2.0.so.0!SDL_Delay (0x10)", 30, "libSDL2!SDL_Delay (0x10)");
    check_short("ntdll.dll!NtDelayExecution (0x7bc0ba50)", 31, "NtDelayExecution (0x7bc0ba50)");
    check_short("libSDL2-2.0.so.0!FUN_00076230", 18, "lib...FUN_00076230");
    check_short("python311.dll!FUN_180219c20", 20, "pyth...FUN_180219c20");
    check_short("python311.dll!FUN_180219c20", 15, "...");
    check_short("FUN_00401000+0x1c4 (0x4011c4)", 26, "...+0x1c4 (0x4011c4)");
    check_short("Update (0x7bc0ba50)", 12, "Update");
    check_short("operator<<char, traits>(a, b) (0x10)", 30, "operator<<...>(...) (0x10)");
    check_short("unmatched>bracket_in_a_name", 13, "unma...a_name");
}

static void check_described(const char *description, size_t columns, const char *wanted)
{
    struct ps_buffer buffer = {0};
    ps_shorten_described(&buffer, ps_text_of("FUN_00401000"), ps_text_of(description), columns);
    assert_string_equal(ps_buffer_string(&buffer), wanted);
    ps_buffer_free(&buffer);
}

TEST(a_description_keeps_its_evidence_longest)
{
    check_described("method 2 of CTerrainTile", 39, "FUN_00401000 (method 2 of CTerrainTile)");
    check_described("method 2 of CTerrainTile", 38, "FUN_00401000 (...CTerrainTile)");
    check_described("method 2 of CTerrainTile", 30, "FUN_00401000");
    check_described("registered as \"compress\"", 38, "FUN_00401000 (...\"compress\")");
    check_described("calls inflate, fread, fclose", 38, "FUN_00401000 (calls inflate)");
    check_described("says \"Loading, and please wait\"", 36, "FUN_00401000 (says \"Loading, a...\")");
}

TEST(no_width_splits_a_character_or_is_passed)
{
    const struct ps_text label = ps_text_of("größe<描画>::描画する_😀_ändern(int) (0x401000)");
    assert_int_equal(ps_text_columns(label), 47);
    for (size_t columns = 0; columns < 60; columns++) {
        struct ps_buffer got = {0}, valid = {0};
        ps_shorten(&got, label, columns);
        ps_buffer_add_printable(&valid, ps_buffer_text(&got));
        assert_text_equal(ps_buffer_text(&got), ps_buffer_text(&valid));
        assert_true(ps_text_columns(ps_buffer_text(&got)) <= columns);
        assert_true(columns < 19 || ps_text_ends(ps_buffer_text(&got), " (0x401000)"));
        ps_buffer_free(&got);
        ps_buffer_free(&valid);
    }
}

// `program` is the exe's path.
static void check_trim(const char *program, const char *stack, const char *wanted)
{
    struct ps_system_code *system = ps_system_code_create();
    char *image = ps_format("#image module=game path=%s", program);
    const char *notes[] = {image, "#image module=libgame.so path=/usr/lib/libgame.so",
                           "#image module=D3D9.dll path=C:\\Windows\\System32\\D3D9.dll"};
    for (size_t i = 0; i < PS_COUNT(notes); i++)
        ps_system_code_note(system, &(struct ps_note){PS_NOTE_IMAGE, ps_text_of(notes[i])});
    struct ps_label_table *labels = ps_label_table_create();
    uint32_t frames[16], kept[16];
    size_t depth = 0;
    for (struct ps_text rest = ps_text_of(stack), label; ps_text_split(&rest, ';', &label);)
        frames[depth++] = ps_label_table_add(labels, label);
    struct ps_buffer got = {0};
    const size_t count = ps_stack_trim(system, labels, frames, depth, kept);
    for (size_t i = 0; i < count; i++)
        ps_buffer_format(&got, "%s%s", i ? ";" : "", ps_label_table_text(labels, frames[kept[i]]).bytes);
    assert_string_equal(ps_buffer_string(&got), wanted);
    ps_buffer_free(&got);
    ps_label_table_destroy(labels);
    ps_system_code_destroy(system);
    free(image);
}

TEST(a_stack_keeps_the_program_and_the_api_that_it_called)
{
    check_trim("/g", "ntdll.dll!run;mainCRTStartup;main;e.dll!f;KERNEL32.dll!Sleep;ntdll.dll!NtDelay",
               "main;e.dll!f;KERNEL32.dll!Sleep");
    check_trim("/g", "FUN_00001000;libc.so.6!__libc_start_main;libc.so.6!FUN_00002000;main", "main");
    check_trim("/g", "main;libc.so.6!qsort;libc.so.6!msort;compare", "main;libc.so.6!qsort;compare");
    check_trim("/g", "main;[kernelbase.dll];ntdll.dll!Alloc;ntdll.dll!grow", "main;ntdll.dll!Alloc");
    // That the time is spent in the graphics layer says more than the name of what it calls.
    check_trim("/g", "main;[d3d9.dll];ntdll.dll!Alloc;ntdll.dll!grow", "main;[d3d9.dll]");
    check_trim("/g", "ntdll.dll!run;ntdll.dll!Wait;[ntdll.dll]", "ntdll.dll!Wait");
    check_trim("/g", "main;[engine.dll];[outside game code]", "main;[engine.dll];[outside game code]");
}

TEST(the_libraries_of_an_installed_program_are_its_own)
{
    const char *stack = "main;libgame.so!a;libgame.so!b";
    check_trim("/usr/bin/other", stack, "main;libgame.so!a");
    check_trim("/usr/games/game", stack, stack);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_go_first_and_the_address_stays),
        cmocka_unit_test(a_description_keeps_its_evidence_longest),
        cmocka_unit_test(no_width_splits_a_character_or_is_passed),
        cmocka_unit_test(a_stack_keeps_the_program_and_the_api_that_it_called),
        cmocka_unit_test(the_libraries_of_an_installed_program_are_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
