// What ps_why finds, for the code that finds it and the code that prints it.
#ifndef PROFSTREAM_VIEWS_WHY_MODEL_H
#define PROFSTREAM_VIEWS_WHY_MODEL_H

#include "outside.h"

#include "profstream/views/why/why.h"

#include "profstream/profile/frames/replay.h"
#include "profstream/table/ranking.h"

// A piece of a stack, outermost first. A longer one loses its middle.
enum { PS_PATH_ROOM = 32 };
struct ps_path {
    uint32_t labels[PS_PATH_ROOM];
    size_t depth;
    double percent; // of the samples in question reach its end
};

enum ps_cause_kind { PS_CAUSE_WORK, PS_CAUSE_WAIT, PS_CAUSE_NO_CPU };

// What shows that the subject waited for another thread.
enum ps_evidence { PS_EVIDENCE_NONE, PS_EVIDENCE_OWNER, PS_EVIDENCE_INFERRED };

// In a cause's tree, this stands for whichever thread the subject waited for.
#define PS_CULPRIT_THREAD (UINT32_MAX - 2)

// A run of slow frames with one cause.
struct ps_episode {
    uint64_t number, start_us; // of its first frame
    uint64_t last_number;
    uint32_t capture;
};

// Where one of a cause's threads was.
struct ps_place {
    uint32_t function; // the one that tells most, or PS_NO_ID
    struct ps_path path;
    uint32_t described_caller; // the nearest, if the function has no name and no description; or PS_NO_ID
};

struct ps_rhythm {
    double period_us, period_frames; // 0 unless it is periodic
    bool keeps_frame_count;          // the period is one of frames rather than of time
    bool is_unbroken;                // every episode is on the beat
};

struct ps_cause {
    enum ps_cause_kind kind;
    enum ps_evidence evidence;
    uint32_t key;      // the function that grew, waited or was waited for; PS_NO_ID for a lack of CPU
    uint32_t deep_key; // see ps_cause_deep_key
    uint64_t frames;
    double least_us, most_us; // of extra time in one frame
    double lost_us;           // its part of what its frames took beyond an ordinary one
    double extra_us;      // what the subject spent on it beyond the usual; more, if frames have time to spare
    double extra_samples; // the same in samples, as the weight of the evidence
    struct ps_episode *episodes; // the first few hundred, in order
    size_t episode_count;

    // At its ticks, as PS_SLOW: the subject, and the end of the critical path if that is another thread.
    struct ps_call_tree tree;
    struct ps_outside_sum outside; // of the end of the critical path
    uint64_t spins;         // samples in which the subject ran, or woke to look, although it was waiting
    uint64_t others_active; // samples of other threads that ran or were ready to
    uint32_t thread; // the first that was at the end of the critical path; PS_SUBJECT_THREAD without evidence
    uint32_t via;    // the lock's owner, if that was itself waiting; or PS_NO_ID
    bool has_other_threads; // they take that thread's part at other times

    // Once all frames are in.
    struct ps_place subject, culprit; // the latter is empty without evidence
    uint32_t entry;                   // the outermost function of the culprit's thread, or PS_NO_ID
    struct ps_rhythm rhythm;
};

struct ps_why {
    struct ps_why_options options;
    struct ps_frame_log *log;
    struct ps_why_follower *follower; // or NULL
    uint64_t slow_samples;
    double lost_us, worst_us;
    bool renders_in_software;
    double low_rate;         // the 1% low, or 0
    double unseen_us;        // of the lost time, what passed without samples
    struct ps_cause *causes; // worst first, once they are all found
    size_t cause_count;
    double unexplained_us;
    struct ps_trend *trends; // one of each kind, as in trend.h
    struct ps_spool blames;  // for ps_why_next_blame
    uint32_t *ranks;         // by the id that a blame has in the spool
};

// Returns the subject's samples in the ordinary frames.
static inline struct ps_function_count ps_why_usual(const struct ps_why *why, uint32_t label)
{
    return ps_call_tree_count(&why->log->tree, PS_ORDINARY, PS_SUBJECT_THREAD, label);
}

// Returns the thread of a cause's tree that is at the end of its critical path, and where that was.
static inline uint32_t ps_cause_end(const struct ps_cause *cause)
{
    return cause->evidence == PS_EVIDENCE_NONE ? PS_SUBJECT_THREAD : PS_CULPRIT_THREAD;
}

static inline const struct ps_place *ps_cause_end_place(const struct ps_cause *cause)
{
    return cause->evidence == PS_EVIDENCE_NONE ? &cause->subject : &cause->culprit;
}

static inline struct ps_function_count ps_cause_count(const struct ps_cause *cause, uint32_t thread,
                                                      uint32_t label)
{
    return ps_call_tree_count(&cause->tree, PS_SLOW, thread, label);
}

// Says whether the slow frames are stalls, which were found from the samples alone.
static inline bool ps_why_has_stalls(const struct ps_why *why)
{
    return !why->log->has_frames && why->log->slow.frames > 0;
}

// Returns the time that these samples stand for in an ordinary frame.
double ps_why_ordinary_us(const struct ps_why *why, uint64_t samples);

// Says whether ordinary frames hardly ever show the subject in this function.
bool ps_why_is_rare(const struct ps_why *why, uint32_t label);

bool ps_why_is_own(const struct ps_why *why, uint32_t label);

// Returns a zeroed text unless the function has a description. `label` may be PS_NO_ID.
struct ps_text ps_why_description(const struct ps_why *why, uint32_t label);

void ps_cause_free(struct ps_cause *cause);

// Adds what `other` has found, up to "once all frames are in".
void ps_cause_merge(struct ps_cause *cause, const struct ps_cause *other);
void ps_cause_merge_episodes(struct ps_cause *cause, const struct ps_cause *other);

// Returns how many of a cause's samples beyond the usual have one of its threads in a function.
struct ps_share ps_cause_share(const struct ps_why *why, const struct ps_cause *cause, uint32_t thread,
                               uint32_t label);

static inline double ps_fraction(struct ps_share share)
{
    return share.trials > 0 ? share.hits / share.trials : 0;
}

// How many processors the other threads wanted, on average: at a cause's ticks, and in ordinary frames.
struct ps_rivals {
    double then, usual;
};

struct ps_rivals ps_cause_rivals(const struct ps_why *why, const struct ps_cause *cause);

void ps_path_append(struct ps_path *path, uint32_t label);

// Removes the first `count` functions.
void ps_path_cut(struct ps_path *path, size_t count);

#endif
