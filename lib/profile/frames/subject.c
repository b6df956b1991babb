// Finding the game's own loop among the threads.
//
// The thread that presents may be a graphics layer's, and the main thread may only pump messages. What marks
// the loop is that it keeps step with the frames: what it does depends on how far the frame has come, and on
// whether the frame is slow. A mixer or a message pump goes its own way. Render threads and workers keep step
// too, so the main thread is taken if it does, and otherwise the one that works most in ordinary frames.
#include "store.h"

#include "profstream/base/alloc.h"

#include <math.h>

// The moments are the quarters of an ordinary frame, and then a slow one. Stacks are hashed into places.
enum { QUARTERS = 4, SLOW_MOMENT = QUARTERS, MOMENTS, PLACES = 16 };

struct habits {
    uint32_t thread;
    uint64_t seen[MOMENTS][PLACES];
    uint64_t samples, own; // all of them, and those with a function of the program
    uint64_t work;         // running or ready to, in ordinary frames
    uint64_t moves;        // from one place to another
    uint32_t last_place;
};

struct survey {
    struct ps_frame_log *log;
    uint32_t *ids; // by thread: the place of its habits plus one, or 0
    struct habits *habits;
    size_t count, capacity;
};

// Even places are for work, and odd ones for waits.
static uint32_t place_of(const struct ps_logged_sample *sample)
{
    const uint32_t *end = sample->stack.labels + sample->stack.depth;
    uint32_t hash = 0;
    for (const uint32_t *label = end - PS_MIN(sample->stack.depth, 3); label < end; label++)
        hash = (hash + *label + 1) * UINT32_C(0x9e3779b1);
    return (hash >> 24) % (PLACES / 2) * 2 + ps_is_waiting(sample);
}

// Returns MOMENTS for a tick that is in no frame.
static size_t moment_of(struct ps_replay *replay)
{
    if (!replay->log->has_frames)
        return 0;
    const struct ps_video_frame *frame = ps_replay_ordinary_frame(replay);
    if (!frame)
        return ps_replay_slow_frame(replay) ? SLOW_MOMENT : MOMENTS;
    const uint64_t into_us = replay->time_us - PS_MIN(replay->time_us, frame->start_us);
    return (size_t)fmin(ps_ratio(QUARTERS * (double)into_us, frame->us), QUARTERS - 1);
}

static void see_tick(struct survey *survey, struct ps_replay *replay)
{
    const size_t moment = moment_of(replay);
    const uint32_t main_thread = survey->log->store->captures[replay->capture - 1].subject;
    for (size_t i = 0; moment < MOMENTS && i < replay->count; i++) {
        const struct ps_logged_sample *sample = &replay->samples[i];
        const uint32_t thread = sample == replay->subject ? main_thread : sample->stack.thread;
        if (!survey->ids[thread]) {
            survey->habits =
                ps_grow(survey->habits, &survey->capacity, survey->count + 1, sizeof *survey->habits);
            survey->habits[survey->count++] = (struct habits){.thread = thread};
            survey->ids[thread] = (uint32_t)survey->count;
        }
        struct habits *habits = &survey->habits[survey->ids[thread] - 1];
        const uint32_t place = place_of(sample);
        habits->seen[moment][place]++;
        habits->samples++;
        habits->own += ps_own_depth(&sample->stack) > 0;
        habits->work += moment != SLOW_MOMENT && !ps_is_waiting(sample);
        habits->moves += place != habits->last_place;
        habits->last_place = place;
    }
}

// A chi-squared test of whether the place depends on the moment.
static bool keeps_step(const struct habits *habits)
{
    enum { LEAST_DEVIATIONS = 5, LEAST_SAMPLES = 100 };
    double at_moment[MOMENTS] = {0}, at_place[PLACES] = {0}, chi_squared = 0;
    int moments = 0, places = 0;
    for (size_t moment = 0; moment < MOMENTS; moment++)
        for (size_t place = 0; place < PLACES; place++) {
            const double seen = (double)habits->seen[moment][place];
            moments += seen > 0 && at_moment[moment] == 0;
            places += seen > 0 && at_place[place] == 0;
            at_moment[moment] += seen;
            at_place[place] += seen;
        }
    for (size_t moment = 0; moment < MOMENTS; moment++)
        for (size_t place = 0; place < PLACES; place++) {
            const double expected = ps_ratio(at_moment[moment] * at_place[place], habits->samples);
            const double gap = (double)habits->seen[moment][place] - expected;
            chi_squared += gap * gap / fmax(expected, 1);
        }
    const double freedom = (moments - 1) * (places - 1);
    return habits->samples >= LEAST_SAMPLES && freedom > 0 &&
           chi_squared > freedom + LEAST_DEVIATIONS * sqrt(2 * freedom);
}

// Says whether a thread is nearly always in one wait.
static bool rests(const struct habits *habits)
{
    enum { RESTING_PERCENT = 97 };
    for (size_t place = 1; place < PLACES; place += 2) {
        uint64_t samples = 0;
        for (size_t moment = 0; moment < MOMENTS; moment++)
            samples += habits->seen[moment][place];
        if (ps_percent(samples, habits->samples) >= RESTING_PERCENT)
            return true;
    }
    return false;
}

// A graphics layer that lies beside the game passes for its own code, but it names its threads.
static bool is_the_games(const struct ps_frame_log *log, const struct habits *habits)
{
    static const char *const layers[] = {"wined3d", "dxvk-", "vkd3d", "llvmpipe"};
    const struct ps_text name = ps_text_of(ps_frame_log_thread(log, habits->thread)->name);
    for (size_t i = 0; i < PS_COUNT(layers); i++)
        if (ps_text_starts(name, layers[i]))
            return false;
    return habits->own > habits->samples / 2;
}

// Returns how strong a thread's claim is, or 0 if it has none. A thread that seldom works is a helper, even
// if it does so in just the slow frames.
static double claim_of(const struct ps_frame_log *log, const struct habits *habits, bool presents,
                       const struct habits *main_thread)
{
    enum { SAMPLES_FOR_EACH_MOVE = 10, SAMPLES_FOR_EACH_OF_WORK = 50 };
    if (habits == main_thread || !is_the_games(log, habits))
        return 0;
    // What a filter left of the main thread does not show whether it keeps step.
    if (main_thread && main_thread->samples < habits->samples - habits->samples / 20 &&
        !ps_frame_log_thread(log, main_thread->thread)->has_exited)
        return 0;
    const double work = (double)habits->work + 1;
    if (presents && keeps_step(habits))
        return work;
    if (presents)
        return !main_thread || rests(main_thread) ? 0.5 : 0;
    if (habits->work < habits->samples / SAMPLES_FOR_EACH_OF_WORK)
        return 0;
    if (keeps_step(habits))
        return work;
    // With no frames to keep step with, a loop is a thread that keeps going from work to a wait and back.
    const bool turns = habits->moves > habits->samples / SAMPLES_FOR_EACH_MOVE;
    if (log->has_frames || !turns || !main_thread || !rests(main_thread))
        return 0;
    // One that hardly ever waits is more likely to be a mixer or a decoder.
    return (double)habits->moves / (habits->work > habits->samples - habits->samples / 10 ? 10 : 1);
}

static void choose(const struct survey *survey, struct ps_logged_capture *capture)
{
    const uint32_t main_id = capture->subject == PS_NO_ID ? 0 : survey->ids[capture->subject];
    const struct habits *main_thread = main_id ? &survey->habits[main_id - 1] : NULL;
    if (main_thread && (keeps_step(main_thread) ||
                        ps_frame_log_thread(survey->log, main_thread->thread)->tid == capture->presenter_tid))
        return;
    double best = 0;
    for (size_t i = 0; i < survey->count; i++) {
        const struct habits *habits = &survey->habits[i];
        const bool presents = ps_frame_log_thread(survey->log, habits->thread)->tid == capture->presenter_tid;
        const double claim = claim_of(survey->log, habits, presents, main_thread);
        if (claim > best) {
            best = claim;
            capture->subject = habits->thread;
        }
    }
}

bool ps_frame_log_find_subjects(struct ps_frame_log *log, struct ps_error *error)
{
    // So many ticks settle it, and a long recording is spared the rest.
    enum { MOST_TICKS = 20000 };
    struct ps_frame_store *store = log->store;
    struct survey survey = {log, .ids = ps_alloc(store->thread_count + 1, sizeof *survey.ids)};
    struct ps_replay replay = ps_replay_start(log);
    for (size_t i = 0; i < store->capture_count; i++) {
        struct ps_logged_capture *capture = &store->captures[i];
        const uint64_t first = i > 0 ? capture[-1].end : 0;
        const uint64_t spare = capture->end - first - PS_MIN(capture->end - first, MOST_TICKS);
        if (!capture->is_subject_given && store->thread_count > 1) {
            while (ps_replay_next(&replay, first + spare / 2, capture->end - spare / 2))
                see_tick(&survey, &replay);
            choose(&survey, capture);
        }
        while (survey.count > 0)
            survey.ids[survey.habits[--survey.count].thread] = 0;
        if (capture->subject != PS_NO_ID)
            log->subject = store->threads[capture->subject].info;
    }
    free(survey.ids);
    free(survey.habits);
    return ps_replay_end(&replay, error);
}
