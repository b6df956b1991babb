// The static call graph. Reaches are worked out when a sample first needs them.
#include "profstream/analysis/graph.h"

#include "dispatch.h"
#include "profstream/base/alloc.h"
#include "profstream/base/map.h"

// A reach that would pass these is marked unknown, which keeps the search linear.
enum { MAX_REACH_FUNCTIONS = 128, MAX_REACH_IMPORTS = 16, MAX_THUNK_DEPTH = 8 };

struct ps_reach_cache {
    const struct ps_analysis *analysis;
    struct ps_reach **of_function; // by id
    size_t count, capacity;
    struct ps_map *of_slot; // by RVA; each value points to a reach
    struct ps_reach
        of_entry[65]; // for an indirect call through each entry of a table, after one for any other
};

// Gathers functions and all that they jump to, breadth first.
struct closure {
    const struct ps_analysis *analysis;
    const struct ps_function **functions;
    uint32_t imports[MAX_REACH_IMPORTS];
    uint32_t room;
    bool *is_member; // by id, or NULL to search `functions`
    struct ps_reach reach;
};

static const struct ps_reach unknown = {.is_unknown = true};

static bool contains(const uint32_t *items, uint32_t count, uint32_t item)
{
    for (uint32_t i = 0; i < count; i++)
        if (items[i] == item)
            return true;
    return false;
}

bool ps_reach_holds(const struct ps_reach *reach, const struct ps_function *function)
{
    for (uint32_t i = 0; i < reach->function_count; i++)
        if (reach->functions[i] == function)
            return true;
    return false;
}

static void add_function(struct closure *closure, const struct ps_function *function)
{
    struct ps_reach *reach = &closure->reach;
    reach->functions = closure->functions;
    if (function && (closure->is_member ? closure->is_member[function->id] : ps_reach_holds(reach, function)))
        return;
    if (!function || reach->function_count == closure->room) {
        reach->is_unknown = true;
        return;
    }
    closure->functions[reach->function_count++] = function;
    if (closure->is_member)
        closure->is_member[function->id] = true;
}

static void add_address(struct closure *closure, uint32_t rva)
{
    add_function(closure, ps_analysis_function_at(closure->analysis, closure->analysis->image->base + rva));
}

// `entry` is as in the mark of an indirect call.
static void add_pointer(struct ps_reach *reach, uint32_t entry)
{
    const bool are_all_entries = entry && (reach->entries || !reach->has_pointer);
    reach->entries = are_all_entries ? reach->entries | ps_entry_bit(entry - 1) : 0;
    reach->has_pointer = true;
}

static void add_slot(struct closure *closure, uint32_t rva)
{
    const struct ps_image *image = closure->analysis->image;
    const struct ps_import *import = ps_image_import_at(image, image->base + rva);
    struct ps_reach *reach = &closure->reach;
    if (import && contains(closure->imports, reach->import_count, (uint32_t)(import - image->imports)))
        return;
    if (import && reach->import_count < MAX_REACH_IMPORTS) {
        closure->imports[reach->import_count++] = (uint32_t)(import - image->imports);
        return;
    }
    // A variable's first value is a likely target, though not the only one.
    struct ps_buffer scratch = {0};
    struct ps_cursor cursor = ps_image_read(image, image->base + rva, 8, &scratch);
    const uint64_t value = ps_cursor_word(&cursor, image->bits);
    ps_buffer_free(&scratch);
    const bool is_own = !import && ps_image_is_code(image, value);
    if (is_own)
        add_address(closure, (uint32_t)(value - image->base));
    reach->has_slot |= !is_own;
    // One that a dump shows pointing out of the image is as good as an import.
    if (value == 0 || value - image->base < image->size)
        add_pointer(reach, 0);
}

static void add_exits(struct closure *closure, const struct ps_function *function)
{
    const struct ps_code *code = ps_analysis_part_at(closure->analysis, function->start)->code;
    const uint64_t start = function->start - closure->analysis->image->base, end = start + function->size;
    if (!code || !ps_code_section_at(code, start)) {
        closure->reach.is_unknown = true;
        return;
    }
    // A stub of the PLT goes on with code that only the dynamic linker's first call runs.
    const size_t first = ps_code_first_mark(code, start);
    if (first < code->mark_count && code->marks[first].rva < end &&
        code->marks[first].kind == PS_MARK_JUMP_SLOT &&
        ps_image_import_at(code->image, code->image->base + code->marks[first].target)) {
        add_slot(closure, code->marks[first].target);
        return;
    }
    bool runs_on = true;
    for (size_t i = first; i < code->mark_count && code->marks[i].rva < end; i++) {
        const struct ps_mark *mark = &code->marks[i];
        size_t count = 0;
        const uint32_t *targets = ps_code_targets(code, mark, &count);
        for (size_t j = 0; j < count; j++)
            if (targets[j] < start || targets[j] >= end)
                add_address(closure, targets[j]);
        if (mark->kind == PS_MARK_JUMP_SLOT)
            add_slot(closure, mark->target);
        if (mark->kind == PS_MARK_JUMP_INDIRECT)
            add_pointer(&closure->reach, mark->target);
        // A call at a function's very end is one that never returns.
        runs_on = ps_mark_end(mark) < end || mark->kind == PS_MARK_BRANCH;
    }
    if (runs_on)
        add_address(closure, (uint32_t)PS_MIN(end, UINT32_MAX));
}

static void close_over_exits(struct closure *closure)
{
    for (uint32_t i = 0; i < closure->reach.function_count; i++)
        add_exits(closure, closure->functions[i]);
}

static void find_taken(struct ps_analysis *analysis)
{
    const struct ps_functions *table = &analysis->whole->functions;
    const struct ps_code *code = analysis->whole->code;
    struct closure closure = {analysis, ps_alloc(table->count, sizeof(struct ps_function *)),
                              .room = (uint32_t)table->count,
                              .is_member = ps_alloc(table->count, sizeof(bool))};
    for (size_t i = 0; i < table->count; i++) {
        // A function that nothing leads to can only be reached through a pointer that we did not see.
        const uint8_t traits = ps_code_traits(code, table->items[i].start - code->image->base);
        if ((traits & PS_TRAIT_POINTED) ||
            !(traits & (PS_TRAIT_CALLED | PS_TRAIT_JUMPED | PS_TRAIT_BRANCHED)))
            add_function(&closure, &table->items[i]);
    }
    for (uint32_t i = 0; i < closure.reach.function_count; i++) {
        const uint64_t start = closure.functions[i]->start - code->image->base;
        const size_t first = ps_code_first_mark(code, start);
        if (first < code->mark_count && code->marks[first].kind == PS_MARK_JUMP &&
            code->marks[first].rva - start < closure.functions[i]->size)
            add_address(&closure, code->marks[first].target);
    }
    for (size_t i = 0; i < table->count; i++)
        table->items[i].is_pointed_to = closure.is_member[i];
    close_over_exits(&closure);
    for (size_t i = 0; i < table->count; i++)
        table->items[i].is_taken = closure.is_member[i];
    free(closure.is_member);
    free(closure.functions);
}

// A table often holds a stub or a thunk, and what that jumps to counts as the same entry.
static void find_entries(struct ps_analysis *analysis)
{
    const struct ps_functions *table = &analysis->whole->functions;
    uint64_t *own = ps_dispatch_entries(analysis->whole->code, table);
    for (size_t i = 0; i < table->count; i++) {
        const struct ps_function *functions[MAX_THUNK_DEPTH];
        struct closure closure = {analysis, functions, .room = MAX_THUNK_DEPTH};
        if (own[i])
            add_function(&closure, &table->items[i]);
        close_over_exits(&closure);
        for (uint32_t j = 0; j < closure.reach.function_count; j++)
            table->items[functions[j]->id].entries |= own[i];
    }
    free(own);
}

void ps_graph_follow_pointers(struct ps_analysis *analysis)
{
    find_entries(analysis);
    find_taken(analysis);
}

// Returns the closure of what `add` adds, with its lists in the same allocation.
static struct ps_reach *make_reach(const struct ps_analysis *analysis,
                                   void (*add)(struct closure *, uint32_t), uint32_t rva)
{
    const struct ps_function *functions[MAX_REACH_FUNCTIONS];
    struct closure closure = {analysis, functions, .room = MAX_REACH_FUNCTIONS};
    add(&closure, rva);
    close_over_exits(&closure);
    const size_t function_bytes = closure.reach.function_count * sizeof(struct ps_function *);
    const size_t import_bytes = closure.reach.import_count * sizeof *closure.imports;
    struct ps_reach *reach = ps_alloc(1, sizeof *reach + function_bytes + import_bytes);
    *reach = closure.reach;
    reach->functions = memcpy(reach + 1, functions, function_bytes);
    reach->imports = memcpy((char *)(reach + 1) + function_bytes, closure.imports, import_bytes);
    return reach;
}

struct ps_reach_cache *ps_reach_cache_create(const struct ps_analysis *analysis)
{
    struct ps_reach_cache *cache = ps_alloc(1, sizeof *cache);
    *cache = (struct ps_reach_cache){analysis, .of_slot = ps_map_create(sizeof(struct ps_reach *))};
    for (uint32_t entry = 0; entry < PS_COUNT(cache->of_entry); entry++)
        add_pointer(&cache->of_entry[entry], entry);
    return cache;
}

void ps_reach_cache_destroy(struct ps_reach_cache *cache)
{
    if (!cache)
        return;
    for (size_t id = 0; id < cache->count; id++)
        free(cache->of_function[id]);
    for (uint32_t id = 0; id < ps_map_count(cache->of_slot); id++)
        free(*(struct ps_reach **)ps_map_value(cache->of_slot, id));
    ps_map_destroy(cache->of_slot);
    free(cache->of_function);
    free(cache);
}

const struct ps_reach *ps_reach_of(struct ps_reach_cache *cache, const struct ps_function *function)
{
    cache->of_function = ps_extend(cache->of_function, &cache->count, &cache->capacity, function->id + 1U,
                                   sizeof(struct ps_reach *));
    struct ps_reach **known = &cache->of_function[function->id];
    if (!*known)
        *known = make_reach(cache->analysis, add_address,
                            (uint32_t)(function->start - cache->analysis->image->base));
    return *known;
}

static const struct ps_reach *reach_of_call(struct ps_reach_cache *cache, const struct ps_mark *mark)
{
    const struct ps_analysis *analysis = cache->analysis;
    if (mark->kind == PS_MARK_CALL_INDIRECT)
        return &cache->of_entry[mark->target ? (mark->target - 1) % 64 + 1 : 0];
    if (mark->kind == PS_MARK_CALL) {
        const struct ps_function *callee =
            ps_analysis_function_at(analysis, analysis->image->base + mark->target);
        return callee ? ps_reach_of(cache, callee) : &unknown;
    }
    struct ps_reach **known = ps_map_at(cache->of_slot, PS_KEY(mark->target));
    if (!*known)
        *known = make_reach(analysis, add_slot, mark->target);
    return *known;
}

bool ps_call_before(struct ps_reach_cache *cache, uint64_t va, struct ps_call *call)
{
    const struct ps_code *code = ps_analysis_part_at(cache->analysis, va - 1)->code;
    const uint64_t rva = va - cache->analysis->image->base;
    const size_t next = code ? ps_code_first_mark(code, rva) : 0;
    const struct ps_mark *mark = next ? &code->marks[next - 1] : NULL;
    if (!mark || !ps_mark_is_call(mark) || ps_mark_end(mark) != rva)
        return false;
    *call = (struct ps_call){reach_of_call(cache, mark), mark->kind == PS_MARK_CALL};
    return true;
}
