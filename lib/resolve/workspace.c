// A sample's way through the resolver: is it cached? If not, locate its words, unwind, and label the frames.
#include "workspace.h"

#include "address_cache.h"
#include "profstream/base/alloc.h"
#include "profstream/base/memo.h"
#include "profstream/stream/fields.h"
#include "profstream/unwind/by_rule.h"
#include "profstream/unwind/chain.h"
#include "profstream/unwind/classic.h"

struct ps_workspace {
    struct ps_address_space *space;
    const struct ps_resolve_options *options;
    const struct ps_map *roots;
    struct ps_address_reader reader;
    struct ps_address_cache *addresses;
    struct ps_stack_cache *stacks;
    struct ps_gap_search *gap_search;

    // Of the present sample.
    struct ps_word_store store;
    bool has_offsets;
    struct ps_stack_slots slots;
    struct ps_walk walk;
    struct ps_address outside_leaf;               // stands for a leaf whose module a search cannot see into
    const struct ps_address *shown[PS_MAX_WORDS]; // callers, innermost first
    uint64_t words[PS_MAX_WORDS];                 // their addresses
    struct ps_buffer stack;
    struct ps_labelled fresh[PS_MAX_CANDIDATES]; // what this thread has not labelled before
    size_t fresh_count;
};

static const struct ps_candidate *describe_slot(void *addresses, uint64_t address, bool is_ip)
{
    return &ps_address_cache_describe(addresses, address, is_ip)->candidate;
}

static const struct ps_function_node *find_export(void *addresses, const struct ps_candidate *site)
{
    const struct ps_address *export = ps_address_cache_export(addresses, ps_address_of(site));
    return export ? export->candidate.function : NULL;
}

struct ps_workspace *ps_workspace_create(struct ps_address_space *space, const struct ps_map *roots,
                                         const struct ps_error *error)
{
    struct ps_workspace *workspace = ps_alloc(1, sizeof *workspace);
    workspace->space = space;
    workspace->options = space->images.options;
    workspace->roots = roots;
    workspace->reader.space = space;
    workspace->reader.failure.warn = error->warn;
    workspace->addresses = ps_address_cache_create(&workspace->reader);
    workspace->stacks = ps_stack_cache_create();
    workspace->gap_search = ps_gap_search_create();
    workspace->slots.describe = describe_slot;
    workspace->slots.find_export = find_export;
    workspace->slots.context = workspace->addresses;
    return workspace;
}

void ps_workspace_destroy(struct ps_workspace *workspace)
{
    if (!workspace)
        return;
    ps_gap_search_destroy(workspace->gap_search);
    ps_stack_cache_destroy(workspace->stacks);
    ps_address_cache_destroy(workspace->addresses);
    ps_buffer_free(&workspace->stack);
    ps_address_reader_free(&workspace->reader);
    free(workspace);
}

void ps_workspace_forget_addresses(struct ps_workspace *workspace, struct ps_address_range range)
{
    // A stack can rest only on addresses that were looked up.
    if (ps_address_cache_drop(workspace->addresses, range))
        ps_workspace_forget_stacks(workspace);
}

void ps_workspace_forget_stacks(struct ps_workspace *workspace)
{
    ps_stack_cache_forget(workspace->stacks);
}

bool ps_workspace_is_full(const struct ps_workspace *workspace)
{
    return ps_stack_cache_is_full(workspace->stacks);
}

void ps_workspace_free_stacks(struct ps_workspace *workspace)
{
    ps_stack_cache_empty(workspace->stacks);
}

// Locating the words

// A place must lie at or above the slot that tells of it, or a walk could go round in circles.
static uint32_t place_from(uint64_t value, uint64_t least)
{
    return value >= least && value < PS_NOWHERE ? (uint32_t)value : PS_NOWHERE;
}

static void add_register(struct ps_stack_slots *slots, enum ps_word_kind kind, uint32_t offset,
                         uint64_t value)
{
    struct ps_code_slot *last = slots->code_count ? &slots->code[slots->code_count - 1] : NULL;
    if (offset == 0 && kind == PS_WORD_FRAME_POINTER)
        slots->fp = place_from(value, 0);
    else if (offset == 0)
        slots->has_all_code = true; // the marker `0@3`
    else if (last && last->offset == offset && kind == PS_WORD_FRAME_POINTER)
        last->saved_fp = place_from(value, offset);
    else if (last && last->offset == offset)
        last->saved_sp = place_from(value, offset + UINT64_C(1));
}

// Sorts the words by the kinds that profstream(5) describes.
// Returns false unless all have offsets, in rising order.
static bool fill_slots(struct ps_stack_slots *slots, const struct ps_sample *sample)
{
    if (!sample->offsets)
        return false;
    slots->code_count = slots->link_count = 0;
    slots->fp = PS_NOWHERE;
    slots->has_all_code = false;
    for (size_t i = 0; i < sample->word_count; i++) {
        const uint32_t marked = sample->offsets[i], offset = marked & ~(uint32_t)PS_WORD_KIND_MASK;
        if (marked > INT32_MAX || (i > 0 && marked <= sample->offsets[i - 1]))
            return false;
        const enum ps_word_kind kind = (enum ps_word_kind)(marked & PS_WORD_KIND_MASK);
        const uint64_t value = sample->words[i];
        if (kind == PS_WORD_CODE)
            slots->code[slots->code_count++] =
                (struct ps_code_slot){value, offset, PS_NOWHERE, PS_NOWHERE, NULL};
        else if (kind == PS_WORD_LINK)
            slots->links[slots->link_count++] = (struct ps_link_slot){offset, place_from(value, offset)};
        else
            add_register(slots, kind, offset, value);
    }
    return true;
}

// Returns how many of the words point into code. If the sample has offsets, copies those to `words`.
static size_t code_words(const struct ps_sample *sample, uint64_t *words)
{
    if (!sample->offsets)
        return sample->word_count;
    size_t count = 0;
    for (size_t i = 0; i < sample->word_count; i++)
        if (sample->offsets[i] == PS_NO_OFFSET || (sample->offsets[i] & PS_WORD_KIND_MASK) == PS_WORD_CODE)
            words[count++] = sample->words[i];
    return count;
}

// Without offsets, a capture may hold no word of the module that a thread started in.
static const struct ps_function_node *root_of(struct ps_workspace *workspace, uint64_t tid, bool has_offsets)
{
    const uint64_t *start = ps_map_get(workspace->roots, PS_KEY(tid));
    if (!start || !*start || (!has_offsets && !ps_address_space_locate_chosen(workspace->space, *start).file))
        return NULL;
    return ps_address_cache_describe(workspace->addresses, *start, true)->candidate.function;
}

// Unwinding

static void unwind_by_rule(struct ps_workspace *workspace)
{
    struct ps_walk *walk = &workspace->walk;
    workspace->slots.bits = workspace->space->bits;
    ps_unwind_by_rule(walk, &workspace->slots, workspace->gap_search);
    uint32_t live = 0;
    for (uint32_t i = 1; i < walk->candidate_count; i++) {
        const struct ps_address *frame = ps_address_of(walk->candidates[i]);
        live += frame->is_shown && frame->file && frame->file->analysis;
    }
    for (uint32_t i = 0; i < workspace->slots.code_count; i++)
        walk->dropped += ps_address_cache_is_return(workspace->addresses, workspace->slots.code[i].address);
    walk->dropped -= PS_MIN(live, walk->dropped);
}

// The search sees into a module that was not chosen only if the capture kept words of such modules.
static bool is_leaf_searchable(const struct ps_walk *walk, const struct ps_address *leaf)
{
    if (!leaf->is_shown || !leaf->candidate.function)
        return false;
    bool is_searchable = leaf->file->choice != NULL;
    for (uint32_t i = 1; !is_searchable && i < walk->candidate_count; i++)
        is_searchable = !ps_address_of(walk->candidates[i])->file->choice;
    return is_searchable;
}

static void search(struct ps_workspace *workspace, const struct ps_sample *sample,
                   const struct ps_address *leaf)
{
    struct ps_walk *walk = &workspace->walk;
    const size_t count = code_words(sample, workspace->words);
    walk->candidate_count +=
        ps_address_cache_select(workspace->addresses, sample->offsets ? workspace->words : sample->words,
                                count, walk->candidates + 1);
    if (!is_leaf_searchable(walk, leaf)) {
        workspace->outside_leaf.candidate.foreign = leaf->candidate.foreign;
        walk->candidates[0] = &workspace->outside_leaf.candidate;
    }
    if (workspace->options->method == PS_METHOD_CLASSIC)
        ps_classic_search(walk, workspace->options->keeps_recursion);
    else
        ps_chain_search(walk);
}

static void unwind(struct ps_workspace *workspace, const struct ps_sample *sample,
                   const struct ps_address *leaf)
{
    struct ps_walk *walk = &workspace->walk;
    const bool has_offsets = workspace->has_offsets =
        workspace->options->method == PS_METHOD_CHAIN && fill_slots(&workspace->slots, sample);
    walk->stamp++;
    walk->candidates[0] = &leaf->candidate;
    walk->candidate_count = 1;
    walk->root = root_of(workspace, sample->tid, has_offsets);
    walk->is_cut_short = sample->flags & PS_FLAG_SCAN_LIMIT;
    walk->caller_count = walk->dropped = 0;
    walk->is_broken = walk->is_close_guess = walk->is_by_rule = false;
    if (has_offsets)
        unwind_by_rule(workspace);
    else
        search(workspace, sample, leaf);
}

// Labelling

// Returns what a run of frames has in common: their function, or failing that their module.
static const void *identity_of(const struct ps_address *frame)
{
    if (frame->candidate.function)
        return frame->candidate.function->whole;
    if (frame->jit)
        return frame->jit;
    return frame->file;
}

// An export that only jumps onward leaves no return address, but the call names it. Returns it, or NULL if
// `inner` is that export already. With --recursion, a stack has exactly the frames that the thread had.
static const struct ps_address *vanished_export(struct ps_workspace *workspace, const struct ps_address *site,
                                                const struct ps_address *inner)
{
    const struct ps_import *import = workspace->has_offsets ? ps_called_import(site) : NULL;
    if (!import || !workspace->space->images.shows_all_modules || workspace->options->keeps_recursion ||
        inner->file == site->file || workspace->walk.caller_count > PS_MAX_WORDS / 2)
        return NULL;
    const struct ps_function_node *node = inner->candidate.function;
    const struct ps_function *inners = node ? ps_analysis_export(inner->file->analysis, import->name) : NULL;
    if (inners && inners == node->whole->function)
        return NULL;
    // Of two libraries with such an export, the thread may be in either.
    const struct ps_address *export = ps_address_cache_export(workspace->addresses, site);
    return export && (!inners || export->file == inner->file) ? export : NULL;
}

// Keeps the callers that the stack shows, with each run cut down to its innermost unless asked otherwise.
static uint32_t choose_shown(struct ps_workspace *workspace, const struct ps_address *leaf)
{
    const struct ps_walk *walk = &workspace->walk;
    const struct ps_resolve_options *options = workspace->options;
    const void *inner = identity_of(leaf);
    uint32_t count = 0;
    for (uint32_t i = 0; i < walk->caller_count; i++) {
        const struct ps_address *frame = ps_address_of(walk->candidates[walk->callers[i]]);
        if (!frame->is_shown ||
            (!ps_address_has_function(frame) && !workspace->space->images.shows_all_modules))
            continue;
        const struct ps_address *export = vanished_export(
            workspace, frame, i ? ps_address_of(walk->candidates[walk->callers[i - 1]]) : leaf);
        if (export && identity_of(export) != inner) {
            // Readers look a caller up at the byte before its word.
            workspace->words[count] = export->candidate.va + 1;
            workspace->shown[count++] = export;
        }
        if (identity_of(frame) != inner || options->keeps_recursion) {
            workspace->words[count] = frame->candidate.va;
            workspace->shown[count++] = frame;
        }
        inner = identity_of(frame);
    }
    return count;
}

static void add_label(struct ps_workspace *workspace, const struct ps_address *frame)
{
    if (ps_address_cache_label(workspace->addresses, frame, &workspace->stack) && frame->is_shown)
        workspace->fresh[workspace->fresh_count++] = ps_labelled_at(frame);
}

static bool label_stack(struct ps_workspace *workspace, const struct ps_address *leaf, uint32_t caller_count,
                        struct ps_error *error)
{
    workspace->stack.length = workspace->fresh_count = 0;
    for (uint32_t i = caller_count; i-- > 0;) {
        // Like any caller whose function is not known, a region of generated code is in brackets.
        const struct ps_address *caller = workspace->shown[i];
        if (caller->jit && !caller->jit->name[0])
            ps_jit_label(caller->jit, true, &workspace->stack);
        else
            add_label(workspace, caller);
        ps_buffer_add_byte(&workspace->stack, ';');
        // With the other fields, the line must stay one that can be read again.
        if (workspace->stack.length >= PS_MAX_LINE_BYTES - (2 << 20))
            return ps_fail(error, "the sample's stack would pass the limit of %d MiB a line",
                           PS_MAX_LINE_BYTES >> 20);
    }
    add_label(workspace, leaf);
    return true;
}

static uint64_t flags_of(const struct ps_walk *walk)
{
    return (walk->is_broken ? PS_FLAG_BROKEN : 0) | (walk->is_close_guess ? PS_FLAG_CLOSE_GUESS : 0) |
           (walk->is_by_rule ? PS_FLAG_BY_RULE : 0);
}

// Returns the id of the chain that the walk found, or PS_NO_ID on failure.
static uint32_t chain_of_walk(struct ps_workspace *workspace, const struct ps_leaf *leaf, bool *is_new,
                              struct ps_error *error)
{
    const uint32_t count = choose_shown(workspace, leaf->address);
    const uint64_t flags = flags_of(&workspace->walk);
    // The address cache's entries stay where they are until the stacks are forgotten.
    const struct ps_text callers = {(const char *)workspace->shown,
                                    count * sizeof(const struct ps_address *)};
    const uint64_t hash = ps_hash_with(ps_hash(callers) + leaf->label_hash, flags);
    const uint32_t known = ps_stack_cache_find_chain(workspace->stacks, hash);
    if (known != PS_NO_ID || !label_stack(workspace, leaf->address, count, error))
        return known;
    *is_new = true;
    const struct ps_chain chain = {ps_buffer_text(&workspace->stack),
                                   .flags = flags,
                                   .word_count = count,
                                   .words = workspace->words,
                                   .fresh_count = workspace->fresh_count,
                                   .fresh = workspace->fresh};
    return ps_stack_cache_add_chain(workspace->stacks, hash, &chain);
}

// The whole way

struct ps_sample_key ps_workspace_expect(const struct ps_workspace *workspace, const struct ps_sample *sample)
{
    return (struct ps_sample_key){ps_address_cache_expect(workspace->addresses, sample),
                                  ps_stack_cache_expect(workspace->stacks, sample)};
}

bool ps_workspace_resolve(struct ps_workspace *workspace, struct ps_sample *sample, struct ps_sample_key key,
                          struct ps_resolved *resolved, struct ps_error *error)
{
    if (ps_address_cache_make_room(workspace->addresses))
        ps_workspace_forget_stacks(workspace);
    const struct ps_leaf *leaf = ps_address_cache_leaf(workspace->addresses, sample, key.leaf, error);
    if (!leaf)
        return false;
    *resolved = (struct ps_resolved){.is_in_hidden_module = leaf->is_hidden};

    struct ps_stack_answer answer = ps_stack_cache_find(workspace->stacks, key.words, leaf->hash);
    if (!answer.chain) {
        if (sample->words_text.length && !sample->words &&
            !ps_fields_parse_words(&workspace->store, sample, error))
            return false;
        unwind(workspace, sample, leaf->address);
        if (!ps_address_reader_check(&workspace->reader, error))
            return false;
        const uint32_t chain = chain_of_walk(workspace, leaf, &resolved->is_new, error);
        if (chain == PS_NO_ID)
            return false;
        answer = ps_stack_cache_answer(workspace->stacks, chain, workspace->walk.dropped);
    }

    const uint64_t own_flags = PS_FLAG_OUTSIDE | PS_FLAG_BROKEN | PS_FLAG_CLOSE_GUESS | PS_FLAG_BY_RULE;
    sample->flags = (sample->flags & ~own_flags) | leaf->flags;
    // A thread that has been woken is still in its blocking call until it gets a processor.
    if (sample->flags & PS_FLAG_QUEUED)
        sample->flags &= ~PS_FLAG_WAITING;
    sample->ip = leaf->va;
    sample->dropped = answer.dropped;
    resolved->chain = answer.chain;
    return true;
}
