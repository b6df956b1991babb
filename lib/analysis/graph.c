// The static call graph. Reaches are worked out when a sample first needs them.
#include "profstream/analysis/graph.h"

#include "dispatch.h"
#include "profstream/base/alloc.h"
#include "profstream/base/map.h"

// A reach that would pass these is marked unknown, which keeps the search linear.
enum { MAX_REACH_FUNCTIONS = 128, MAX_REACH_IMPORTS = 16, MAX_THUNK_DEPTH = 8 };

struct ps_graph {
    const struct ps_code *code;
    const struct ps_functions *table;
    bool *is_taken, *is_pointed_to;
    uint64_t *entries;
    struct ps_reach
        of_entry[65]; // for an indirect call through each entry of a table, after one for any other
};

struct ps_reach_cache {
    const struct ps_graph *graph;
    struct ps_reach **of_function;
    struct ps_map *of_slot; // by RVA; each value points to a reach
};

// Gathers functions and all that they jump to, breadth first.
struct closure {
    const struct ps_graph *graph;
    uint32_t *functions;
    uint32_t imports[MAX_REACH_IMPORTS];
    uint32_t room;
    bool *is_member; // or NULL, to search `functions`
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

static void add_function(struct closure *closure, uint32_t function)
{
    uint32_t *count = &closure->reach.function_count;
    if (closure->is_member ? closure->is_member[function] : contains(closure->functions, *count, function))
        return;
    if (*count == closure->room) {
        closure->reach.is_unknown = true;
        return;
    }
    closure->functions[(*count)++] = function;
    if (closure->is_member)
        closure->is_member[function] = true;
}

static void add_address(struct closure *closure, uint64_t rva)
{
    const struct ps_graph *graph = closure->graph;
    const struct ps_function *function = ps_functions_at(graph->table, graph->code->image->base + rva);
    if (function)
        add_function(closure, (uint32_t)(function - graph->table->items));
    else
        closure->reach.is_unknown = true;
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
    const struct ps_image *image = closure->graph->code->image;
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
        add_address(closure, value - image->base);
    reach->has_slot |= !is_own;
    // One that a dump shows pointing out of the image is as good as an import.
    if (value == 0 || value - image->base < image->size)
        add_pointer(reach, 0);
}

static void add_exits(struct closure *closure, const struct ps_function *function)
{
    const struct ps_code *code = closure->graph->code;
    const uint64_t start = function->start - code->image->base;
    const uint64_t end = ps_functions_end(closure->graph->table, function) - code->image->base;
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
    if (!ps_code_section_at(code, start))
        closure->reach.is_unknown = true;
    else if (runs_on)
        add_address(closure, end);
}

static void close_over_exits(struct closure *closure)
{
    for (uint32_t i = 0; i < closure->reach.function_count; i++)
        add_exits(closure, &closure->graph->table->items[closure->functions[i]]);
}

static void find_taken(struct ps_graph *graph)
{
    const struct ps_functions *table = graph->table;
    struct closure closure = {graph, ps_alloc(table->count, sizeof(uint32_t)), .room = (uint32_t)table->count,
                              .is_member = graph->is_taken};
    for (uint32_t i = 0; i < table->count; i++) {
        // A function that nothing leads to can only be reached through a pointer that we did not see.
        const uint8_t traits = ps_code_traits(graph->code, table->items[i].start - graph->code->image->base);
        if ((traits & PS_TRAIT_POINTED) ||
            !(traits & (PS_TRAIT_CALLED | PS_TRAIT_JUMPED | PS_TRAIT_BRANCHED)))
            add_function(&closure, i);
    }
    for (uint32_t i = 0; i < closure.reach.function_count; i++) {
        const struct ps_function *function = &table->items[closure.functions[i]];
        const size_t first = ps_code_first_mark(graph->code, function->start - graph->code->image->base);
        if (first < graph->code->mark_count && graph->code->marks[first].kind == PS_MARK_JUMP &&
            ps_functions_at(table, graph->code->image->base + graph->code->marks[first].rva) == function)
            add_address(&closure, graph->code->marks[first].target);
    }
    graph->is_pointed_to =
        memcpy(ps_alloc(table->count, sizeof(bool)), graph->is_taken, table->count * sizeof(bool));
    close_over_exits(&closure);
    free(closure.functions);
}

// A table often holds a stub or a thunk, and what that jumps to counts as the same entry.
static void find_entries(struct ps_graph *graph)
{
    uint64_t *own = ps_dispatch_entries(graph->code, graph->table);
    graph->entries = ps_alloc(graph->table->count, sizeof *graph->entries);
    for (uint32_t i = 0; i < graph->table->count; i++) {
        uint32_t functions[MAX_THUNK_DEPTH];
        struct closure closure = {graph, functions, .room = MAX_THUNK_DEPTH};
        if (own[i])
            add_function(&closure, i);
        close_over_exits(&closure);
        for (uint32_t j = 0; j < closure.reach.function_count; j++)
            graph->entries[functions[j]] |= own[i];
    }
    free(own);
    for (uint32_t entry = 0; entry < PS_COUNT(graph->of_entry); entry++)
        add_pointer(&graph->of_entry[entry], entry);
}

struct ps_graph *ps_graph_create(const struct ps_code *code, const struct ps_functions *table)
{
    struct ps_graph *graph = ps_alloc(1, sizeof *graph);
    *graph = (struct ps_graph){code, table, .is_taken = ps_alloc(table->count, sizeof(bool))};
    find_entries(graph);
    find_taken(graph);
    return graph;
}

void ps_graph_destroy(struct ps_graph *graph)
{
    if (!graph)
        return;
    free(graph->is_taken);
    free(graph->is_pointed_to);
    free(graph->entries);
    free(graph);
}

// Returns the closure of what `add` adds, with its lists in the same allocation.
static struct ps_reach *make_reach(const struct ps_graph *graph, void (*add)(struct closure *, uint32_t),
                                   uint32_t seed)
{
    uint32_t functions[MAX_REACH_FUNCTIONS];
    struct closure closure = {graph, functions, .room = MAX_REACH_FUNCTIONS};
    add(&closure, seed);
    close_over_exits(&closure);
    const size_t function_count = closure.reach.function_count, import_count = closure.reach.import_count;
    struct ps_reach *reach = ps_alloc(1, sizeof *reach + (function_count + import_count) * sizeof(uint32_t));
    uint32_t *lists = (uint32_t *)(reach + 1);
    *reach = closure.reach;
    reach->functions = memcpy(lists, functions, function_count * sizeof *lists);
    reach->imports = memcpy(lists + function_count, closure.imports, import_count * sizeof *lists);
    return reach;
}

struct ps_reach_cache *ps_reach_cache_create(const struct ps_graph *graph)
{
    struct ps_reach_cache *cache = ps_alloc(1, sizeof *cache);
    *cache = (struct ps_reach_cache){graph, ps_alloc(graph->table->count, sizeof(struct ps_reach *)),
                                     ps_map_create(sizeof(struct ps_reach *))};
    return cache;
}

void ps_reach_cache_destroy(struct ps_reach_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < cache->graph->table->count; i++)
        free(cache->of_function[i]);
    for (uint32_t id = 0; id < ps_map_count(cache->of_slot); id++)
        free(*(struct ps_reach **)ps_map_value(cache->of_slot, id));
    ps_map_destroy(cache->of_slot);
    free(cache->of_function);
    free(cache);
}

const struct ps_reach *ps_reach_of(struct ps_reach_cache *cache, uint32_t function)
{
    if (!cache->of_function[function])
        cache->of_function[function] = make_reach(cache->graph, add_function, function);
    return cache->of_function[function];
}

bool ps_reach_holds(const struct ps_reach *reach, uint32_t function)
{
    return contains(reach->functions, reach->function_count, function);
}

static const struct ps_reach *reach_of_call(struct ps_reach_cache *cache, const struct ps_mark *mark)
{
    const struct ps_graph *graph = cache->graph;
    if (mark->kind == PS_MARK_CALL_INDIRECT)
        return &graph->of_entry[mark->target ? (mark->target - 1) % 64 + 1 : 0];
    if (mark->kind == PS_MARK_CALL) {
        const struct ps_function *callee =
            ps_functions_at(graph->table, graph->code->image->base + mark->target);
        return callee ? ps_reach_of(cache, (uint32_t)(callee - graph->table->items)) : &unknown;
    }
    struct ps_reach **known = ps_map_at(cache->of_slot, PS_KEY(mark->target));
    if (!*known)
        *known = make_reach(graph, add_slot, mark->target);
    return *known;
}

bool ps_call_before(struct ps_reach_cache *cache, uint64_t va, struct ps_call *call)
{
    const struct ps_code *code = cache->graph->code;
    const uint64_t rva = va - code->image->base;
    const size_t next = ps_code_first_mark(code, rva);
    const struct ps_mark *mark = next ? &code->marks[next - 1] : NULL;
    if (!mark || !ps_mark_is_call(mark) || ps_mark_end(mark) != rva)
        return false;
    *call = (struct ps_call){reach_of_call(cache, mark), mark->kind == PS_MARK_CALL};
    return true;
}

bool ps_graph_is_taken(const struct ps_graph *graph, uint32_t function)
{
    return graph->is_taken[function];
}

bool ps_graph_is_pointed_to(const struct ps_graph *graph, uint32_t function)
{
    return graph->is_pointed_to[function];
}

uint64_t ps_graph_entries(const struct ps_graph *graph, uint32_t function)
{
    return graph->entries[function];
}
