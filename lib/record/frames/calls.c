// Counting a program's video frames by its present calls.
//
// A thread of its own keeps the breakpoints set. It reads symbols, which would hold up a tick, and gives a
// new thread its breakpoints sooner than the next tick would.
#include "calls.h"

#include "../system.h"
#include "frame_choice.h"
#include "placement.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    ROUTINE_US = 250000, // between listings of the threads when the kernel reports no new one
    MOST_WAITING_FRAMES = 1 << 18,
};

struct ps_call_counter {
    struct ps_call_counter_options options;
    struct ps_worker *worker;
    int wake; // an eventfd
    atomic_bool is_armed, is_stopping, is_harmful;

    bool has_modules; // the sampler's

    // Under the worker's lock.
    struct ps_module_changes changes;

    // The thread's own.
    struct ps_present_search search;
    struct ps_call_counter_outcome outcome;
    uint64_t restless_listings; // in a row, with no quiet time between them

    pthread_mutex_t lock;               // over the rest
    struct ps_breakpoints *breakpoints; // NULL while disarmed
    struct ps_frame_choice choice;
    struct ps_placement placement;
    uint64_t announced; // the address of the function whose label was last queued
    struct ps_frame_queue frames;
};

// With the lock held.
static void read_hits(struct ps_call_counter *calls)
{
    struct ps_frame_choice *choice = &calls->choice;
    size_t count = 0;
    const struct ps_hit *hits = calls->breakpoints ? ps_breakpoints_read(calls->breakpoints, &count) : NULL;
    for (size_t i = 0; i < count; i++) {
        const struct ps_hit hit = ps_placement_add(&calls->placement, hits[i]);
        const uint64_t before = choice->frames;
        if (hit.is_sample || !ps_frame_choice_judge(choice, &hit) ||
            calls->frames.count == MOST_WAITING_FRAMES)
            continue;
        char *label = calls->announced == choice->chosen.address
                          ? NULL
                          : ps_text_copy(ps_text_of(choice->chosen.label));
        calls->announced = choice->chosen.address;
        ps_frame_queue_add(
            &calls->frames,
            (struct ps_seen_frame){choice->last_frame_us, choice->frames - before, false, hit.tid, label});
    }
}

static void take_modules(struct ps_call_counter *calls)
{
    ps_worker_lock(calls->worker);
    struct ps_module_changes changes = calls->changes;
    calls->changes = (struct ps_module_changes){0};
    ps_worker_unlock(calls->worker);
    const bool has_changed =
        ps_present_search_update(&calls->search, &changes, &(struct ps_error){.warn = calls->options.warn});
    ps_module_changes_free(&changes);
    if (!has_changed)
        return;
    calls->outcome.was_found |= calls->search.found.count > 0;
    pthread_mutex_lock(&calls->lock);
    read_hits(calls);
    ps_frame_choice_set_functions(&calls->choice, &calls->search.found);
    pthread_mutex_unlock(&calls->lock);
}

static void set_breakpoints(struct ps_call_counter *calls, bool lists_threads)
{
    uint64_t addresses[PS_BREAKPOINTS];
    pthread_mutex_lock(&calls->lock);
    if (!calls->breakpoints)
        calls->breakpoints = ps_breakpoints_create(calls->options.pid, calls->options.only_graphics_threads);
    if (lists_threads)
        ps_breakpoints_list_threads(calls->breakpoints);
    read_hits(calls);
    ps_frame_choice_watch(&calls->choice, ps_clock_us(), addresses);
    addresses[0] =
        ps_placement_choose(&calls->placement, addresses[0], calls->options.pid, calls->search.bits);
    calls->is_harmful = calls->placement.is_harmful;
    const int refusal = ps_breakpoints_set(calls->breakpoints, addresses);
    pthread_mutex_unlock(&calls->lock);
    if (refusal)
        calls->outcome.refusal = refusal;
}

static void remove_breakpoints(struct ps_call_counter *calls)
{
    pthread_mutex_lock(&calls->lock);
    read_hits(calls);
    if (calls->breakpoints)
        ps_breakpoints_destroy(calls->breakpoints);
    calls->breakpoints = NULL;
    pthread_mutex_unlock(&calls->lock);
}

// Returns how long to leave the next new thread unheeded. A program's start brings a burst of them, and each
// is followed at once. But one that never stops starting threads must not keep us busy.
static uint64_t rest_after_listing(struct ps_call_counter *calls, uint64_t quiet_us)
{
    enum { SHORT_REST_US = 1000, LONG_REST_US = 100000, BURST_LISTINGS = 100 };
    calls->restless_listings = quiet_us > LONG_REST_US ? 0 : calls->restless_listings + 1;
    return calls->restless_listings < BURST_LISTINGS ? SHORT_REST_US : LONG_REST_US;
}

static bool should_count(const struct ps_call_counter *calls)
{
    return calls->is_armed && !calls->is_harmful && !calls->is_stopping;
}

static void count_while_armed(struct ps_call_counter *calls)
{
    uint64_t earliest_us = 0, latest_us = 0; // for the next listing
    bool has_changed = false;
    while (should_count(calls)) {
        take_modules(calls);
        const uint64_t start_us = ps_clock_us();
        const bool is_due = start_us >= (has_changed ? earliest_us : latest_us);
        set_breakpoints(calls, is_due);
        const uint64_t now_us = ps_clock_us();
        if (is_due) {
            earliest_us = now_us + rest_after_listing(calls, start_us - earliest_us);
            latest_us = earliest_us + ROUTINE_US;
            has_changed = false;
        }
        const uint64_t due_us = has_changed ? earliest_us : latest_us;
        uint64_t sleep_us = due_us - PS_MIN(due_us, now_us);
        if (calls->search.found.count > 1)
            sleep_us = PS_MIN(sleep_us, PS_FRAME_CHOICE_TURN_US);
        has_changed |= ps_breakpoints_wait(calls->breakpoints, calls->wake, (int)((sleep_us + 999) / 1000),
                                           !has_changed);
    }
}

static void run(void *context)
{
    struct ps_call_counter *calls = context;
    while (!calls->is_stopping) {
        if (should_count(calls))
            count_while_armed(calls);
        else
            eventfd_read(calls->wake, &(eventfd_t){0});
        remove_breakpoints(calls);
    }
}

static void free_calls(struct ps_call_counter *calls)
{
    if (calls->wake >= 0)
        close(calls->wake);
    pthread_mutex_destroy(&calls->lock);
    ps_module_changes_free(&calls->changes);
    ps_frame_queue_free(&calls->frames);
    free(calls);
}

struct ps_call_counter *ps_call_counter_start(const struct ps_call_counter_options *options,
                                              struct ps_error *error)
{
    struct ps_call_counter *calls = ps_alloc(1, sizeof *calls);
    calls->options = *options;
    calls->search = (struct ps_present_search){.wanted = options->wanted, .entry = options->entry};
    pthread_mutex_init(&calls->lock, NULL);
    calls->wake = eventfd(0, EFD_CLOEXEC);
    if (calls->wake < 0)
        ps_fail_errno(error, "eventfd");
    else if (ps_worker_start(&calls->worker, run, calls, error))
        return calls;
    free_calls(calls);
    return NULL;
}

struct ps_call_counter_outcome ps_call_counter_stop(struct ps_call_counter *calls,
                                                    struct ps_frame_queue *queue)
{
    calls->is_stopping = true;
    eventfd_write(calls->wake, 1);
    ps_worker_join(calls->worker);
    ps_call_counter_read(calls, queue);
    struct ps_call_counter_outcome outcome = calls->outcome;
    outcome.was_harmful = calls->is_harmful;
    outcome.cost_us = calls->placement.busy_us + ps_breakpoints_cost_us(calls->placement.hits);
    free_calls(calls);
    return outcome;
}

void ps_call_counter_set_modules(struct ps_call_counter *calls, const struct ps_space *space)
{
    ps_worker_lock(calls->worker);
    ps_module_changes_add(&calls->changes, space, !calls->has_modules);
    ps_worker_unlock(calls->worker);
    calls->has_modules = true;
    if (calls->is_armed)
        eventfd_write(calls->wake, 1);
}

void ps_call_counter_arm(struct ps_call_counter *calls, bool is_armed)
{
    if (atomic_exchange(&calls->is_armed, is_armed) != is_armed)
        eventfd_write(calls->wake, 1);
}

void ps_call_counter_read(struct ps_call_counter *calls, struct ps_frame_queue *queue)
{
    if (pthread_mutex_trylock(&calls->lock) != 0)
        return;
    read_hits(calls);
    for (size_t i = 0; i < calls->frames.count; i++)
        ps_frame_queue_add(queue, calls->frames.items[i]);
    calls->frames.count = 0;
    if (calls->placement.must_move)
        eventfd_write(calls->wake, 1);
    pthread_mutex_unlock(&calls->lock);
}

bool ps_call_counter_is_harmful(const struct ps_call_counter *calls)
{
    return calls->is_harmful;
}
