// Frames are told apart among reports of drawing, in each style and at each pace.
#include "unit.h"

#include "../../lib/record/frames/drawing.h"

enum { WIDTH = 640, HEIGHT = 480, FRAMES = 200, STUTTER_US = 100000 };

struct style {
    int32_t fills, strips, sprites;
    uint64_t step_us, pause_us; // between reports, and after a frame's last
    int32_t stutter_report;     // before which one frame in fifty is held up
};

struct player {
    struct ps_drawing drawing;
    uint64_t us;
    int frames;
};

static struct ps_box box_of(const struct style *style, int32_t frame, int32_t report)
{
    const int32_t strip = report - style->fills, x = (frame * 7 + report * 31) % (WIDTH - 8);
    if (strip < 0)
        return (struct ps_box){0, 0, WIDTH, HEIGHT};
    if (strip < style->strips)
        return (struct ps_box){0, strip * HEIGHT / style->strips, WIDTH,
                               (strip + 1) * HEIGHT / style->strips};
    return (struct ps_box){x, frame, x + 8, frame + 8};
}

// Returns how many frames were found.
static int play(struct player *player, struct style style)
{
    const int before = player->frames;
    player->us += 1000000;
    for (int32_t frame = 0; frame < FRAMES; frame++) {
        for (int32_t report = 0; report < style.fills + style.strips + style.sprites; report++) {
            player->us +=
                style.step_us + (frame % 50 == 25 && report == style.stutter_report ? STUTTER_US : 0);
            player->frames += ps_drawing_add(&player->drawing, box_of(&style, frame, report),
                                             (uint64_t)WIDTH * HEIGHT, player->us);
        }
        player->us += style.pause_us;
    }
    return player->frames - before;
}

#define FRAMES_IN(...) play(&(struct player){0}, (struct style){__VA_ARGS__})

static void what_recurs_parts_frames_with_no_pause(void **state)
{
    (void)state;
    assert_int_equal(FRAMES_IN(.fills = 1, .step_us = 100), FRAMES);
    assert_int_equal(FRAMES_IN(.fills = 1, .sprites = 20, .step_us = 10), FRAMES);
    assert_int_equal(FRAMES_IN(.strips = 4, .step_us = 100), FRAMES);
}

static void a_pause_parts_frames_in_which_nothing_recurs(void **state)
{
    (void)state;
    assert_int_equal(FRAMES_IN(.sprites = 5, .step_us = 10, .pause_us = 16000), FRAMES);
    assert_int_equal(FRAMES_IN(.sprites = 5, .step_us = 10, .pause_us = 1800), FRAMES);
}

static void a_stutter_in_mid_frame_adds_no_frame(void **state)
{
    (void)state;
    assert_int_equal(
        FRAMES_IN(.fills = 1, .sprites = 20, .step_us = 10, .pause_us = 16000, .stutter_report = 9), FRAMES);
    assert_int_equal(FRAMES_IN(.strips = 4, .step_us = 100, .pause_us = 16000, .stutter_report = 2), FRAMES);
}

static void overdrawing_and_slow_drawing_are_soon_learnt(void **state)
{
    (void)state;
    assert_in_range(FRAMES_IN(.fills = 2, .step_us = 100, .pause_us = 16000), FRAMES, FRAMES + 4);
    assert_in_range(FRAMES_IN(.fills = 1, .sprites = 3, .step_us = 3000, .pause_us = 4000), FRAMES,
                    FRAMES + 10);
}

static void a_change_of_style_loses_few_frames(void **state)
{
    (void)state;
    struct player player = {0};
    play(&player, (struct style){.fills = 2, .sprites = 20, .step_us = 10, .pause_us = 16000});
    assert_in_range(play(&player, (struct style){.sprites = 2, .step_us = 10, .pause_us = 16000}), FRAMES - 2,
                    FRAMES);
    assert_in_range(play(&player, (struct style){.fills = 1, .step_us = 500}), FRAMES - 2, FRAMES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_recurs_parts_frames_with_no_pause),
        cmocka_unit_test(a_pause_parts_frames_in_which_nothing_recurs),
        cmocka_unit_test(a_stutter_in_mid_frame_adds_no_frame),
        cmocka_unit_test(overdrawing_and_slow_drawing_are_soon_learnt),
        cmocka_unit_test(a_change_of_style_loses_few_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
