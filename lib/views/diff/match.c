// Pairing the threads of two streams, and giving both sides' functions shared names.
#include "match.h"

#include "pairing.h"
#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

enum { BEFORE = PS_DIFF_BEFORE, AFTER = PS_DIFF_AFTER, SIDES = PS_DIFF_SIDES };

static uint32_t name_function(const struct ps_match *match, const struct ps_side *own, size_t side,
                              uint32_t label, struct ps_partner partner)
{
    if (side == BEFORE && partner.label != PS_NO_ID)
        return match->name_of[AFTER][partner.label];
    const struct ps_text text = ps_label_table_text(own->labels, label);
    if (partner.label != PS_NO_ID || !partner.has_moved || !ps_label_parse(text).has_start)
        return ps_label_table_add(match->names, text);
    // Another function may have had this very label in the other build.
    char *marked = ps_format("%s [only %s]", text.bytes, side == BEFORE ? "before" : "after");
    const uint32_t name = ps_label_table_add(match->names, ps_text_of(marked));
    free(marked);
    return name;
}

// Returns the label of the thread's start if that is a function of the program's, or PS_NO_ID.
static uint32_t start_function(const struct ps_side *side, const struct ps_thread_info *thread)
{
    const struct ps_text start = ps_text_of(thread->start);
    if (start.length == 0 || !ps_label_parse(start).has_start ||
        ps_code_kind_of(ps_overview_system(side->overview), start) >= PS_CODE_SYSTEM)
        return PS_NO_ID;
    return ps_label_table_add(side->labels, start);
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
        role->is_busy |= !ps_overview_is_idle(overview, thread);
        free(key);
    }
}

struct ps_match ps_match_sides(struct ps_side *const *sides, bool merge_threads, const struct ps_error *error)
{
    struct ps_match match = {.names = ps_label_table_create(),
                             .roles = ps_map_create(sizeof(struct ps_role))};
    for (size_t side = 0; side < SIDES; side++)
        for (uint32_t rank = 0; rank < ps_overview_thread_count(sides[side]->overview); rank++)
            start_function(sides[side], ps_overview_thread(sides[side]->overview, rank));
    struct ps_partner *partners[SIDES];
    ps_pair_functions(sides, partners, &match, error);
    for (size_t side = SIDES; side-- > 0;) {
        const uint32_t count = ps_label_table_count(sides[side]->labels);
        match.name_of[side] = ps_alloc(count, sizeof(uint32_t));
        for (uint32_t label = 0; label < count; label++)
            match.name_of[side][label] =
                name_function(&match, sides[side], side, label, partners[side][label]);
        cast_threads(&match, sides, side, merge_threads);
        free(partners[side]);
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
