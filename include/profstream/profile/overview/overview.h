// What a stream covers: its captures, their spans of time, and its threads. Every table starts from this.
#ifndef PROFSTREAM_PROFILE_OVERVIEW_H
#define PROFSTREAM_PROFILE_OVERVIEW_H

#include "profstream/profile/functions/symbol_table.h"
#include "profstream/profile/overview/activity_filter.h"
#include "profstream/profile/stacks/system_code.h"
#include "profstream/stream/sink.h"
#include "profstream/table/table.h"

// One thread id, over all captures. Strings are NULL when unknown, and as the stream had them otherwise.
struct ps_thread_info {
    uint32_t index; // dense from 0, in order of arrival
    uint32_t tid;
    bool is_main, is_listed, has_exited;
    uint64_t exit_tick;
    char *name;
    char *start; // a label, else `module+0xOFFSET`, else an address
    uint64_t samples, outside, broken, waiting, queued, left_out, dropped;
    uint64_t by_rule; // of the samples that are not broken
    uint64_t resting; // the samples in the one place where it waits most; may be too low, but never too high
};

struct ps_span {
    uint64_t ticks, us, frames;
    uint64_t ticks_present; // fewer than `ticks` where there are gaps
    bool is_selected;       // a `#span` note gave the figures
    bool is_merged;         // a thread has more samples than there are ticks
    bool lacks_frames;      // a capture's frame never advances
};

struct ps_overview;

struct ps_overview *ps_overview_create(void);
void ps_overview_destroy(struct ps_overview *overview);

// Returns the symbol table, which lives as long as the overview. It is built only for the views that ask for
// it, so ask before the first note.
struct ps_symbol_table *ps_overview_symbols(struct ps_overview *overview);

// Returns what the notes so far say of an unnamed function, as ps_description_of does.
struct ps_text ps_overview_description(const struct ps_overview *overview, struct ps_text label);

// Returns what tells the program's code from the system's. It lives as long as the overview.
struct ps_system_code *ps_overview_system(const struct ps_overview *overview);

// Give it every note and every sample. Both fail past a limit. A thread lives as long as the overview.
bool ps_overview_note(struct ps_overview *overview, const struct ps_note *note, struct ps_error *error);
const struct ps_thread_info *ps_overview_sample(struct ps_overview *overview, const struct ps_sample *sample,
                                                struct ps_error *error); // NULL on failure

// Returns the index of a thread, or UINT32_MAX if it has not been seen.
uint32_t ps_overview_index(const struct ps_overview *overview, uint32_t tid);

uint64_t ps_overview_sample_count(const struct ps_overview *overview);
uint64_t ps_overview_counted_samples(const struct ps_overview *overview); // those that are not left out
uint64_t ps_overview_flags(const struct ps_overview *overview);           // that any sample has
uint32_t ps_overview_thread_count(const struct ps_overview *overview);

// The span of the capture being read, so far.
struct ps_span ps_overview_present_span(const struct ps_overview *overview);

// Samples, and the time that they stand for, each at the rate of its own capture. Zeroed, it is nothing.
struct ps_cost {
    uint64_t samples;
    uint64_t unpriced; // samples of `capture` that are not yet in `ms`, since its rate was unknown
    size_t capture;
    double ms;
};

// Adds samples of the capture being read. So flush a bounded stack table before each PS_NOTE_START.
void ps_cost_add(struct ps_cost *cost, const struct ps_overview *overview, uint64_t samples);

// Ends the input. The calls below need this first.
void ps_overview_finish(struct ps_overview *overview);

double ps_cost_ms(const struct ps_cost *cost, const struct ps_overview *overview);

// The sum of the captures' spans.
struct ps_span ps_overview_span(const struct ps_overview *overview);

// Returns `ms` per video frame. The cell has no value if the count of frames cannot be trusted.
struct ps_cell ps_overview_per_frame(const struct ps_overview *overview, double ms);

// Report order: the main thread, then by samples, most first, then as listed.
const struct ps_thread_info *ps_overview_thread(const struct ps_overview *overview, uint32_t rank);
uint32_t ps_overview_rank(const struct ps_overview *overview, uint32_t index);

// Returns `36 (main), started at LABEL` or what is known of it, for the caller to free.
char *ps_thread_describe(const struct ps_thread_info *thread);

// The same for text, with a long start shortened.
char *ps_thread_describe_in(struct ps_table *table, const struct ps_thread_info *thread);

// Says whether a thread only waited in one place. The first in report order never counts as idle.
bool ps_overview_is_idle(const struct ps_overview *overview, const struct ps_thread_info *thread);

// The idle threads that a part of the text leaves out. Zeroed, it has none.
struct ps_idle_threads {
    uint32_t count, first[4];
};

void ps_idle_threads_add(struct ps_idle_threads *idle, uint32_t tid);

// Writes one line about them, unless there are none.
void ps_idle_threads_write(const struct ps_idle_threads *idle, struct ps_table *table);

// Writes the overview. JSON has all of it, and text only the span, so that a view's answer comes soon.
// Caveats about the figures are part of the text, and are given as warnings in the other formats.
void ps_overview_write(const struct ps_overview *overview, struct ps_table *table,
                       const struct ps_error *error);

// Writes the rest as text: the images, the recording summaries and the threads.
void ps_overview_write_details(const struct ps_overview *overview, struct ps_table *table);

#endif
