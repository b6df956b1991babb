// A stream's samples, counted by function and by address.
#ifndef PROFSTREAM_VIEWS_ANNOTATE_PROFILE_H
#define PROFSTREAM_VIEWS_ANNOTATE_PROFILE_H

#include "profstream/base/digest.h"
#include "profstream/base/limits.h"
#include "profstream/base/map.h"
#include "profstream/stream/sink.h"

// Samples that were at some place, and those in what it called. Each counts once, however it recurses.
struct ps_heat {
    uint64_t self, under;
    uint64_t last_stack; // that counted as under
};

static inline void ps_heat_add_under(struct ps_heat *heat, uint64_t stack, uint64_t samples)
{
    heat->under += heat->last_stack == stack ? 0 : samples;
    heat->last_stack = stack;
}

// What the stream says of an image. Without a `#image` line, that is at most the module in its labels.
struct ps_claim {
    char *module, *path, *export_id; // or NULL
    struct ps_sha256 sha256;
};

struct ps_range {
    uint64_t start, end;
};

// An address with samples. Those under a call are at its last byte.
struct ps_spot {
    uint64_t va;
    uint32_t subject;
    struct ps_heat heat;
    uint32_t callee, callee_count; // the subject that it called most, of how many
    uint64_t callee_samples;
};

// A function of one image, or a leaf outside the program.
struct ps_subject {
    char *label;
    uint32_t claim;
    bool is_outside;
    bool is_selected;    // by the options; for the caller to set
    struct ps_heat heat; // `under` leaves out what is in `self`
    struct ps_range *pieces;
    size_t piece_count, piece_capacity;
    const struct ps_spot **sites; // by address
    size_t site_count;
};

struct ps_profile {
    struct ps_claim claims[PS_MAX_IMAGES];
    uint32_t claim_count;
    struct ps_map *subjects, *sites; // to the structures above
    uint64_t samples, outside;
    uint64_t unpaired; // samples whose return addresses do not match their callers
    struct ps_naming *naming;
    struct ps_counting *counting;
};

// Memory follows the addresses sampled. With `keeps_stacks`, many stacks go to a temporary file.
void ps_profile_start(struct ps_profile *profile, bool keeps_stacks);
void ps_profile_free(struct ps_profile *profile);

bool ps_profile_note(struct ps_profile *profile, const struct ps_note *note, struct ps_error *error);
bool ps_profile_sample(struct ps_profile *profile, const struct ps_sample *sample, struct ps_error *error);

// Ends the input, and completes the counts and each subject's sites.
void ps_profile_finish(struct ps_profile *profile);

static inline struct ps_subject *ps_profile_subject(const struct ps_profile *profile, uint32_t id)
{
    return ps_map_value(profile->subjects, id);
}

// Delivers each site of each kept stack, innermost first. `stack` numbers the stacks from 1.
typedef void ps_spot_visitor(void *context, const struct ps_spot *site, bool is_leaf, uint64_t stack,
                             uint64_t samples);
bool ps_profile_visit(const struct ps_profile *profile, ps_spot_visitor *visit, void *context,
                      struct ps_error *error);

#endif
