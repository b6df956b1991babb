// A sample's way through the resolver: look in the cache, locate its words, unwind, and label the frames.
#include "workspace.h"

#include "leaf_cache.h"
#include "profstream/base/alloc.h"
#include "profstream/base/memo.h"
#include "profstream/stream/fields.h"
#include "profstream/stream/label.h"
#include "profstream/unwind/chain.h"
#include "profstream/unwind/classic.h"
#include "slots.h"
#include "stack_cache.h"

enum { RECENT_ROOTS = 61 };

// Zeroed, it is not in use.
struct root {
    uint64_t key;
    const struct ps_function_node *function;
};

struct ps_workspace {
    struct ps_address_space *space;
    const struct ps_resolve_options *options;
    const struct ps_map *roots;
    struct ps_address_cache *addresses;
    struct ps_leaf_cache *leaves;
    struct ps_stack_cache *stacks;
    struct root recent_roots[RECENT_ROOTS]; // by thread id
    struct ps_gap_search *gap_search;

    // Of the present sample.
    struct ps_word_store store;
    struct ps_stack_slots slots;
    struct ps_walk walk;
    const struct ps_address *shown[PS_MAX_WORDS]; // callers, innermost first
    uint64_t words[PS_MAX_WORDS];                 // their addresses
    struct ps_buffer stack;
    struct ps_news *news;
    size_t news_count, news_capacity;
};

static const struct ps_candidate *describe_slot(void *addresses, uint64_t address, bool is_ip)
{
    return &ps_address_cache_describe(addresses, address, is_ip)->candidate;
}

struct ps_workspace *ps_workspace_create(struct ps_address_space *space, const struct ps_map *roots,
                                         const struct ps_error *error)
{
    struct ps_workspace *workspace = ps_alloc(1, sizeof *workspace);
    workspace->space = space;
    workspace->options = space->images.options;
    workspace->roots = roots;
    workspace->addresses = ps_address_cache_create(space, error);
    workspace->leaves = ps_leaf_cache_create(space, workspace->addresses);
    workspace->stacks = ps_stack_cache_create();
    workspace->gap_search = ps_gap_search_create();
    workspace->slots.describe = describe_slot;
    workspace->slots.context = workspace->addresses;
    return workspace;
}

void ps_workspace_destroy(struct ps_workspace *workspace)
{
    if (!workspace)
        return;
    ps_gap_search_destroy(workspace->gap_search);
    ps_stack_cache_destroy(workspace->stacks);
    ps_leaf_cache_destroy(workspace->leaves);
    ps_address_cache_destroy(workspace->addresses);
    ps_buffer_free(&workspace->stack);
    free(workspace->news);
    free(workspace);
}

void ps_workspace_forget_addresses(struct ps_workspace *workspace, struct ps_address_range range)
{
    // A stack can rest only on addresses that were looked up.
    const bool had_words = ps_address_cache_drop(workspace->addresses, range);
    if (ps_leaf_cache_drop(workspace->leaves, range) || had_words)
        ps_workspace_forget_stacks(workspace);
}

void ps_workspace_forget_stacks(struct ps_workspace *workspace)
{
    ps_stack_cache_forget(workspace->stacks);
    memset(workspace->recent_roots, 0, sizeof workspace->recent_roots);
}

bool ps_workspace_is_full(const struct ps_workspace *workspace)
{
    return ps_stack_cache_is_full(workspace->stacks);
}

void ps_workspace_free_stacks(struct ps_workspace *workspace)
{
    ps_stack_cache_empty(workspace->stacks);
}

// Without offsets, a capture may hold no word of the module that a thread started in.
static const struct ps_function_node *find_root(struct ps_workspace *workspace, uint64_t tid,
                                                bool has_offsets)
{
    const uint64_t *start = ps_map_get(workspace->roots, PS_KEY(tid));
    if (!start || !*start || (!has_offsets && !ps_address_space_locate_chosen(workspace->space, *start).file))
        return NULL;
    return ps_address_cache_describe(workspace->addresses, *start, true)->candidate.function;
}

static const struct ps_function_node *root_of(struct ps_workspace *workspace, uint64_t tid, bool has_offsets)
{
    struct root *root = &workspace->recent_roots[tid % RECENT_ROOTS];
    const uint64_t key = (tid + 1) * 2 + has_offsets;
    if (root->key != key)
        *root = (struct root){key, find_root(workspace, tid, has_offsets)};
    return root->function;
}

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
                   const struct ps_leaf_details *leaf)
{
    struct ps_walk *walk = &workspace->walk;
    const size_t count = ps_code_words(sample, workspace->words);
    walk->candidate_count +=
        ps_address_cache_select(workspace->addresses, sample->offsets ? workspace->words : sample->words,
                                count, walk->candidates + 1);
    if (!is_leaf_searchable(walk, &leaf->address))
        walk->candidates[0] = &leaf->as_outside.candidate;
    if (workspace->options->method == PS_METHOD_CLASSIC)
        ps_classic_search(walk, workspace->options->keeps_recursion);
    else
        ps_chain_search(walk);
}

static void unwind(struct ps_workspace *workspace, const struct ps_sample *sample,
                   const struct ps_leaf_details *leaf)
{
    struct ps_walk *walk = &workspace->walk;
    const bool has_offsets =
        workspace->options->method == PS_METHOD_CHAIN && ps_slots_fill(&workspace->slots, sample);
    walk->stamp++;
    walk->candidates[0] = &leaf->address.candidate;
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

// Returns what a run of frames has in common: their function, or failing that their module.
static const void *identity_of(const struct ps_address *frame)
{
    if (frame->candidate.function)
        return frame->candidate.function->whole;
    if (frame->jit)
        return frame->jit;
    return frame->file;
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
        const bool has_function = frame->candidate.function || frame->jit;
        if (!frame->is_shown || (!has_function && !workspace->space->images.shows_all_modules))
            continue;
        if (identity_of(frame) != inner || options->keeps_recursion) {
            workspace->words[count] = frame->candidate.va;
            workspace->shown[count++] = frame;
        }
        inner = identity_of(frame);
    }
    return count;
}

static void add_news(struct ps_workspace *workspace, struct ps_news news)
{
    workspace->news = ps_grow(workspace->news, &workspace->news_capacity, workspace->news_count + 1,
                              sizeof *workspace->news);
    workspace->news[workspace->news_count++] = news;
}

static void add_label(struct ps_workspace *workspace, const struct ps_address *frame)
{
    const struct ps_function_node *node = frame->candidate.function;
    if (frame->jit) {
        add_news(workspace, (struct ps_news){.jit = frame->jit});
        ps_jit_label(frame->jit, &workspace->stack);
        return;
    }
    if (!node) {
        add_news(workspace, (struct ps_news){.file = frame->file});
        ps_label_format(&(struct ps_label){.outside = true, .module = ps_text_of(frame->file->module)},
                        &workspace->stack);
        return;
    }
    struct ps_function_label *label = frame->label;
    if (!label->text.bytes) {
        struct ps_buffer text = {0};
        ps_module_file_label(frame->file, node->whole->function, workspace->options->also_id, &text);
        label->text = ps_buffer_text(&text);
    }
    const uint64_t load = ps_load_number(workspace->space, frame->file);
    if (label->used_in != load)
        add_news(workspace, (struct ps_news){.file = frame->file, .function = node->function});
    label->used_in = load;
    ps_buffer_add(&workspace->stack, label->text);
}

static bool label_stack(struct ps_workspace *workspace, const struct ps_leaf_details *leaf,
                        uint32_t caller_count, struct ps_error *error)
{
    workspace->stack.length = 0;
    for (uint32_t i = caller_count; i-- > 0;) {
        add_label(workspace, workspace->shown[i]);
        ps_buffer_add_byte(&workspace->stack, ';');
        // With the other fields, the line must stay one that can be read again.
        if (workspace->stack.length >= PS_MAX_LINE_BYTES - (2 << 20))
            return ps_fail(error, "the sample's stack would pass the limit of %d MiB a line",
                           PS_MAX_LINE_BYTES >> 20);
    }
    if (leaf->outside_label.length == 0) {
        add_label(workspace, &leaf->address);
        return true;
    }
    ps_buffer_add(&workspace->stack, leaf->outside_label);
    if (leaf->address.is_shown)
        add_news(workspace, (struct ps_news){.file = leaf->address.file});
    return true;
}

static uint64_t flags_of(const struct ps_walk *walk)
{
    return (walk->is_broken ? PS_FLAG_BROKEN : 0) | (walk->is_close_guess ? PS_FLAG_CLOSE_GUESS : 0) |
           (walk->is_by_rule ? PS_FLAG_BY_RULE : 0);
}

// Returns the id of the chain that the walk found, or PS_NO_ID on failure.
static uint32_t chain_of_walk(struct ps_workspace *workspace, const struct ps_leaf_details *leaf,
                              struct ps_error *error)
{
    const uint32_t count = choose_shown(workspace, &leaf->address);
    const uint64_t flags = flags_of(&workspace->walk);
    // The address cache's entries stay where they are until the stacks are forgotten.
    const struct ps_text callers = {(const char *)workspace->shown,
                                    count * sizeof(const struct ps_address *)};
    const uint64_t hash = ps_hash_with(ps_hash(callers) + leaf->label_hash, flags);
    const uint32_t known = ps_stack_cache_find_chain(workspace->stacks, hash);
    if (known != PS_NO_ID || !label_stack(workspace, leaf, count, error))
        return known;
    const struct ps_chain chain = {ps_buffer_text(&workspace->stack), .flags = flags, .word_count = count,
                                   .words = workspace->words};
    return ps_stack_cache_add_chain(workspace->stacks, hash, &chain);
}

static bool work_out(struct ps_workspace *workspace, struct ps_sample *sample,
                     const struct ps_leaf_details *leaf, struct ps_stack_answer *answer,
                     struct ps_error *error)
{
    if (ps_address_cache_make_room(workspace->addresses))
        ps_workspace_forget_stacks(workspace);
    if (sample->words_text.length && !sample->words &&
        !ps_fields_parse_words(&workspace->store, sample, error))
        return false;
    unwind(workspace, sample, leaf);
    if (!ps_address_cache_check(workspace->addresses, error))
        return false;
    const uint32_t chain = chain_of_walk(workspace, leaf, error);
    if (chain == PS_NO_ID)
        return false;
    *answer = ps_stack_cache_answer(workspace->stacks, chain, workspace->walk.dropped);
    return true;
}

uint64_t ps_workspace_expect(const struct ps_workspace *workspace, const struct ps_sample *sample)
{
    ps_leaf_cache_expect(workspace->leaves, sample->ip);
    return ps_stack_cache_expect(workspace->stacks, sample);
}

bool ps_workspace_resolve(struct ps_workspace *workspace, struct ps_sample *sample, uint64_t key,
                          struct ps_resolved *resolved, struct ps_error *error)
{
    const uint64_t own_flags = PS_FLAG_OUTSIDE | PS_FLAG_BROKEN | PS_FLAG_CLOSE_GUESS | PS_FLAG_BY_RULE;
    const struct ps_leaf *leaf = ps_leaf_cache_find(workspace->leaves, sample, error);
    if (!leaf)
        return false;
    workspace->news_count = 0;
    struct ps_stack_answer answer = ps_stack_cache_find(workspace->stacks, key, leaf->hash);
    if (!answer.chain && !work_out(workspace, sample, leaf->details, &answer, error))
        return false;

    sample->flags = (sample->flags & ~own_flags) | leaf->flags;
    // A thread that has been woken is still in its blocking call until it gets a processor.
    if (sample->flags & PS_FLAG_QUEUED)
        sample->flags &= ~PS_FLAG_WAITING;
    sample->ip = leaf->va;
    sample->dropped = answer.dropped;
    resolved->chain = answer.chain;
    resolved->news = workspace->news;
    resolved->news_count = workspace->news_count;
    resolved->is_in_hidden_module = leaf->is_hidden;
    return true;
}
