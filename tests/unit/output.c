// Files that appear whole or not at all.
#include "profstream/base/output.h"
#include "profstream/base/input.h"
#include "unit.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void begin(struct ps_output *output, const char *path, const char *content)
{
    assert_true(ps_output_open_file(output, path, &(struct ps_error){0}));
    ps_buffer_add_string(&output->buffer, content);
}

// Each test starts in a folder of its own, where the file `out` holds "old".
static int enter_folder(void **state)
{
    const char *parent = getenv("TMPDIR");
    *state = ps_format("%s/profstream-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(*state) || chdir(*state) != 0)
        return -1;
    struct ps_output output;
    begin(&output, "out", "old");
    return ps_output_close(&output, &(struct ps_error){0}) ? 0 : -1;
}

// Fails if the test left any other file behind.
static int leave_folder(void **state)
{
    const bool clean = unlink("out") == 0 && rmdir(*state) == 0;
    free(*state);
    return clean ? 0 : -1;
}

static void assert_out_holds(const char *wanted)
{
    struct ps_input input;
    struct ps_error error = {0};
    assert_true(ps_input_open(&input, "out", &error) && ps_input_fill(&input, SIZE_MAX, &error));
    assert_text_is(ps_input_bytes(&input), wanted);
    ps_input_close(&input);
}

TEST(the_old_file_stays_until_the_close)
{
    struct ps_output output;
    begin(&output, "out", "new");
    assert_true(ps_output_flush(&output, &(struct ps_error){0}));
    assert_out_holds("old");
    assert_true(ps_output_close(&output, &(struct ps_error){0}));
    assert_out_holds("new");
}

TEST(abandoning_keeps_the_old_file)
{
    struct ps_output output;
    begin(&output, "out", "new");
    assert_true(ps_output_flush(&output, &(struct ps_error){0}));
    ps_output_abandon(&output);
    assert_out_holds("old");
}

TEST(a_failed_write_keeps_the_old_file)
{
    struct ps_output output;
    struct ps_error error = {0};
    struct rlimit before;
    begin(&output, "out", "too long");
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, before.rlim_max});
    const bool closed = ps_output_close(&output, &error);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_false(closed);
    assert_string_equal(error.message, "out: cannot write: File too large");
    assert_out_holds("old");
}

TEST(a_link_and_the_mode_are_kept)
{
    struct ps_output output;
    struct stat status = {0};
    assert_true(chmod("out", 0640) == 0 && symlink("out", "link") == 0);
    begin(&output, "link", "new");
    assert_true(ps_output_close(&output, &(struct ps_error){0}));
    assert_out_holds("new");
    assert_true(unlink("link") == 0 && stat("out", &status) == 0);
    assert_int_equal(status.st_mode & 0777, 0640);
}

TEST(a_missing_folder_is_reported_at_the_start)
{
    struct ps_output output;
    struct ps_error error = {0};
    assert_false(ps_output_open_file(&output, "absent/out", &error));
    assert_string_equal(error.message, "absent/out: No such file or directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_old_file_stays_until_the_close, enter_folder, leave_folder),
        cmocka_unit_test_setup_teardown(abandoning_keeps_the_old_file, enter_folder, leave_folder),
        cmocka_unit_test_setup_teardown(a_failed_write_keeps_the_old_file, enter_folder, leave_folder),
        cmocka_unit_test_setup_teardown(a_link_and_the_mode_are_kept, enter_folder, leave_folder),
        cmocka_unit_test_setup_teardown(a_missing_folder_is_reported_at_the_start, enter_folder,
                                        leave_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
