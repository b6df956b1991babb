// Pairing the functions and the threads of two streams.
//
// Functions are paired in rounds, each by one clue, and only where exactly one function on each side has that
// clue. In one build, the clue is the start address, so a renamed function still pairs. If the code has
// moved, the clues are the translations from `ps-resolve --also`, and then the names: `Draw (0x401000)` pairs
// with `Draw (0x401200)`, but not if either side has a second Draw.
#include "match.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/captures.h"
#include "profstream/stream/label.h"

enum { BEFORE = PS_DIFF_BEFORE, AFTER = PS_DIFF_AFTER, SIDES = PS_DIFF_SIDES };

// What a function is known by in one round of pairing.
enum clue { LABEL, NAME, START, TRANSLATION };

struct pairing {
    struct ps_side *const *sides;
    uint32_t *partners[SIDES]; // by label: the other side's, or PS_NO_ID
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
    ps_buffer_add(key, clue == LABEL ? label : parts.module);
    ps_buffer_add_byte(key, '!');
    if (clue == LABEL)
        return !parts.has_start;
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
        for (uint32_t label = 0; label < ps_label_table_count(labels); label++) {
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
        if (!pair || pairing->partners[BEFORE][pair[BEFORE]] != PS_NO_ID ||
            pairing->partners[AFTER][pair[AFTER]] != PS_NO_ID)
            continue;
        pairing->partners[BEFORE][pair[BEFORE]] = pair[AFTER];
        pairing->partners[AFTER][pair[AFTER]] = pair[BEFORE];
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

// Returns a value of the first `#image` note, or a zeroed text.
static struct ps_text image_fact(const struct ps_side *side, const char *key)
{
    const struct ps_capture_facts *capture = ps_overview_capture(side->overview, 0);
    if (capture->image_count == 0)
        return (struct ps_text){0};
    return ps_note_value(&(struct ps_note){PS_NOTE_IMAGE, ps_text_of(capture->images[0])}, key);
}

// A patched exe has another hash and the same addresses, so the functions themselves are the evidence.
static bool has_moved(const struct pairing *pairing)
{
    // Two functions of one name may each have been sampled on one side only, so a stray pair proves nothing.
    enum { STAYED_FOR_EACH_STRAY = 20 };
    const uint32_t moved = count_pairs(pairing, NAME, true), stayed = count_pairs(pairing, NAME, false);
    if (moved > stayed / STAYED_FOR_EACH_STRAY)
        return true;
    const struct ps_text hash = image_fact(pairing->sides[BEFORE], "sha256");
    if (hash.length > 0 && ps_text_equal(hash, image_fact(pairing->sides[AFTER], "sha256")))
        return false;
    return 2 * count_pairs(pairing, START, false) <
           PS_MIN(pairing->functions[BEFORE], pairing->functions[AFTER]);
}

// Says whether a side's translations are addresses of the other side. If that side does not name its build,
// the answer is `may`.
static bool translates(const struct pairing *pairing, size_t side, bool may)
{
    const struct ps_text id = image_fact(pairing->sides[!side], "id"), also_id = pairing->also_ids[side];
    if (also_id.length == 0 || ps_text_equal(also_id, pairing->also_ids[!side]))
        return false;
    return id.length ? ps_text_equal(id, also_id) : may;
}

static void pair_functions(const struct pairing *pairing, struct ps_match *match)
{
    match->has_moved =
        has_moved(pairing) || translates(pairing, BEFORE, false) || translates(pairing, AFTER, false);
    uint32_t paired = match->has_moved ? 0 : pair_by(pairing, START, START);
    if (translates(pairing, BEFORE, match->has_moved))
        match->translated += pair_by(pairing, TRANSLATION, START);
    if (translates(pairing, AFTER, match->has_moved))
        match->translated += pair_by(pairing, START, TRANSLATION);
    if (match->has_moved && ps_text_equal(pairing->also_ids[BEFORE], pairing->also_ids[AFTER]))
        match->translated += pair_by(pairing, TRANSLATION, TRANSLATION);
    if (match->has_moved)
        match->named = pair_by(pairing, NAME, NAME);
    paired += match->translated + match->named;
    match->unpaired = pairing->functions[BEFORE] + pairing->functions[AFTER] - 2 * paired;
    pair_by(pairing, LABEL, LABEL);
}

static uint32_t name_function(const struct pairing *pairing, const struct ps_match *match, size_t side,
                              uint32_t label)
{
    const uint32_t partner = pairing->partners[side][label];
    if (side == BEFORE && partner != PS_NO_ID)
        return match->name_of[AFTER][partner];
    const struct ps_text text = ps_label_table_text(pairing->sides[side]->labels, label);
    if (partner != PS_NO_ID || !match->has_moved || !ps_label_parse(text).has_start)
        return ps_label_table_add(match->names, text);
    // Another function may have had this very label in the other build.
    char *marked = ps_format("%s [only %s]", text.bytes, side == BEFORE ? "before" : "after");
    const uint32_t name = ps_label_table_add(match->names, ps_text_of(marked));
    free(marked);
    return name;
}

static void start_side(struct pairing *pairing, size_t side)
{
    const uint32_t count = ps_label_table_count(pairing->sides[side]->labels);
    pairing->partners[side] = ps_alloc(count, sizeof(uint32_t));
    for (uint32_t label = 0; label < count; label++) {
        const struct ps_label parts = parts_of(pairing, side, label);
        pairing->partners[side][label] = PS_NO_ID;
        pairing->functions[side] += parts.has_start;
        if (parts.also_id.length > 0)
            pairing->also_ids[side] = parts.also_id;
    }
}

// Threads

// Returns the label of the thread's start if that is a function, or PS_NO_ID.
static uint32_t start_function(const struct ps_side *side, const struct ps_thread_info *thread)
{
    const struct ps_text start = ps_text_of(thread->start);
    return start.length && ps_label_parse(start).has_start ? ps_label_table_add(side->labels, start)
                                                           : PS_NO_ID;
}

// Ids differ from run to run, so a thread is known by its name, else by the function in which it starts.
static char *format_role(const struct ps_match *match, const struct ps_side *side, const uint32_t *name_of,
                         const struct ps_thread_info *thread, bool uses_names)
{
    if (thread->is_main)
        return ps_format("main");
    if (thread->name && uses_names)
        return ps_format("named %s", thread->name);
    uint32_t function = start_function(side, thread);
    if (function == PS_NO_ID)
        function = ps_side_root(side, thread->index);
    if (function != PS_NO_ID)
        return ps_format("in %s", ps_label_table_text(match->names, name_of[function]).bytes);
    return ps_format("at %s",
                     thread->start && !ps_text_starts(ps_text_of(thread->start), "0x") ? thread->start : "");
}

static bool names_threads(const struct ps_side *side)
{
    for (uint32_t rank = 0; rank < ps_overview_thread_count(side->overview); rank++)
        if (ps_overview_thread(side->overview, rank)->name)
            return true;
    return false;
}

static void cast_threads(struct ps_match *match, struct ps_side *const *sides, size_t side,
                         bool merge_threads)
{
    const struct ps_overview *overview = sides[side]->overview;
    const bool uses_names = names_threads(sides[BEFORE]) && names_threads(sides[AFTER]);
    match->role_of[side] = ps_alloc(ps_overview_thread_count(overview), sizeof(uint32_t));
    for (uint32_t rank = 0; rank < ps_overview_thread_count(overview); rank++) {
        const struct ps_thread_info *thread = ps_overview_thread(overview, rank);
        if (thread->samples == 0)
            continue;
        char *key = merge_threads ? ps_format("all")
                                  : format_role(match, sides[side], match->name_of[side], thread, uses_names);
        match->role_of[side][thread->index] = ps_map_add(match->roles, ps_text_of(key), NULL);
        struct ps_role *role = ps_map_value(match->roles, match->role_of[side][thread->index]);
        if (role->threads[side]++ == 0)
            role->first[side] = thread;
        free(key);
    }
}

struct ps_match ps_match_sides(struct ps_side *const *sides, bool merge_threads)
{
    struct ps_match match = {.names = ps_label_table_create(),
                             .roles = ps_map_create(sizeof(struct ps_role))};
    struct pairing pairing = {.sides = sides};
    for (size_t side = 0; side < SIDES; side++) {
        for (uint32_t rank = 0; rank < ps_overview_thread_count(sides[side]->overview); rank++)
            start_function(sides[side], ps_overview_thread(sides[side]->overview, rank));
        start_side(&pairing, side);
    }
    pair_functions(&pairing, &match);
    for (size_t side = SIDES; side-- > 0;) {
        const uint32_t count = ps_label_table_count(sides[side]->labels);
        match.name_of[side] = ps_alloc(count, sizeof(uint32_t));
        for (uint32_t label = 0; label < count; label++)
            match.name_of[side][label] = name_function(&pairing, &match, side, label);
        cast_threads(&match, sides, side, merge_threads);
        free(pairing.partners[side]);
    }
    return match;
}

void ps_match_free(struct ps_match *match)
{
    for (size_t side = 0; side < SIDES; side++) {
        free(match->name_of[side]);
        free(match->role_of[side]);
    }
    ps_map_destroy(match->roles);
    ps_label_table_destroy(match->names);
}
