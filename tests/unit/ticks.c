// The buffer of ticks: which ticks and notes a save holds, and where late samples and modules go.
#include "unit.h"

#include "../../lib/record/recording.h"
#include "../../lib/record/ticks.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { STREAM_BYTES = 2048 };

struct flight {
    char path[32];
    struct ps_record_options options;
    struct ps_record_summary summary;
    struct ps_ticks *ticks;
};

static void take_off(struct flight *flight, uint64_t span_us, size_t limit_bytes)
{
    *flight = (struct flight){.path = "/tmp/ticks-XXXXXX"};
    assert_int_equal(close(mkstemp(flight->path)), 0);
    flight->options = (struct ps_record_options){
        .output_path = flight->path, .hz = 100, .last_us = span_us, .buffer_bytes = limit_bytes};
    flight->ticks = ps_ticks_open(&flight->options, &flight->summary, &(struct ps_error){0});
    assert_non_null(flight->ticks);
}

static void tick(struct flight *flight, uint64_t clock_us, const char *notes, const char *sample)
{
    struct ps_tick_lines lines = {.clock_us = clock_us, .sample_count = *sample != 0};
    ps_buffer_add_string(&lines.notes, notes);
    ps_buffer_add_string(&lines.samples, sample);
    ps_ticks_add(flight->ticks, &lines);
    ps_ticks_seal(flight->ticks);
    ps_buffer_free(&lines.notes);
    ps_buffer_free(&lines.samples);
}

static uint64_t save(struct flight *flight)
{
    return ps_ticks_release(flight->ticks);
}

static void read_stream(struct flight *flight, char written[STREAM_BYTES])
{
    save(flight);
    assert_true(ps_ticks_close(flight->ticks, &(struct ps_error){0}));
    FILE *file = fopen(flight->path, "r");
    assert_non_null(file);
    written[fread(written, 1, STREAM_BYTES - 1, file)] = 0;
    fclose(file);
    unlink(flight->path);
}

static void land(struct flight *flight, const char *wanted)
{
    char written[STREAM_BYTES];
    read_stream(flight, written);
    assert_string_equal(written, wanted);
}

TEST(a_save_has_the_threads_and_modules_that_its_samples_saw)
{
    struct flight flight;
    take_off(&flight, 10, 1 << 20);
    tick(&flight, 0,
         "#profstream 1\n#capture main=1\n#module base=0x1000 size=0x1000 name=a\n"
         "#module base=0x2000 size=0x2000 name=b\n#thread tid=1\n#thread tid=2\n#thread tid=3\n",
         "old\n");
    tick(&flight, 10, "#thread tid=1 name=main\n#exit tid=2 tick=1\n", "old\n");
    tick(&flight, 20, "#module base=0x3000 size=0x1000 name=c\n", "first\n");
    tick(&flight, 30, "#module base=0x3000 size=0x1000 name=d\n#exit tid=3 tick=3\n", "second\n");
    land(&flight, "#profstream 1\n#capture main=1\n#module base=0x1000 size=0x1000 name=a\n#thread tid=3\n"
                  "#thread tid=1 name=main\n#module base=0x3000 size=0x1000 name=c\nfirst\n"
                  "#module base=0x3000 size=0x1000 name=d\n#exit tid=3 tick=3\nsecond\n");
    assert_int_equal(flight.summary.kept, 2);
    assert_int_equal(flight.summary.cut_to_us, 0);
}

TEST(a_save_has_the_start_of_its_first_frame_and_only_its_own_waits)
{
    struct flight flight;
    take_off(&flight, 10, 1 << 20);
    tick(&flight, 0, "#profstream 1\n#frames call=a!b tid=1\n", "#frame number=1 us=0\n#wait tick=0\nold\n");
    tick(&flight, 10, "", "#frame number=2 us=3\n#frame number=3 us=5\n#wait tick=1\nold\n");
    tick(&flight, 20, "", "#frame number=4 us=12\n#wait tick=2\nfirst\n");
    tick(&flight, 30, "", "#frame number=5 us=22\nsecond\n");
    land(&flight, "#profstream 1\n#frames call=a!b tid=1\n#frame number=3 us=5\n#frame number=4 us=12\n"
                  "#wait tick=2\nfirst\n#frame number=5 us=22\nsecond\n");
}

TEST(an_earlier_capture_leaves_no_note_behind)
{
    struct flight flight;
    take_off(&flight, 5, 1 << 20);
    tick(&flight, 0, "#profstream 1\n#capture main=1\n#thread tid=1\n", "old\n");
    tick(&flight, 10, "#profstream 1\n#capture main=2\n", "new\n");
    land(&flight, "#profstream 1\n#capture main=2\nnew\n");
}

TEST(a_save_goes_on_from_the_last_unless_there_is_a_gap)
{
    struct flight flight;
    take_off(&flight, 10, 1 << 20);
    tick(&flight, 0, "#profstream 1\n#thread tid=1\n", "a\n");
    tick(&flight, 7, "", "b\n");
    assert_int_equal(save(&flight), 7);
    assert_int_equal(save(&flight), 0);
    tick(&flight, 20, "#thread tid=2\n", "c\n");
    save(&flight);
    tick(&flight, 30, "", "lost\n");
    tick(&flight, 50, "", "d\n");
    land(&flight, "#profstream 1\n#thread tid=1\na\nb\n#thread tid=2\nc\n"
                  "#profstream 1\n#thread tid=1\n#thread tid=2\nd\n");
}

TEST(empty_ticks_push_no_sample_out)
{
    struct flight flight;
    take_off(&flight, 10, 1 << 20);
    tick(&flight, 0, "#profstream 1\n", "a\n");
    tick(&flight, 100, "", "");
    land(&flight, "#profstream 1\na\n");
}

TEST(a_long_run_leaves_no_more_than_a_short_one)
{
    struct flight flight;
    take_off(&flight, UINT64_MAX, 1);
    tick(&flight, 0, "#profstream 1\n", "old\n");
    for (unsigned i = 1; i <= 100000; i++) {
        char *notes = ps_format("#thread tid=%u\n#exit tid=%u\n#module base=%u size=2\n#frame number=%u\n", i,
                                i - 1, i % 2, i);
        tick(&flight, i, notes, "new\n");
        free(notes);
    }
    land(&flight, "#profstream 1\n#thread tid=100000\n#module base=0 size=2\n#frame number=100000\nnew\n");
    assert_true(flight.summary.cut_to_us > 0);
}

static void load(struct ps_recording *recording, const char *name, uint64_t base)
{
    const struct ps_module module = {.base = base, .size = 0x1000, .name = name};
    assert_true(ps_recording_module(recording, &module, true, &(struct ps_error){0}));
}

TEST(a_module_goes_before_the_open_ticks_unless_it_takes_the_place_of_another)
{
    struct flight flight;
    take_off(&flight, 0, 1 << 20);
    struct ps_recording *recording = ps_recording_create(&flight.options, flight.ticks, &flight.summary);
    ps_recording_begin(recording, &(struct ps_recorded_program){.bits = 64, .memory = -1});
    load(recording, "old", 0x1000);
    struct ps_thread_record threads[3] = {0};
    ps_recording_start_tick(recording, 100, NULL);
    ps_recording_thread(recording, &threads[0],
                        &(struct ps_thread_state){.tid = 1, .is_sampled = true, .ip = 0x1001});
    ps_recording_thread(recording, &threads[1], &(struct ps_thread_state){.tid = 2, .is_late = true});
    ps_recording_thread(recording, &threads[2], &(struct ps_thread_state){.tid = 3, .is_late = true});
    ps_recording_end_tick(recording);
    load(recording, "extra", 0x5000);
    load(recording, "new", 0x1000);
    ps_recording_late_thread(recording, &threads[1],
                             &(struct ps_thread_state){.tid = 2, .is_sampled = true, .ip = 0x5002});
    ps_recording_late_thread(recording, &threads[2],
                             &(struct ps_thread_state){.tid = 3, .is_sampled = true, .ip = 0x1003});
    for (size_t i = 0; i < 3; i++)
        ps_thread_record_close(&threads[i]);
    flight.summary.cpu_us = 30;
    flight.summary.held_us = 4;
    ps_recording_finish(recording, false);
    ps_recording_destroy(recording);

    char written[STREAM_BYTES];
    read_stream(&flight, written);
    const char *const in_order[] = {"name=old",    "name=extra", "\t1\t-\t", "old+0x1\t",  "\t2\t-\t",
                                    "extra+0x2\t", "\t3\td\t",   "name=new", " cost_us=34"};
    const char *rest = written;
    for (size_t i = 0; rest && i < sizeof in_order / sizeof *in_order; i++)
        rest = strstr(rest, in_order[i]);
    assert_non_null(rest);
}

TEST(code_that_is_generated_where_a_module_was_is_doubtful)
{
    struct flight flight;
    take_off(&flight, 0, 1 << 20);
    struct ps_recording *recording = ps_recording_create(&flight.options, flight.ticks, &flight.summary);
    // Generated code that cannot be read is doubtful too, so this process has memory.
    const int memory = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    ps_recording_begin(recording, &(struct ps_recorded_program){.bits = 64, .memory = memory});
    load(recording, "gone", 0x1000);
    ps_recording_set_code(recording, &(struct ps_code_range){0x1000, 0x3000, true}, 1);
    ps_recording_start_tick(recording, 100, NULL);
    const uint64_t places[][2] = {{0x1001, 0}, {0x2002, 0x1002}, {0x2003, 0x2003}}; // the IP and its caller
    for (uint32_t i = 0; i < 3; i++) {
        struct ps_thread_record thread = {0};
        const struct ps_stack_copy stack = {
            {(const char *)&places[i][1], 8}, 0x9000, .keeps_anonymous_code = true};
        ps_recording_thread(
            recording, &thread,
            &(struct ps_thread_state){i + 1, .is_sampled = true, .ip = places[i][0], .stack = stack});
        ps_thread_record_close(&thread);
    }
    ps_recording_end_tick(recording);
    ps_recording_destroy(recording);
    close(memory);

    char written[STREAM_BYTES];
    read_stream(&flight, written);
    assert_non_null(strstr(written, "\t1\td\t"));
    assert_non_null(strstr(written, "\t2\td\t"));
    assert_non_null(strstr(written, "\t3\t-\t"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_save_has_the_threads_and_modules_that_its_samples_saw),
        cmocka_unit_test(a_save_has_the_start_of_its_first_frame_and_only_its_own_waits),
        cmocka_unit_test(an_earlier_capture_leaves_no_note_behind),
        cmocka_unit_test(a_save_goes_on_from_the_last_unless_there_is_a_gap),
        cmocka_unit_test(empty_ticks_push_no_sample_out),
        cmocka_unit_test(a_long_run_leaves_no_more_than_a_short_one),
        cmocka_unit_test(a_module_goes_before_the_open_ticks_unless_it_takes_the_place_of_another),
        cmocka_unit_test(code_that_is_generated_where_a_module_was_is_doubtful),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
