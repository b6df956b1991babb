// Pairing the functions of two streams.
//
// Each module is paired by itself, since one library may have been rebuilt while the exe stayed as it was.
// Functions are paired in rounds, each by one clue, and only where exactly one function on each side has that
// clue. In one build, the clue is the start address, so a renamed function still pairs. If the code has
// moved, the clues are the translations from `ps-resolve --also`, and then the names: `Draw (0x401000)` pairs
// with `Draw (0x401200)`, but not if either side has a second Draw.
#include "pairing.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/overview/captures.h"
#include "profstream/stream/label.h"

enum { BEFORE = PS_DIFF_BEFORE, AFTER = PS_DIFF_AFTER, SIDES = PS_DIFF_SIDES };

// What a function is known by in one round of pairing.
enum clue { LABEL, NAME, START, TRANSLATION };

// One module of both sides.
struct pairing {
    struct ps_side *const *sides;
    struct ps_partner *const *partners; // by side and label
    struct ps_text name;                // empty for the program
    struct ps_text images[SIDES];       // the `#image` notes, or zeroed
    uint32_t *labels[SIDES];
    size_t label_count[SIDES], label_capacity[SIDES];
    uint32_t functions[SIDES];
    struct ps_text also_ids[SIDES];
};

struct candidates {
    uint32_t count[SIDES], label[SIDES];
};

static struct ps_label parts_of(const struct pairing *pairing, size_t side, uint32_t label)
{
    return ps_label_parse(ps_label_table_text(pairing->sides[side]->labels, label));
}

// Returns false if the function has no such clue.
static bool format_clue(struct ps_text label, enum clue clue, struct ps_buffer *key)
{
    const struct ps_label parts = ps_label_parse(label);
    key->length = 0;
    if (clue == LABEL) {
        ps_buffer_add(key, label);
        return !parts.has_start;
    }
    if (clue == NAME) {
        ps_buffer_add(key, parts.name);
        // A name made from an address says nothing in another build.
        return parts.has_start && !ps_text_find(parts.name, "FUN_");
    }
    ps_buffer_add_decimal(key, clue == START ? parts.start : parts.also_start);
    return clue == START ? parts.has_start : parts.has_also_start;
}

// Returns each clue with the functions that have it.
static struct ps_map *gather(const struct pairing *pairing, enum clue before, enum clue after)
{
    struct ps_map *found = ps_map_create(sizeof(struct candidates));
    struct ps_buffer key = {0};
    for (size_t side = 0; side < SIDES; side++) {
        const struct ps_label_table *labels = pairing->sides[side]->labels;
        for (size_t i = 0; i < pairing->label_count[side]; i++) {
            const uint32_t label = pairing->labels[side][i];
            if (!format_clue(ps_label_table_text(labels, label), side == BEFORE ? before : after, &key))
                continue;
            struct candidates *candidates = ps_map_at(found, ps_buffer_text(&key));
            candidates->count[side]++;
            candidates->label[side] = label;
        }
    }
    ps_buffer_free(&key);
    return found;
}

static const uint32_t *unique_pair(const struct ps_map *found, uint32_t id)
{
    const struct candidates *candidates = ps_map_value(found, id);
    return candidates->count[BEFORE] == 1 && candidates->count[AFTER] == 1 ? candidates->label : NULL;
}

// Pairs the functions that are still single and alone in having a clue. Returns how many.
static uint32_t pair_by(const struct pairing *pairing, enum clue before, enum clue after)
{
    struct ps_map *found = gather(pairing, before, after);
    uint32_t paired = 0;
    for (uint32_t id = 0; id < ps_map_count(found); id++) {
        const uint32_t *pair = unique_pair(found, id);
        if (!pair || pairing->partners[BEFORE][pair[BEFORE]].label != PS_NO_ID ||
            pairing->partners[AFTER][pair[AFTER]].label != PS_NO_ID)
            continue;
        pairing->partners[BEFORE][pair[BEFORE]].label = pair[AFTER];
        pairing->partners[AFTER][pair[AFTER]].label = pair[BEFORE];
        paired++;
    }
    ps_map_destroy(found);
    return paired;
}

// Counts the pairs that a clue would give, by whether their starts differ.
static uint32_t count_pairs(const struct pairing *pairing, enum clue clue, bool moved)
{
    struct ps_map *found = gather(pairing, clue, clue);
    uint32_t count = 0;
    for (uint32_t id = 0; id < ps_map_count(found); id++) {
        const uint32_t *pair = unique_pair(found, id);
        count += pair && moved == (parts_of(pairing, BEFORE, pair[BEFORE]).start !=
                                   parts_of(pairing, AFTER, pair[AFTER]).start);
    }
    ps_map_destroy(found);
    return count;
}

// Returns a value of the module's `#image` note, or a zeroed text.
static struct ps_text image_fact(const struct pairing *pairing, size_t side, const char *key)
{
    if (pairing->images[side].length == 0)
        return (struct ps_text){0};
    return ps_note_value(&(struct ps_note){PS_NOTE_IMAGE, pairing->images[side]}, key);
}

enum likeness { UNKNOWN, SAME_FILE, OTHER_FILE };

static enum likeness compare_files(const struct pairing *pairing)
{
    const struct ps_text before = image_fact(pairing, BEFORE, "sha256"),
                         after = image_fact(pairing, AFTER, "sha256");
    if (before.length == 0 || after.length == 0)
        return UNKNOWN;
    return ps_text_equal(before, after) ? SAME_FILE : OTHER_FILE;
}

// A patched exe has another hash and the same addresses, so the functions themselves are the evidence.
static bool has_moved(const struct pairing *pairing)
{
    // Two functions of one name may each have been sampled on one side only, so a stray pair proves nothing.
    enum { STAYED_FOR_EACH_STRAY = 20 };
    const uint32_t moved = count_pairs(pairing, NAME, true), stayed = count_pairs(pairing, NAME, false);
    if (compare_files(pairing) == SAME_FILE)
        return moved > stayed && moved > 1;
    if (moved > stayed / STAYED_FOR_EACH_STRAY)
        return true;
    return 2 * count_pairs(pairing, START, false) <
           PS_MIN(pairing->functions[BEFORE], pairing->functions[AFTER]);
}

// Says whether a side's translations are addresses of the other side. If that side does not name its build,
// the answer is `may`.
static bool translates(const struct pairing *pairing, size_t side, bool may)
{
    const struct ps_text id = image_fact(pairing, !side, "id"), also_id = pairing->also_ids[side];
    if (also_id.length == 0 || ps_text_equal(also_id, pairing->also_ids[!side]))
        return false;
    return id.length ? ps_text_equal(id, also_id) : may;
}

static void warn_of_strangers(const struct pairing *pairing, const struct ps_error *error)
{
    ps_warn(error,
            "%.*s%sno function of one stream was found in the other; for two builds, name the functions "
            "or give ps-resolve --also",
            PS_QUOTE(pairing->name), pairing->name.length ? ": " : "");
}

static void pair_module(const struct pairing *pairing, struct ps_match *match, const struct ps_error *error)
{
    const bool moved =
        has_moved(pairing) || translates(pairing, BEFORE, false) || translates(pairing, AFTER, false);
    // A rebuild may move only the last few functions, and leave another at the old address of one of them.
    if (!moved && compare_files(pairing) == OTHER_FILE)
        pair_by(pairing, NAME, NAME);
    if (!moved)
        pair_by(pairing, START, START);
    uint32_t translated = 0;
    if (translates(pairing, BEFORE, moved))
        translated += pair_by(pairing, TRANSLATION, START);
    if (translates(pairing, AFTER, moved))
        translated += pair_by(pairing, START, TRANSLATION);
    pair_by(pairing, LABEL, LABEL);
    if (!moved)
        return;
    if (ps_text_equal(pairing->also_ids[BEFORE], pairing->also_ids[AFTER]))
        translated += pair_by(pairing, TRANSLATION, TRANSLATION);
    const uint32_t named = pair_by(pairing, NAME, NAME);
    if (translated + named == 0)
        warn_of_strangers(pairing, error);
    match->has_moved = true;
    match->translated += translated;
    match->named += named;
    match->unpaired += pairing->functions[BEFORE] + pairing->functions[AFTER] - 2 * (translated + named);
    for (size_t side = 0; side < SIDES; side++)
        for (size_t i = 0; i < pairing->label_count[side]; i++)
            pairing->partners[side][pairing->labels[side][i]].has_moved = true;
}

// A module is the same in any letter case, and whatever version follows its `.so`.
static struct pairing *find_module(struct ps_map *modules, struct ps_text name)
{
    struct ps_buffer key = {0};
    const char *version = ps_text_find(name, ".so.");
    ps_buffer_add_lower(&key, version ? ps_text_between(name.bytes, version + strlen(".so")) : name);
    struct pairing *pairing = ps_map_at(modules, ps_text_of(ps_buffer_string(&key)));
    ps_buffer_free(&key);
    return pairing;
}

static void sort_into_modules(struct ps_map *modules, const struct ps_side *own, size_t side,
                              struct ps_partner *partners)
{
    for (uint32_t label = 0; label < ps_label_table_count(own->labels); label++) {
        const struct ps_label parts = ps_label_parse(ps_label_table_text(own->labels, label));
        struct pairing *pairing = find_module(modules, parts.module);
        pairing->name = parts.module;
        pairing->labels[side] = ps_grow(pairing->labels[side], &pairing->label_capacity[side],
                                        pairing->label_count[side] + 1, sizeof label);
        pairing->labels[side][pairing->label_count[side]++] = label;
        pairing->functions[side] += parts.has_start;
        if (parts.also_id.length > 0)
            pairing->also_ids[side] = parts.also_id;
        partners[label].label = PS_NO_ID;
    }
    const struct ps_capture_facts *capture = ps_overview_capture(own->overview, 0);
    for (size_t i = 0; i < capture->image_count; i++) {
        const struct ps_note image = {PS_NOTE_IMAGE, ps_text_of(capture->images[i])};
        // The labels of the first image have no module.
        char *name = i > 0 ? ps_note_string(&image, "module") : NULL;
        if (i == 0 || name)
            find_module(modules, ps_text_of(name))->images[side] = image.line;
        free(name);
    }
}

void ps_pair_functions(struct ps_side *const *sides, struct ps_partner **partners, struct ps_match *match,
                       const struct ps_error *error)
{
    struct ps_map *modules = ps_map_create(sizeof(struct pairing));
    for (size_t side = 0; side < SIDES; side++) {
        partners[side] = ps_alloc(ps_label_table_count(sides[side]->labels), sizeof **partners);
        sort_into_modules(modules, sides[side], side, partners[side]);
    }
    for (uint32_t id = 0; id < ps_map_count(modules); id++) {
        struct pairing *pairing = ps_map_value(modules, id);
        pairing->sides = sides;
        pairing->partners = partners;
        pair_module(pairing, match, error);
        for (size_t side = 0; side < SIDES; side++)
            free(pairing->labels[side]);
    }
    ps_map_destroy(modules);
}
