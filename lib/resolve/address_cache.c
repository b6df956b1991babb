// Caching what each code address is.
#include "address_cache.h"

#include "module_caches.h"
#include "profstream/base/alloc.h"
#include "profstream/unwind/classic.h"

enum {
    SLOT_BITS = 14,
    MOST_OF_A_SAMPLE = 2 * PS_MAX_WORDS + 1, // each word as a return address and as an IP, and the root
    MAX_ENTRIES = 2 * MOST_OF_A_SAMPLE,
};

struct entry_key {
    uint64_t address, is_ip;
};

// Zeroed, nothing is known yet.
struct entry {
    struct ps_address address;
    bool is_described;
    bool is_tested, is_return;
};

// The way into `entries` without a call, for the loop that sees every word. A collision costs one look-up.
// Zeroed, it rightly says that the word 0 is no candidate.
struct word_slot {
    uint64_t word;
    const struct ps_candidate *candidate; // or NULL
};

struct ps_address_cache {
    struct ps_address_space *space;
    struct ps_module_caches *modules;
    struct ps_error failure; // of a call that cannot report one
    bool has_failed;

    struct ps_map *ids; // of entries
    struct word_slot slots[1 << SLOT_BITS];
    struct entry entries[MAX_ENTRIES]; // by id, so that they never move
};

struct ps_address_cache *ps_address_cache_create(struct ps_address_space *space, const struct ps_error *error)
{
    struct ps_address_cache *cache = ps_alloc(1, sizeof *cache);
    cache->space = space;
    cache->modules = ps_module_caches_create();
    cache->failure.warn = error->warn;
    cache->ids = ps_map_create(0);
    return cache;
}

static size_t slot_of(uint64_t address)
{
    return ps_address_slot(address, SLOT_BITS);
}

static void drop_entry(struct ps_address_cache *cache, uint32_t id, uint64_t address)
{
    cache->entries[id].is_described = cache->entries[id].is_tested = false;
    cache->slots[slot_of(address)] = (struct word_slot){0};
}

static void drop_all(struct ps_address_cache *cache)
{
    for (uint32_t id = 0; id < ps_map_count(cache->ids); id++)
        drop_entry(cache, id, ((const struct entry_key *)ps_map_key_struct(cache->ids, id))->address);
    ps_map_clear(cache->ids);
}

void ps_address_cache_destroy(struct ps_address_cache *cache)
{
    if (!cache)
        return;
    ps_map_destroy(cache->ids);
    ps_module_caches_destroy(cache->modules);
    free(cache);
}

bool ps_address_cache_drop(struct ps_address_cache *cache, struct ps_address_range range)
{
    if (ps_range_is_everything(range)) {
        drop_all(cache);
        return true;
    }
    bool has_dropped = false;
    for (uint32_t id = 0; id < ps_map_count(cache->ids); id++) {
        const struct entry_key *key = ps_map_key_struct(cache->ids, id);
        if (key->address >= range.start && key->address < range.end) {
            has_dropped |= cache->entries[id].is_described || cache->entries[id].is_tested;
            drop_entry(cache, id, key->address);
        }
    }
    return has_dropped;
}

bool ps_address_cache_make_room(struct ps_address_cache *cache)
{
    if (ps_map_count(cache->ids) <= MAX_ENTRIES - MOST_OF_A_SAMPLE)
        return false;
    drop_all(cache);
    return true;
}

bool ps_address_cache_check(struct ps_address_cache *cache, struct ps_error *error)
{
    if (!cache->has_failed)
        return true;
    cache->has_failed = false;
    if (cache->failure.placed)
        return ps_fail_placed(error, "%s", cache->failure.message);
    return ps_fail(error, "%s", cache->failure.message);
}

static struct ps_location locate(struct ps_address_cache *cache, uint64_t address)
{
    struct ps_location location;
    cache->has_failed |= !ps_address_space_locate(cache->space, address, &location, &cache->failure);
    return location;
}

static bool is_shown(const struct ps_address_cache *cache, const struct ps_module_file *file)
{
    return file && (file->choice || cache->space->images.shows_all_modules);
}

// A call to an import of another chosen file is as good as a direct one.
static void follow_imports(struct ps_address_cache *cache, struct ps_candidate *site)
{
    const struct ps_address_space *space = cache->space;
    const struct ps_reach *reach = site->call.reach;
    for (uint32_t i = 0; reach && !site->callee && i < reach->import_count; i++) {
        const struct ps_import *import = &site->function->module->analysis->image->imports[reach->imports[i]];
        for (size_t j = 0; !site->callee && j < space->placement_count; j++) {
            const struct ps_module_file *file = space->placements[j].file;
            if (import->module && !ps_text_is_nocase(ps_text_of(file->module), import->module))
                continue;
            const struct ps_function *callee = ps_analysis_export(file->analysis, import->name);
            if (callee)
                site->callee = ps_node_at(ps_module_caches_get(cache->modules, file), callee->start);
            else
                site->enters_program |= import->module != NULL;
        }
        // A capture with `#code` ranges keeps no word of any other module.
        site->enters_program |= space->images.shows_all_modules && space->code_count == 0;
    }
}

static bool is_code(const void *space, const struct ps_image *image, uint64_t va)
{
    return ps_address_space_is_code(space, image, va);
}

static void describe_jit_code(const struct ps_address_space *space, struct ps_address *address, bool is_ip)
{
    const uint64_t va = address->candidate.va;
    struct ps_jit_function *function = ps_perf_map_at(space->jit.map, va);
    // A word that holds a function's start is a pointer to it.
    if (!function || (!is_ip && va == function->start))
        return;
    address->jit = function;
    address->candidate = ps_candidate_of_jit(va, space->bits ? space->bits : 64);
    address->is_shown = space->jit.is_named || space->images.shows_all_modules;
}

struct ps_address ps_describe_address(struct ps_address_cache *cache, uint64_t address, bool is_ip)
{
    const struct ps_location location = locate(cache, address);
    struct ps_module_file *file = location.file;
    struct ps_address described = {{.va = address}, .file = file, .is_shown = is_shown(cache, file)};
    if (!file && cache->space->jit.map)
        describe_jit_code(cache->space, &described, is_ip);
    // Most words that are no return address are told without the cost of an analysis.
    if (file && file->image && !file->choice && !is_ip && !ps_may_follow_call(file->image, location.va)) {
        described.candidate.follows_no_call = true;
        return described;
    }
    if (file)
        ps_image_set_analyse(&cache->space->images, file, &cache->failure);
    if (!file || !file->analysis) {
        described.candidate.foreign = ps_foreign_of(ps_text_of(file ? file->module : NULL), ps_text_of(NULL));
        return described;
    }
    struct ps_module_cache *module = ps_module_caches_get(cache->modules, file);
    const bool is_classic = cache->space->images.options->method == PS_METHOD_CLASSIC;
    if (is_classic && is_ip) {
        described.candidate = (struct ps_candidate){location.va, .function = ps_node_at(module, location.va)};
    } else if (is_classic) {
        described.candidate =
            ps_classic_candidate(module, location.va, (struct ps_code_test){is_code, cache->space});
    } else if (is_ip) {
        described.candidate = ps_candidate_of_ip(module, location.va);
    } else {
        described.candidate = ps_candidate_of_return(module, location.va);
        follow_imports(cache, &described.candidate);
    }
    if (described.candidate.function)
        described.label = ps_label_of_node(described.candidate.function);
    else
        described.candidate.foreign = ps_foreign_of(ps_text_of(file->module), ps_text_of(NULL));
    cache->has_failed |= file->choice && !ps_image_check(file->image, &cache->failure);
    return described;
}

static struct entry *entry_of(struct ps_address_cache *cache, uint64_t address, bool is_ip)
{
    const struct entry_key key = {address, is_ip};
    return &cache->entries[ps_map_add(cache->ids, PS_KEY(key), NULL)];
}

const struct ps_address *ps_address_cache_describe(struct ps_address_cache *cache, uint64_t address,
                                                   bool is_ip)
{
    struct entry *entry = entry_of(cache, address, is_ip);
    if (!entry->is_described)
        entry->address = ps_describe_address(cache, address, is_ip);
    entry->is_described = true;
    return &entry->address;
}

static bool is_return(struct ps_address_cache *cache, uint64_t word)
{
    if (ps_address_space_locate_chosen(cache->space, word).file) {
        const struct ps_candidate *site = &ps_address_cache_describe(cache, word, false)->candidate;
        if (cache->space->images.options->method == PS_METHOD_CLASSIC)
            return !site->follows_no_call;
        return site->call.reach != NULL;
    }
    if (!cache->space->images.shows_all_modules)
        return false;
    const struct ps_location location = locate(cache, word);
    return location.file && location.file->image && ps_may_follow_call(location.file->image, location.va);
}

bool ps_address_cache_is_return(struct ps_address_cache *cache, uint64_t word)
{
    struct entry *entry = entry_of(cache, word, false);
    if (!entry->is_tested)
        entry->is_return = is_return(cache, word);
    entry->is_tested = true;
    return entry->is_return;
}

static const struct ps_candidate *searchable(struct ps_address_cache *cache, uint64_t word)
{
    if (!ps_address_cache_is_return(cache, word))
        return NULL;
    const struct ps_candidate *site = &ps_address_cache_describe(cache, word, false)->candidate;
    return site->call.reach || cache->space->images.options->method == PS_METHOD_CLASSIC ? site : NULL;
}

uint32_t ps_address_cache_select(struct ps_address_cache *cache, const uint64_t *words, size_t count,
                                 const struct ps_candidate **candidates)
{
    uint32_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct word_slot *slot = &cache->slots[slot_of(words[i])];
        if (slot->word != words[i])
            *slot = (struct word_slot){words[i], searchable(cache, words[i])};
        // Storing every word's candidate, and keeping some, spares a branch that cannot be predicted.
        candidates[kept] = slot->candidate;
        kept += slot->candidate != NULL;
    }
    return kept;
}
