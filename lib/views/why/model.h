// What ps_why finds, for the code that finds it and the code that prints it.
#ifndef PROFSTREAM_VIEWS_WHY_MODEL_H
#define PROFSTREAM_VIEWS_WHY_MODEL_H

#include "profstream/views/why/why.h"

#include "profstream/profile/frames/replay.h"
#include "profstream/table/ranking.h"

enum ps_cause_kind { PS_CAUSE_WORK, PS_CAUSE_WAIT, PS_CAUSE_NO_CPU };

// The samples that have the same key have the same cause.
struct ps_cause_key {
    uint32_t kind;
    uint32_t labels[4]; // a wait's site; for work, the function and perhaps a caller; else PS_NO_ID
};

// A piece of a stack, outermost first. A longer one loses its middle.
enum { PS_PATH_ROOM = 32 };
struct ps_path {
    uint32_t labels[PS_PATH_ROOM];
    size_t depth;
    double percent; // of the samples in question reach its end
};

// A run of slow frames with one cause.
struct ps_episode {
    uint64_t number, start_us; // of its first frame
    uint32_t capture;
};

// The thread that a wait was for.
struct ps_partner {
    enum { PS_PARTNER_NONE, PS_PARTNER_OWNER, PS_PARTNER_INFERRED } evidence;
    uint32_t thread;
    uint32_t entry;  // the outermost function of that thread, or PS_NO_ID
    bool has_others; // other threads take its part at other times
    struct ps_path path;
};

struct ps_cause {
    struct ps_cause_key key;
    uint64_t frames, last_frame, episode_count;
    double lost_us;       // its part of what its frames took beyond an ordinary one
    double extra_us;      // what the thread spent on it beyond the usual; more, if frames have time to spare
    double extra_samples; // the same in samples, as the weight of the evidence
    struct ps_episode *episodes; // the first few hundred
    size_t episodes_kept, episode_capacity;

    // At its ticks. `counts` has the subject and, for a wait, the other threads that were busy.
    struct ps_stack_counts counts;
    struct ps_stack_counts owners; // the threads that held the lock
    struct ps_stack_counts after;  // the other threads that were busy just after its frames
    uint64_t afters;               // the frames that `after` covers
    uint64_t others_active;        // samples of other threads that ran or were ready to

    // Once all frames are in.
    uint32_t function; // the one to name, or PS_NO_ID
    struct ps_path path;
    struct ps_partner partner;
    double period_us, period_frames; // 0 unless it is periodic
    bool keeps_frame_count;          // the period is one of frames rather than of time
};

struct ps_why {
    struct ps_why_options options;
    struct ps_frame_log *log;
    uint64_t slow_samples;
    double lost_us, worst_us;
    double unseen_us;        // of the lost time, what passed without samples
    struct ps_cause *causes; // worst first, once they are all found
    size_t cause_count, cause_capacity;
    double unexplained_us;
};

static inline struct ps_function_count ps_why_subject(const struct ps_stack_counts *counts, uint32_t label)
{
    return ps_stack_counts_get(counts, PS_SUBJECT_THREAD, label);
}

// Says whether the slow frames are stalls, which were found from the samples alone.
static inline bool ps_why_has_stalls(const struct ps_why *why)
{
    return !why->log->has_frames && why->log->slow.frames > 0;
}

// Returns the time that these samples of the subject stand for in an ordinary frame.
double ps_why_ordinary_us(const struct ps_why *why, uint64_t samples);

// Says whether ordinary frames hardly ever show the subject in this function.
bool ps_why_is_rare(const struct ps_why *why, uint32_t label);

bool ps_why_is_own(const struct ps_why *why, uint32_t label);

// How many processors the other threads wanted, on average: at a cause's ticks, and in ordinary frames.
struct ps_rivals {
    double then, usual;
};

struct ps_rivals ps_why_rivals(const struct ps_why *why, const struct ps_cause *cause);

// causes.c: fills the totals, and the causes as far as "once all frames are in".
bool ps_why_find_causes(struct ps_why *why, struct ps_error *error);

// partner.c, rhythm.c and paths.c each fill their part of the rest.
void ps_why_find_partner(const struct ps_why *why, struct ps_cause *cause);
void ps_why_find_rhythm(const struct ps_why *why, struct ps_cause *cause);
void ps_why_find_path(const struct ps_why *why, struct ps_cause *cause);

// paths.c

// Returns the functions that are on more than half of a thread's stacks.
struct ps_path ps_why_common_path(const struct ps_stack_counts *counts, uint32_t thread);

// Removes the first `count` functions.
void ps_path_cut(struct ps_path *path, size_t count);

// A place where a thread's time goes outside the slow frames.
struct ps_steady {
    uint32_t thread;
    enum ps_activity activity; // PS_WAITING stands for PS_BLOCKED too
    uint64_t samples;
    struct ps_path path; // empty for PS_QUEUED
};

// Each returns its rows, most samples first, for the caller to free. The first gives the parts of an ordinary
// frame. The others are for a stream without frames, and cover all threads.
struct ps_steady *ps_why_frame_parts(const struct ps_why *why, size_t most, size_t *count);
struct ps_steady *ps_why_hot_paths(const struct ps_why *why, size_t most, size_t *count);
struct ps_steady *ps_why_blocked_paths(const struct ps_why *why, size_t most, size_t *count);

// words.c

// Adds a function's name without its address, in at most `columns` columns.
void ps_why_add_name(const struct ps_why *why, uint32_t label, size_t columns, struct ps_buffer *out);

// Adds `main > Update > Sleep`, likewise.
void ps_why_add_path(const struct ps_why *why, const struct ps_path *path, size_t columns,
                     struct ps_buffer *out);

// Adds ` (NAME)`, likewise, if the thread has a name of its own or a telling first function.
void ps_why_add_thread_name(const struct ps_why *why, const struct ps_partner *partner, size_t columns,
                            struct ps_buffer *out);

// Writes the commands that dig further, on at most three lines.
void ps_why_write_commands(const struct ps_why *why, uint32_t function, struct ps_table *table);

// write_text.c and write_data.c
void ps_why_write_text(const struct ps_why *why, struct ps_table *table);
struct ps_table *ps_why_write_data(const struct ps_why *why, struct ps_output *output,
                                   const struct ps_error *error);

#endif
