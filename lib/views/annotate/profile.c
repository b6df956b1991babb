// Counting samples by function and by address.
#include "subjects.h"

#include "profstream/base/alloc.h"
#include "profstream/base/spool.h"
#include "profstream/profile/stacks.h"
#include "profstream/stream/label.h"

enum { CACHE_BYTES = 12 << 20, STACK_BYTES = 8 << 20 };

// A path is a run of steps, innermost first. The leaf's has no site, so that all its addresses share the
// path.
struct step {
    uint32_t subject, site;
};

struct path {
    uint64_t samples;
    uint32_t leaf;
    bool is_outside, is_unpaired;
};

struct pair {
    uint32_t first, second;
};

// A spooled stack is this, and then its path.
struct kept_stack {
    uint64_t samples, leaf_site;
};

struct ps_counting {
    struct ps_map *cache;  // return addresses and stack, to the path's id
    struct ps_map *paths;  // steps, to struct path
    struct ps_map *edges;  // site and callee, to samples
    struct ps_map *stacks; // path and leaf site, to samples; NULL unless they are kept
    struct ps_spool kept;  // the stacks that have left memory
    struct ps_buffer key;
    const struct ps_spot **sorted_sites;
    uint64_t stack_count;
};

void ps_profile_start(struct ps_profile *profile, bool keeps_stacks)
{
    *profile = (struct ps_profile){
        .sites = ps_map_create(sizeof(struct ps_spot)),
        .counting = ps_alloc(1, sizeof *profile->counting),
    };
    ps_subjects_start(profile);
    *profile->counting = (struct ps_counting){
        .cache = ps_map_create(sizeof(uint32_t)),
        .paths = ps_map_create(sizeof(struct path)),
        .edges = ps_map_create(sizeof(uint64_t)),
        .stacks = keeps_stacks ? ps_map_create(sizeof(uint64_t)) : NULL,
    };
}

void ps_profile_free(struct ps_profile *profile)
{
    struct ps_counting *counting = profile->counting;
    ps_subjects_free(profile);
    struct ps_map *maps[] = {profile->sites, counting->cache, counting->paths, counting->edges,
                             counting->stacks};
    for (size_t i = 0; i < PS_COUNT(maps); i++)
        ps_map_destroy(maps[i]);
    ps_buffer_free(&counting->key);
    ps_spool_free(&counting->kept);
    free(counting->sorted_sites);
    free(counting);
}

bool ps_profile_note(struct ps_profile *profile, const struct ps_note *note, struct ps_error *error)
{
    if (note->kind == PS_NOTE_START || note->kind == PS_NOTE_IMAGE)
        ps_map_clear(profile->counting->cache);
    return ps_subjects_note(profile, note, error);
}

static struct ps_spot *site_of(const struct ps_profile *profile, uint32_t id)
{
    return ps_map_value(profile->sites, id);
}

static uint32_t find_site(struct ps_profile *profile, uint32_t subject, uint64_t va)
{
    const uint64_t key[] = {subject, va};
    bool is_new = false;
    const uint32_t id = ps_map_add(profile->sites, PS_KEY(key), &is_new);
    if (is_new)
        *site_of(profile, id) = (struct ps_spot){.va = va, .subject = subject};
    return id;
}

static bool next_step(struct ps_text *steps, struct step *step)
{
    if (steps->length == 0)
        return false;
    memcpy(step, steps->bytes, sizeof *step);
    *steps = (struct ps_text){steps->bytes + sizeof *step, steps->length - sizeof *step};
    return true;
}

static void count_path(struct ps_profile *profile, struct ps_text steps, const struct path *path)
{
    const uint64_t stack = ++profile->counting->stack_count;
    struct ps_heat *leaf = &ps_profile_subject(profile, path->leaf)->heat;
    leaf->self += path->samples;
    leaf->last_stack = stack;
    profile->outside += path->is_outside ? path->samples : 0;
    profile->unpaired += path->is_unpaired ? path->samples : 0;
    uint32_t callee = path->leaf;
    for (struct step step; next_step(&steps, &step); callee = step.subject) {
        ps_heat_add_under(&ps_profile_subject(profile, step.subject)->heat, stack, path->samples);
        if (step.site == PS_NO_ID)
            continue;
        const struct pair edge = {step.site, callee};
        ps_heat_add_under(&site_of(profile, step.site)->heat, stack, path->samples);
        *(uint64_t *)ps_map_at(profile->counting->edges, PS_KEY(edge)) += path->samples;
    }
}

static struct pair pair_of(const struct ps_map *map, uint32_t id, uint64_t *samples)
{
    struct pair pair;
    memcpy(&pair, ps_map_key(map, id).bytes, sizeof pair);
    *samples = *(const uint64_t *)ps_map_value(map, id);
    return pair;
}

static void keep_stacks(struct ps_counting *counting)
{
    struct ps_buffer record = {0};
    for (uint32_t id = 0; id < ps_map_count(counting->stacks); id++) {
        uint64_t samples = 0;
        const struct pair stack = pair_of(counting->stacks, id, &samples);
        const struct kept_stack head = {samples, stack.second};
        record.length = 0;
        ps_buffer_add(&record, PS_KEY(head));
        ps_buffer_add(&record, ps_map_key(counting->paths, stack.first));
        ps_spool_add(&counting->kept, 0, ps_buffer_text(&record));
    }
    ps_buffer_free(&record);
    ps_map_clear(counting->stacks);
}

// Counts what the caches hold, and empties them.
static void settle(struct ps_profile *profile)
{
    struct ps_counting *counting = profile->counting;
    if (counting->stacks)
        keep_stacks(counting);
    for (uint32_t id = 0; id < ps_map_count(counting->paths); id++)
        count_path(profile, ps_map_key(counting->paths, id), ps_map_value(counting->paths, id));
    ps_map_clear(counting->paths);
    ps_map_clear(counting->cache);
}

// Returns PS_NO_ID on failure.
static uint32_t find_path(struct ps_profile *profile, const struct ps_sample *sample, struct ps_error *error)
{
    size_t depth = 0;
    for (struct ps_text rest = sample->stack; rest.bytes; depth++)
        ps_stack_pop(&rest);
    struct path path = {.is_unpaired = depth != sample->word_count + 1};
    struct step *steps = ps_alloc(depth, sizeof *steps);
    struct ps_text rest = sample->stack;
    for (size_t i = 0; i < depth; i++) {
        const bool is_outside = i == 0 && (sample->flags & PS_FLAG_OUTSIDE);
        const uint32_t subject = ps_subjects_find(profile, ps_stack_pop(&rest), is_outside, error);
        if (subject == PS_NO_ID) {
            free(steps);
            return PS_NO_ID;
        }
        const bool has_site = i > 0 && !path.is_unpaired;
        steps[i] = (struct step){subject,
                                 has_site ? find_site(profile, subject, sample->words[i - 1] - 1) : PS_NO_ID};
    }
    path.leaf = steps[0].subject;
    path.is_outside = ps_profile_subject(profile, path.leaf)->is_outside;
    bool is_new = false;
    const uint32_t id = ps_map_add(profile->counting->paths,
                                   (struct ps_text){(const char *)steps, depth * sizeof *steps}, &is_new);
    if (is_new)
        *(struct path *)ps_map_value(profile->counting->paths, id) = path;
    free(steps);
    return id;
}

static uint32_t recall_path(struct ps_profile *profile, const struct ps_sample *sample,
                            struct ps_error *error)
{
    struct ps_counting *counting = profile->counting;
    counting->key.length = 0;
    ps_buffer_add(&counting->key, PS_KEY(sample->word_count));
    ps_buffer_add(&counting->key,
                  (struct ps_text){(const char *)sample->words, sample->word_count * sizeof(uint64_t)});
    ps_buffer_add(&counting->key, sample->stack);
    const uint32_t cached = ps_map_find(counting->cache, ps_buffer_text(&counting->key));
    if (cached != PS_NO_ID)
        return *(const uint32_t *)ps_map_value(counting->cache, cached);
    if (ps_map_bytes(counting->cache) + ps_map_bytes(counting->paths) >= CACHE_BYTES)
        settle(profile);
    const uint32_t id = find_path(profile, sample, error);
    return *(uint32_t *)ps_map_at(counting->cache, ps_buffer_text(&counting->key)) = id;
}

bool ps_profile_sample(struct ps_profile *profile, const struct ps_sample *sample, struct ps_error *error)
{
    struct pair stack = {recall_path(profile, sample, error), PS_NO_ID};
    if (stack.first == PS_NO_ID)
        return false;
    struct path *path = ps_map_value(profile->counting->paths, stack.first);
    path->samples++;
    profile->samples++;
    if (!path->is_outside) {
        stack.second = find_site(profile, path->leaf, sample->ip);
        site_of(profile, stack.second)->heat.self++;
    }
    struct ps_map *stacks = profile->counting->stacks;
    if (stacks && ++*(uint64_t *)ps_map_at(stacks, PS_KEY(stack)) == 1 && ps_map_bytes(stacks) >= STACK_BYTES)
        keep_stacks(profile->counting);
    return true;
}

// Results

static void choose_callees(struct ps_profile *profile)
{
    for (uint32_t id = 0; id < ps_map_count(profile->counting->edges); id++) {
        uint64_t samples = 0;
        const struct pair edge = pair_of(profile->counting->edges, id, &samples);
        struct ps_spot *site = site_of(profile, edge.first);
        site->callee_count++;
        if (samples > site->callee_samples) {
            site->callee = edge.second;
            site->callee_samples = samples;
        }
    }
}

static int compare_sites(const void *left, const void *right)
{
    const struct ps_spot *a = *(const struct ps_spot *const *)left,
                         *b = *(const struct ps_spot *const *)right;
    return a->subject != b->subject ? PS_COMPARE(a->subject, b->subject) : PS_COMPARE(a->va, b->va);
}

void ps_profile_finish(struct ps_profile *profile)
{
    settle(profile);
    choose_callees(profile);
    const uint32_t count = ps_map_count(profile->sites);
    const struct ps_spot **sites = profile->counting->sorted_sites =
        ps_alloc(count, sizeof(struct ps_spot *));
    for (uint32_t id = 0; id < count; id++)
        sites[id] = site_of(profile, id);
    ps_sort(sites, count, sizeof(struct ps_spot *), compare_sites);
    for (uint32_t i = count; i-- > 0;) {
        struct ps_subject *subject = ps_profile_subject(profile, sites[i]->subject);
        subject->sites = &sites[i];
        subject->site_count++;
    }
}

bool ps_profile_visit(const struct ps_profile *profile, ps_spot_visitor *visit, void *context,
                      struct ps_error *error)
{
    struct ps_spool *kept = &profile->counting->kept;
    ps_spool_rewind(kept);
    for (struct ps_spooled record; ps_spool_next(kept, &record);) {
        struct kept_stack stack;
        memcpy(&stack, record.bytes.bytes, sizeof stack);
        if (stack.leaf_site != PS_NO_ID)
            visit(context, site_of(profile, (uint32_t)stack.leaf_site), true, kept->count, stack.samples);
        struct ps_text steps = {record.bytes.bytes + sizeof stack, record.bytes.length - sizeof stack};
        for (struct step step; next_step(&steps, &step);)
            if (step.site != PS_NO_ID)
                visit(context, site_of(profile, step.site), false, kept->count, stack.samples);
    }
    return ps_spool_check(kept, error);
}
