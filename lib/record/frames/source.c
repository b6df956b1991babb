// Counting a program's video frames by its present calls.
//
// A thread of its own, the scout, follows the program's modules and threads and keeps the breakpoints set. It
// reads symbols, which would hold up a tick, and must act sooner than the next tick if no frame is to be
// missed.
#include "source.h"

#include "../linux/proc.h"
#include "../system.h"
#include "frame_choice.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    ROUTINE_US = 1000000, // between looks at the process when the kernel tells of no change
    MOST_WAITING_CALLS = 1 << 18,
};

// A counted call that the recording has yet to be told of.
struct call {
    uint64_t number, us;
    pid_t tid;
    char *label; // of the function, if it is another than before; else NULL
};

struct ps_frame_source {
    const struct ps_frame_call *wanted;
    struct ps_error error; // the scout's, while it runs
    int probe;
    bool has_warned, was_found, was_called;

    // Of the present program.
    struct ps_presenter presenter; // zeroed unless the scout runs
    struct ps_recording *recording;
    pid_t pid;
    struct ps_worker *scout;
    int stop; // an eventfd that wakes the scout to see `is_stopping`
    atomic_bool is_stopping;
    struct ps_space space; // the scout's own, as is the search
    struct ps_present_search search;
    uint64_t restless_looks; // in a row, with no new module and no quiet time between them

    pthread_mutex_t lock; // over the rest
    struct ps_breakpoints *breakpoints;
    struct ps_frame_choice choice;
    uint64_t announced; // the address of the function whose label was last queued
    struct call *waiting;
    size_t waiting_count, waiting_capacity;
};

struct ps_frame_source *ps_frame_source_open(const struct ps_frame_call *wanted, struct ps_error *error)
{
    const bool is_named = wanted->kind != PS_FRAME_CALL_AUTO && wanted->kind != PS_FRAME_CALL_NONE;
    const int probe = wanted->kind == PS_FRAME_CALL_NONE ? -1 : ps_breakpoints_probe();
    if (probe < 0 && is_named) {
        ps_breakpoints_explain(errno, error);
        ps_error_place(error, "--frame-call");
        return NULL;
    }
    struct ps_frame_source *calls = ps_alloc(1, sizeof *calls);
    calls->wanted = wanted;
    calls->error.warn = error->warn;
    calls->probe = probe;
    pthread_mutex_init(&calls->lock, NULL);
    return calls;
}

static void explain_no_frames(const struct ps_frame_source *calls)
{
    const struct ps_frame_call *wanted = calls->wanted;
    if (calls->was_found)
        ps_warn(&calls->error, "no frames: %s was never called", wanted->text);
    else if (wanted->kind == PS_FRAME_CALL_NAME)
        ps_warn(&calls->error,
                "no frames: no loaded module has %s; give a function that has no symbol as MODULE+0xOFFSET",
                wanted->text);
    else
        ps_warn(&calls->error, "no frames: %s is in no loaded module; the #module notes list them",
                wanted->text);
}

void ps_frame_source_close(struct ps_frame_source *calls, struct ps_record_summary *summary)
{
    summary->breakpoint_us = 0;
    if (calls->pid && calls->wanted->kind != PS_FRAME_CALL_AUTO && !calls->was_called && !calls->has_warned)
        explain_no_frames(calls);
    ps_proc_close(calls->probe);
    pthread_mutex_destroy(&calls->lock);
    free(calls->waiting);
    free(calls);
}

// With the lock held

static void read_hits(struct ps_frame_source *calls)
{
    struct ps_frame_choice *choice = &calls->choice;
    size_t count;
    const struct ps_hit *hits = ps_breakpoints_read(calls->breakpoints, &count);
    for (size_t i = 0; i < count; i++) {
        if (!ps_frame_choice_judge(choice, &hits[i]) || calls->waiting_count == MOST_WAITING_CALLS)
            continue;
        struct call call = {choice->frames, choice->last_frame_us, hits[i].tid, NULL};
        if (calls->announced != choice->chosen.address)
            call.label = ps_text_copy(ps_text_of(choice->chosen.label));
        calls->announced = choice->chosen.address;
        calls->waiting =
            ps_grow(calls->waiting, &calls->waiting_capacity, calls->waiting_count + 1, sizeof call);
        calls->waiting[calls->waiting_count++] = call;
    }
}

static void announce(struct ps_frame_source *calls, const struct call *call)
{
    ps_recording_frame_source(calls->recording, call->label,
                              calls->presenter.stream_tid(calls->presenter.context, call->tid));
    struct ps_buffer label = {0};
    ps_buffer_add_printable(&label, ps_text_of(call->label));
    ps_warn(&calls->error, "counting frames by the calls of %s", ps_buffer_string(&label));
    ps_buffer_free(&label);
}

static void tell_waiting(struct ps_frame_source *calls, bool is_in_tick)
{
    const uint64_t until_us = is_in_tick ? ps_recording_tick_us(calls->recording) : UINT64_MAX;
    read_hits(calls);
    size_t told = 0;
    for (; told < calls->waiting_count && calls->waiting[told].us <= until_us; told++) {
        const struct call *call = &calls->waiting[told];
        if (call->label)
            announce(calls, call);
        ps_recording_frame(calls->recording, &(struct ps_frame_start){call->number, call->us, false},
                           is_in_tick);
        free(call->label);
    }
    if (told == 0)
        return;
    calls->was_called = true;
    calls->waiting_count -= told;
    memmove(calls->waiting, calls->waiting + told, calls->waiting_count * sizeof *calls->waiting);
}

// The scout

// Linux gives a thread's debug registers to us or to the program, and not to both.
static bool must_stand_back(const struct ps_frame_source *calls)
{
    return calls->wanted->kind == PS_FRAME_CALL_AUTO && calls->search.register_user != NULL;
}

static void explain_standing_back(struct ps_frame_source *calls)
{
    if (calls->search.found.count == 0 || calls->has_warned)
        return;
    calls->has_warned = true;
    struct ps_buffer user = {0};
    ps_buffer_add_printable(&user, ps_text_of(calls->search.register_user));
    const char *label =
        calls->choice.chosen.address ? calls->choice.chosen.label : calls->search.found.items[0].label;
    ps_warn(&calls->error,
            "frames are not counted, since %s imports SetThreadContext and may need the debug "
            "registers; if it does not, give --frame-call %s",
            ps_buffer_string(&user), strrchr(label, '!') + 1);
    ps_buffer_free(&user);
}

static void take_functions(struct ps_frame_source *calls)
{
    static const struct ps_present_list none;
    calls->was_found |= calls->search.found.count > 0;
    pthread_mutex_lock(&calls->lock);
    read_hits(calls);
    if (must_stand_back(calls))
        explain_standing_back(calls);
    ps_frame_choice_set_functions(&calls->choice, must_stand_back(calls) ? &none : &calls->search.found);
    pthread_mutex_unlock(&calls->lock);
}

static void set_breakpoints(struct ps_frame_source *calls)
{
    uint64_t addresses[PS_BREAKPOINTS];
    pthread_mutex_lock(&calls->lock);
    read_hits(calls);
    ps_frame_choice_watch(&calls->choice, ps_clock_us(), addresses);
    const int cause = ps_breakpoints_set(calls->breakpoints, addresses);
    pthread_mutex_unlock(&calls->lock);
    if (!cause || calls->has_warned)
        return;
    calls->has_warned = true;
    ps_breakpoints_explain(cause, &calls->error);
    ps_warn(&calls->error, "cannot count frames%s: %s", calls->probe < 0 ? "" : " on every thread",
            calls->error.message);
}

static void look(struct ps_frame_source *calls)
{
    pthread_mutex_lock(&calls->lock);
    const pid_t tid = ps_breakpoints_list_threads(calls->breakpoints);
    pthread_mutex_unlock(&calls->lock);
    set_breakpoints(calls);
    if (tid && ps_space_read(&calls->space, tid) && !ps_space_is_gone(&calls->space) &&
        ps_present_search_update(&calls->search, &calls->space, &calls->error))
        take_functions(calls);
}

// Returns how long to leave the next change unheeded. A program's start brings a burst of changes, and each
// is followed at once. But one that never stops starting threads or compiling code must not keep us busy.
static uint64_t rest_after_look(struct ps_frame_source *calls, uint64_t quiet_us)
{
    enum { SHORT_REST_US = 1000, LONG_REST_US = 100000, BURST_LOOKS = 100 };
    bool has_new_module = false;
    for (size_t i = 0; i < calls->space.file_count; i++)
        has_new_module |= calls->space.files[i].is_module && calls->space.files[i].is_new;
    calls->restless_looks = has_new_module || quiet_us > LONG_REST_US ? 0 : calls->restless_looks + 1;
    return calls->restless_looks < BURST_LOOKS ? SHORT_REST_US : LONG_REST_US;
}

static void scout(void *context)
{
    struct ps_frame_source *calls = context;
    uint64_t earliest_us = 0, latest_us = 0; // for the next look
    bool has_changed = false;
    while (!calls->is_stopping) {
        if (ps_clock_us() >= (has_changed ? earliest_us : latest_us)) {
            const uint64_t quiet_us = ps_clock_us() - earliest_us;
            look(calls);
            earliest_us = ps_clock_us() + rest_after_look(calls, quiet_us);
            latest_us = earliest_us + ROUTINE_US;
            has_changed = false;
        }
        set_breakpoints(calls);
        const uint64_t now_us = ps_clock_us(), due_us = has_changed ? earliest_us : latest_us;
        uint64_t sleep_us = due_us - PS_MIN(due_us, now_us);
        if (calls->search.found.count > 1)
            sleep_us = PS_MIN(sleep_us, PS_FRAME_CHOICE_TURN_US);
        has_changed |= ps_breakpoints_wait(calls->breakpoints, calls->stop, (int)((sleep_us + 999) / 1000),
                                           !has_changed);
    }
}

// The sampler

static void free_program(struct ps_frame_source *calls)
{
    ps_breakpoints_destroy(calls->breakpoints);
    ps_present_search_free(&calls->search);
    ps_space_free(&calls->space);
    ps_proc_close(calls->stop);
    ps_proc_close(calls->space.memory);
    calls->presenter.pid = 0;
}

void ps_frame_source_begin(struct ps_frame_source *calls, const struct ps_presenter *presenter,
                           struct ps_recording *recording)
{
    if (calls->wanted->kind == PS_FRAME_CALL_NONE)
        return;
    calls->presenter = *presenter;
    calls->recording = recording;
    calls->pid = presenter->pid;
    calls->is_stopping = false;
    calls->space = (struct ps_space){.memory = ps_proc_open(ps_proc_live_thread(presenter->pid), "mem")};
    calls->search = (struct ps_present_search){.wanted = calls->wanted, .entry = presenter->entry};
    calls->breakpoints = ps_breakpoints_create(presenter->pid);
    calls->choice = (struct ps_frame_choice){0};
    calls->announced = 0;
    calls->stop = eventfd(0, EFD_CLOEXEC);
    if (calls->stop < 0)
        ps_fail_errno(&calls->error, "eventfd");
    else if (ps_worker_start(&calls->scout, scout, calls, &calls->error))
        return;
    ps_warn(&calls->error, "cannot count frames: %s", calls->error.message);
    calls->has_warned = true;
    free_program(calls);
}

void ps_frame_source_set_modules(struct ps_frame_source *calls, const struct ps_space *space)
{
    if (calls->presenter.pid && space->file_count)
        eventfd_write(calls->stop, 0);
}

void ps_frame_source_emit(struct ps_frame_source *calls)
{
    // If the scout has the lock, the calls keep until the next tick.
    if (!calls->presenter.pid || pthread_mutex_trylock(&calls->lock) != 0)
        return;
    tell_waiting(calls, true);
    pthread_mutex_unlock(&calls->lock);
}

void ps_frame_source_end(struct ps_frame_source *calls)
{
    if (!calls || !calls->presenter.pid)
        return;
    calls->is_stopping = true;
    eventfd_write(calls->stop, 1);
    ps_worker_join(calls->scout);
    tell_waiting(calls, false);
    free_program(calls);
}
