// Counting samples by function and by address.
#include "profile.h"

#include "profstream/base/alloc.h"

struct edge {
    uint32_t site, callee;
};

// A kept stack is this, and then the uint32_t ids of its call sites, innermost first.
struct kept_stack {
    uint64_t samples, leaf_site; // the site is PS_NO_ID for a leaf outside the program
};

static struct ps_spot *site_of(const struct ps_profile *profile, uint32_t id)
{
    return ps_map_value(profile->sites, id);
}

static uint32_t find_site(struct ps_profile *profile, uint32_t symbol, uint64_t va)
{
    const uint64_t key[] = {symbol, va};
    bool is_new = false;
    const uint32_t id = ps_map_add(profile->sites, PS_KEY(key), &is_new);
    if (is_new)
        *site_of(profile, id) = (struct ps_spot){.va = va, .symbol = symbol};
    return id;
}

static void cover_symbols(struct ps_profile *profile)
{
    profile->symbols = ps_extend(profile->symbols, &profile->symbol_count, &profile->symbol_capacity,
                                 ps_map_count(profile->table->symbols), sizeof *profile->symbols);
}

static uint32_t find_symbol(struct ps_profile *profile, const struct ps_stack *stack, size_t index)
{
    const uint32_t id = ps_symbol_table_add_symbol(profile->table, ps_stack_label(stack, index),
                                                   stack->outside && index == stack->depth - 1);
    if (id >= profile->symbol_count)
        cover_symbols(profile);
    return id;
}

static bool is_outside(const struct ps_profile *profile, uint32_t symbol)
{
    return ps_symbol_of(profile->table, symbol)->image == PS_NO_ID;
}

static void count_stack(void *context, const struct ps_stack *stack)
{
    struct ps_profile *profile = context;
    const uint64_t number = ++profile->stack_count;
    uint32_t callee = find_symbol(profile, stack, stack->depth - 1);
    profile->symbols[callee].heat.self += stack->samples;
    profile->symbols[callee].heat.last_stack = number;
    if (!stack->has_addresses)
        profile->unpaired += stack->samples;
    struct kept_stack head = {stack->samples, PS_NO_ID};
    if (is_outside(profile, callee))
        profile->outside += stack->samples;
    else if (profile->keeps_stacks)
        head.leaf_site = find_site(profile, callee, stack->sites[stack->frames[stack->depth - 1]].address);
    profile->record.length = 0;
    ps_buffer_add(&profile->record, PS_KEY(head));

    for (size_t i = stack->depth - 1; i-- > 0;) {
        const uint32_t caller = find_symbol(profile, stack, i);
        ps_heat_add_under(&profile->symbols[caller].heat, number, stack->samples);
        if (stack->has_addresses) {
            const struct edge edge = {find_site(profile, caller, stack->sites[stack->frames[i]].address - 1),
                                      callee};
            ps_heat_add_under(&site_of(profile, edge.site)->heat, number, stack->samples);
            *(uint64_t *)ps_map_at(profile->edges, PS_KEY(edge)) += stack->samples;
            ps_buffer_add(&profile->record, PS_KEY(edge.site));
        }
        callee = caller;
    }
    if (profile->keeps_stacks)
        ps_spool_add(&profile->kept, 0, ps_buffer_text(&profile->record));
}

void ps_profile_start(struct ps_profile *profile, struct ps_symbol_table *table, bool keeps_stacks)
{
    // Unless the stacks are kept, the leaf's address would only multiply them. ps_profile_sample counts it.
    *profile = (struct ps_profile){
        .table = table,
        .sites = ps_map_create(sizeof(struct ps_spot)),
        .edges = ps_map_create(sizeof(uint64_t)),
        .keeps_stacks = keeps_stacks,
        .stacks = ps_stack_table_create(
            (struct ps_stack_options){table->labels, keeps_stacks ? PS_STACK_SITES : PS_STACK_CALL_SITES,
                                      PS_FLAG_OUTSIDE, .is_bounded = true, count_stack, profile}),
    };
}

void ps_profile_free(struct ps_profile *profile)
{
    ps_stack_table_destroy(profile->stacks);
    ps_map_destroy(profile->sites);
    ps_map_destroy(profile->edges);
    ps_buffer_free(&profile->record);
    ps_spool_free(&profile->kept);
    free(profile->symbols);
    free(profile->leaves);
    free(profile->sorted_sites);
}

static bool check_limits(const struct ps_profile *profile, struct ps_error *error)
{
    if (ps_map_count(profile->table->images) > PS_MAX_IMAGES)
        return ps_fail(error, "more images than the limit of %d", PS_MAX_IMAGES);
    return ps_symbol_table_check(profile->table, error);
}

bool ps_profile_sample(struct ps_profile *profile, const struct ps_sample *sample, struct ps_error *error)
{
    bool is_new;
    const uint32_t id = ps_stack_table_add(profile->stacks, 0, sample, &is_new);
    if (is_new) {
        // Rows with equal counts are ordered by symbol id,
        // so symbols are added now and not at the next flush.
        const struct ps_stack stack = ps_stack_table_stack(profile->stacks, id);
        const uint32_t leaf = find_symbol(profile, &stack, stack.depth - 1);
        for (size_t i = stack.depth - 1; i-- > 0;)
            find_symbol(profile, &stack, i);
        if (!check_limits(profile, error))
            return false;
        profile->leaves = ps_grow(profile->leaves, &profile->leaf_capacity, (size_t)id + 1, sizeof leaf);
        profile->leaves[id] = is_outside(profile, leaf) ? PS_NO_ID : leaf;
    }
    if (profile->leaves[id] != PS_NO_ID)
        site_of(profile, find_site(profile, profile->leaves[id], sample->ip))->heat.self++;
    profile->samples++;
    return true;
}

// Results

static void choose_callees(struct ps_profile *profile)
{
    for (uint32_t id = 0; id < ps_map_count(profile->edges); id++) {
        const struct edge *edge = ps_map_key_struct(profile->edges, id);
        const uint64_t samples = *(const uint64_t *)ps_map_value(profile->edges, id);
        struct ps_spot *site = site_of(profile, edge->site);
        site->callee_count++;
        if (samples > site->callee_samples) {
            site->callee = edge->callee;
            site->callee_samples = samples;
        }
    }
}

static int compare_sites(const void *left, const void *right)
{
    const struct ps_spot *a = *(const struct ps_spot *const *)left,
                         *b = *(const struct ps_spot *const *)right;
    return a->symbol != b->symbol ? PS_COMPARE(a->symbol, b->symbol) : PS_COMPARE(a->va, b->va);
}

bool ps_profile_finish(struct ps_profile *profile, struct ps_error *error)
{
    ps_stack_table_flush(profile->stacks);
    if (!check_limits(profile, error))
        return false;
    profile->image_count = ps_map_count(profile->table->images);
    cover_symbols(profile);
    for (uint32_t id = 0; id < profile->symbol_count; id++)
        profile->symbols[id].info = ps_symbol_of(profile->table, id);
    choose_callees(profile);

    const uint32_t count = ps_map_count(profile->sites);
    const struct ps_spot **sites = profile->sorted_sites = ps_alloc(count, sizeof(struct ps_spot *));
    for (uint32_t id = 0; id < count; id++)
        sites[id] = site_of(profile, id);
    ps_sort(sites, count, sizeof(struct ps_spot *), compare_sites);
    for (uint32_t i = count; i-- > 0;) {
        profile->symbols[sites[i]->symbol].sites = &sites[i];
        profile->symbols[sites[i]->symbol].site_count++;
    }
    return true;
}

bool ps_profile_visit(struct ps_profile *profile, ps_spot_visitor *visit, void *context,
                      struct ps_error *error)
{
    struct ps_spool *kept = &profile->kept;
    ps_spool_rewind(kept);
    for (struct ps_spooled record; ps_spool_next(kept, &record);) {
        struct kept_stack stack;
        memcpy(&stack, record.bytes.bytes, sizeof stack);
        if (stack.leaf_site != PS_NO_ID)
            visit(context, site_of(profile, (uint32_t)stack.leaf_site), true, kept->count, stack.samples);
        for (size_t at = sizeof stack; at < record.bytes.length; at += sizeof(uint32_t)) {
            uint32_t site;
            memcpy(&site, record.bytes.bytes + at, sizeof site);
            visit(context, site_of(profile, site), false, kept->count, stack.samples);
        }
    }
    return ps_spool_check(kept, error);
}
