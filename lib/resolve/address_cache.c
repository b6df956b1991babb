// An address has an entry for each role that it is met in: as a stack word, as an IP that a signal
// interrupted, and as a sample's leaf. Each part of an entry is worked out when it is first needed.
#include "address_cache.h"

#include "profstream/base/alloc.h"
#include "profstream/base/memo.h"

enum {
    MOST_OF_A_SAMPLE = 3 * PS_MAX_WORDS + 2, // each word in two roles and its callee, the leaf and the root
    MAX_ENTRIES = (1 << 16) + MOST_OF_A_SAMPLE,
    MAX_LABEL_BYTES = 8 << 20,
    FEWEST_SLOTS = 1 << 14, // in a sparse table, the loop that sees every word seldom has to probe twice
};

// Each is mixed into the address's hash. A leaf's role is the hash of its sample's module field.
#define AS_WORD UINT64_C(0)
#define AS_IP UINT64_C(0xc2b2ae3d27d4eb4f)

// What a stack word is worth. The last two are return addresses too, and only a search tells them apart.
enum verdict { UNTESTED, RETURN, NO_RETURN, UNSEARCHABLE, SEARCHABLE };

struct entry {
    struct ps_address address;        // first, so that an address leads back here
    size_t label_start, label_length; // in `labels`
    const struct ps_address *export;  // that the call before it names
    bool is_described, is_export_sought, was_labelled;
};

struct ps_address_cache {
    struct ps_address_reader *reader;
    struct ps_memo ids;
    struct ps_buffer labels;

    // By id. The small parts lie apart, to stay in the processor's cache.
    uint8_t verdicts[MAX_ENTRIES];
    uint64_t addresses[MAX_ENTRIES];
    struct ps_leaf leaves[MAX_ENTRIES];
    struct entry entries[MAX_ENTRIES];
};

struct ps_address_cache *ps_address_cache_create(struct ps_address_reader *reader)
{
    struct ps_address_cache *cache = ps_alloc(1, sizeof *cache);
    cache->reader = reader;
    cache->ids.fewest_slots = FEWEST_SLOTS;
    return cache;
}

void ps_address_cache_destroy(struct ps_address_cache *cache)
{
    if (!cache)
        return;
    ps_memo_free(&cache->ids);
    ps_buffer_free(&cache->labels);
    free(cache);
}

static bool empty(struct ps_address_cache *cache)
{
    ps_memo_clear(&cache->ids);
    cache->labels.length = 0;
    return true;
}

bool ps_address_cache_drop(struct ps_address_cache *cache, struct ps_address_range range)
{
    bool holds_any = range.start == 0 && range.end == UINT64_MAX;
    for (size_t id = 0; !holds_any && id < cache->ids.count; id++)
        holds_any = cache->addresses[id] >= range.start && cache->addresses[id] < range.end;
    return holds_any && empty(cache);
}

bool ps_address_cache_make_room(struct ps_address_cache *cache)
{
    return (cache->ids.count > MAX_ENTRIES - MOST_OF_A_SAMPLE || cache->labels.length > MAX_LABEL_BYTES) &&
           empty(cache);
}

static uint32_t add(struct ps_address_cache *cache, uint64_t address, uint64_t role)
{
    const uint32_t id = (uint32_t)cache->ids.count;
    ps_memo_add(&cache->ids, ps_hash_with(role, address), id);
    cache->verdicts[id] = UNTESTED;
    cache->addresses[id] = address;
    cache->leaves[id].address = NULL;
    cache->entries[id] = (struct entry){0};
    return id;
}

static inline uint32_t id_of(struct ps_address_cache *cache, uint64_t address, uint64_t role)
{
    const uint32_t id = ps_memo_find(&cache->ids, ps_hash_with(role, address));
    return id != PS_NO_ID ? id : add(cache, address, role);
}

const struct ps_address *ps_address_cache_describe(struct ps_address_cache *cache, uint64_t address,
                                                   bool is_ip)
{
    struct entry *entry = &cache->entries[id_of(cache, address, is_ip ? AS_IP : AS_WORD)];
    if (!entry->is_described) {
        entry->address = ps_describe_address(cache->reader, address, is_ip);
        entry->is_described = true;
    }
    return &entry->address;
}

const struct ps_address *ps_address_cache_export(struct ps_address_cache *cache,
                                                 const struct ps_address *site)
{
    struct entry *entry = &cache->entries[(const struct entry *)site - cache->entries];
    const struct ps_import *import = entry->is_export_sought ? NULL : ps_called_import(site);
    const uint64_t start = import ? ps_find_export(cache->reader, import) : 0;
    if (start)
        entry->export = ps_address_cache_describe(cache, start, true);
    entry->is_export_sought = true;
    return entry->export && entry->export->candidate.function ? entry->export : NULL;
}

bool ps_address_cache_is_return(struct ps_address_cache *cache, uint64_t word)
{
    uint8_t *verdict = &cache->verdicts[id_of(cache, word, AS_WORD)];
    if (*verdict == UNTESTED)
        *verdict = ps_is_return(cache->reader, word) ? RETURN : NO_RETURN;
    return *verdict != NO_RETURN;
}

static enum verdict judge_for_search(struct ps_address_cache *cache, uint64_t word)
{
    if (!ps_address_cache_is_return(cache, word))
        return NO_RETURN;
    const bool has_reach = ps_address_cache_describe(cache, word, false)->candidate.call.reach != NULL;
    return has_reach || cache->reader->space->images.options->method == PS_METHOD_CLASSIC ? SEARCHABLE
                                                                                          : UNSEARCHABLE;
}

uint32_t ps_address_cache_select(struct ps_address_cache *cache, const uint64_t *words, size_t count,
                                 const struct ps_candidate **candidates)
{
    uint32_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t id = id_of(cache, words[i], AS_WORD);
        if (cache->verdicts[id] <= RETURN)
            cache->verdicts[id] = (uint8_t)judge_for_search(cache, words[i]);
        // Storing every word's candidate, and keeping some, spares a branch that cannot be predicted.
        candidates[kept] = &cache->entries[id].address.candidate;
        kept += cache->verdicts[id] == SEARCHABLE;
    }
    return kept;
}

static void describe_leaf(struct ps_address_cache *cache, uint32_t id, const struct ps_sample *sample)
{
    struct entry *entry = &cache->entries[id];
    struct ps_buffer module = {0};
    ps_percent_decode(&module, sample->module);
    entry->address = ps_describe_leaf(cache->reader, sample, ps_buffer_text(&module));
    const struct ps_address *address = &entry->address;
    struct ps_leaf *leaf = &cache->leaves[id];
    *leaf = (struct ps_leaf){address->is_shown ? address->candidate.va : sample->ip, .address = address,
                             .flags = ps_address_is_wait(address) ? PS_FLAG_WAITING : 0,
                             .is_hidden = ps_address_has_function(address) && !address->is_shown};
    if (!ps_address_has_function(address) || !address->is_shown) {
        leaf->flags |= PS_FLAG_OUTSIDE;
        entry->label_start = cache->labels.length;
        ps_label_outside(address, ps_buffer_text(&module), &cache->labels);
        entry->label_length = cache->labels.length - entry->label_start;
    }
    const uint64_t parts[] = {leaf->flags & PS_FLAG_OUTSIDE ? ps_hash(ps_buffer_text(&module)) : 0,
                              (uintptr_t)address->candidate.function, (uintptr_t)address->file,
                              (uintptr_t)address->jit, address->is_shown};
    leaf->label_hash = ps_hash(PS_KEY(parts));
    leaf->hash = leaf->label_hash + ps_candidate_hash(&address->candidate);
    ps_buffer_free(&module);
}

uint64_t ps_address_cache_expect(const struct ps_address_cache *cache, const struct ps_sample *sample)
{
    const uint64_t role = ps_hash(sample->module) + sample->module_offset;
    const uint32_t id = ps_memo_find(&cache->ids, ps_hash_with(role, sample->ip));
    if (id != PS_NO_ID)
        __builtin_prefetch(&cache->leaves[id]);
    return role;
}

const struct ps_leaf *ps_address_cache_leaf(struct ps_address_cache *cache, const struct ps_sample *sample,
                                            uint64_t role, struct ps_error *error)
{
    const uint32_t id = id_of(cache, sample->ip, role);
    if (cache->leaves[id].address)
        return &cache->leaves[id];
    if (!ps_address_space_check(cache->reader->space, sample, error))
        return NULL;
    describe_leaf(cache, id, sample);
    return ps_address_reader_check(cache->reader, error) ? &cache->leaves[id] : NULL;
}

bool ps_address_cache_label(struct ps_address_cache *cache, const struct ps_address *address,
                            struct ps_buffer *stack)
{
    struct entry *entry = &cache->entries[(const struct entry *)address - cache->entries];
    if (entry->label_length == 0) {
        entry->label_start = cache->labels.length;
        ps_label_frame(address, cache->reader->space->images.options->also_id, &cache->labels);
        entry->label_length = cache->labels.length - entry->label_start;
    }
    ps_buffer_add(stack, (struct ps_text){cache->labels.bytes + entry->label_start, entry->label_length});
    const bool is_first = !entry->was_labelled;
    entry->was_labelled = true;
    return is_first;
}
