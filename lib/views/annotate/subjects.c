// Following a stream's images and functions.
#include "subjects.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/label_table.h"
#include "profstream/stream/label.h"

struct ps_naming {
    struct ps_map *pieces;   // those that subjects have already
    struct ps_map *bindings; // the present capture's labels, to subjects
    struct ps_map *modules;  // its modules, to claims; the empty name stands for the first
};

void ps_subjects_start(struct ps_profile *profile)
{
    profile->subjects = ps_map_create(sizeof(struct ps_subject));
    profile->naming = ps_alloc(1, sizeof *profile->naming);
    *profile->naming = (struct ps_naming){ps_map_create(0), ps_map_create(sizeof(uint32_t)),
                                          ps_map_create(sizeof(uint32_t))};
}

static void free_claim(struct ps_claim *claim)
{
    free(claim->module);
    free(claim->path);
    free(claim->export_id);
}

void ps_subjects_free(struct ps_profile *profile)
{
    for (uint32_t id = 0; id < profile->claim_count; id++)
        free_claim(&profile->claims[id]);
    for (uint32_t id = 0; id < ps_map_count(profile->subjects); id++) {
        free(ps_profile_subject(profile, id)->label);
        free(ps_profile_subject(profile, id)->pieces);
    }
    ps_map_destroy(profile->subjects);
    ps_map_destroy(profile->naming->pieces);
    ps_map_destroy(profile->naming->bindings);
    ps_map_destroy(profile->naming->modules);
    free(profile->naming);
}

// Takes over the claim's strings.
static bool add_claim(struct ps_profile *profile, struct ps_claim claim, uint32_t *id, struct ps_error *error)
{
    for (*id = 0; *id < profile->claim_count; ++*id) {
        const struct ps_claim *known = &profile->claims[*id];
        if (strcmp(known->sha256.hex, claim.sha256.hex) == 0 &&
            (claim.sha256.hex[0] || ps_text_equal(ps_text_of(known->module), ps_text_of(claim.module))))
            break;
    }
    if (*id == profile->claim_count && *id < PS_MAX_IMAGES)
        profile->claims[profile->claim_count++] = claim;
    else
        free_claim(&claim);
    return *id < PS_MAX_IMAGES || ps_fail(error, "more images than the limit of %d", PS_MAX_IMAGES);
}

static bool take_image(struct ps_profile *profile, const struct ps_note *note, struct ps_error *error)
{
    struct ps_map *modules = profile->naming->modules;
    struct ps_claim claim = {.module = ps_note_string(note, "module"),
                             .path = ps_note_string(note, "path"),
                             .export_id = ps_note_string(note, "id")};
    char *hash = ps_note_string(note, "sha256");
    ps_sha256_parse(hash, &claim.sha256);
    free(hash);
    const bool is_first = ps_map_count(modules) == 0;
    const uint32_t slot = ps_map_add(modules, ps_text_of(claim.module ? claim.module : ""), NULL);
    uint32_t id = 0;
    if (!add_claim(profile, claim, &id, error))
        return false;
    *(uint32_t *)ps_map_value(modules, slot) = id;
    if (is_first)
        *(uint32_t *)ps_map_at(modules, ps_text_of("")) = id;
    return true;
}

// `module` is the one that a `#function` line gave, or NULL.
static bool find_claim(struct ps_profile *profile, struct ps_text label, const char *module, uint32_t *id,
                       struct ps_error *error)
{
    const struct ps_text prefix = ps_label_parse(label).module;
    const struct ps_map *modules = profile->naming->modules;
    const uint32_t slot = ps_map_find(modules, module          ? ps_text_of(module)
                                               : prefix.length ? prefix
                                                               : ps_text_of(""));
    if (slot == PS_NO_ID)
        return add_claim(profile, (struct ps_claim){.module = prefix.length ? ps_text_copy(prefix) : NULL},
                         id, error);
    *id = *(const uint32_t *)ps_map_value(modules, slot);
    return true;
}

// Returns PS_NO_ID on failure. Two builds may share a label, so a subject is known by its image too.
static uint32_t find_subject(struct ps_profile *profile, struct ps_text label, bool is_outside,
                             const char *module, struct ps_error *error)
{
    struct ps_map *bindings = profile->naming->bindings;
    const uint32_t binding = ps_map_find(bindings, label);
    if (binding != PS_NO_ID)
        return *(const uint32_t *)ps_map_value(bindings, binding);
    uint32_t claim = PS_NO_ID;
    // A subject holds its label twice.
    if (!ps_label_table_check(NULL, 2 * ps_map_bytes(profile->subjects) + ps_map_bytes(bindings), error) ||
        (!is_outside && !find_claim(profile, label, module, &claim, error)))
        return PS_NO_ID;
    struct ps_buffer key = {0};
    ps_buffer_add(&key, PS_KEY(claim));
    ps_buffer_add(&key, label);
    bool is_new = false;
    const uint32_t id = ps_map_add(profile->subjects, ps_buffer_text(&key), &is_new);
    ps_buffer_free(&key);
    if (is_new)
        *ps_profile_subject(profile, id) =
            (struct ps_subject){.label = ps_text_copy(label), .claim = claim, .is_outside = is_outside};
    return *(uint32_t *)ps_map_at(bindings, label) = id;
}

static bool take_function(struct ps_profile *profile, const struct ps_note *note, struct ps_error *error)
{
    const struct ps_text label = ps_note_value(note, "label");
    struct ps_range range;
    if (label.length == 0 || !ps_note_number(note, "start", &range.start) ||
        !ps_note_number(note, "end", &range.end) || range.end <= range.start)
        return true;
    char *module = ps_note_string(note, "module");
    const uint32_t id = find_subject(profile, label, false, module, error);
    free(module);
    if (id == PS_NO_ID)
        return false;
    const uint64_t key[] = {id, range.start, range.end};
    bool is_new = false;
    ps_map_add(profile->naming->pieces, PS_KEY(key), &is_new);
    if (is_new) {
        struct ps_subject *subject = ps_profile_subject(profile, id);
        subject->pieces =
            ps_grow(subject->pieces, &subject->piece_capacity, subject->piece_count + 1, sizeof range);
        subject->pieces[subject->piece_count++] = range;
    }
    return true;
}

bool ps_subjects_note(struct ps_profile *profile, const struct ps_note *note, struct ps_error *error)
{
    if (note->kind == PS_NOTE_START)
        ps_map_clear(profile->naming->modules);
    if (note->kind == PS_NOTE_START || note->kind == PS_NOTE_IMAGE)
        ps_map_clear(profile->naming->bindings);
    if (note->kind == PS_NOTE_IMAGE)
        return take_image(profile, note, error);
    return note->kind != PS_NOTE_FUNCTION || take_function(profile, note, error);
}

uint32_t ps_subjects_find(struct ps_profile *profile, struct ps_text label, bool is_outside,
                          struct ps_error *error)
{
    return find_subject(profile, label, is_outside, NULL, error);
}
