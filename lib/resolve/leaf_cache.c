// Describing a sample's IP, and keeping the description in bounded memory.
#include "leaf_cache.h"

#include "code_check.h"
#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"
#include "waits.h"

enum { SLOT_BITS = 14, FULL_BYTES = 16 << 20 };

// It fills one line of the processor's cache. Without details, it is not in use.
struct slot {
    uint64_t ip, module_offset;
    struct ps_text module; // as the sample had it
    struct ps_leaf leaf;
};

struct ps_leaf_cache {
    struct ps_address_space *space;
    struct ps_address_cache *addresses;
    struct ps_map *by_ip; // each value is a slot
    struct ps_map *kept;  // each value points to memory that does not move: a text, or details
    size_t kept_bytes;
    struct slot *slots; // the way into `by_ip` without a call, within `room`. A collision costs one look-up
    char room[(sizeof(struct slot) << SLOT_BITS) + PS_CACHE_LINE_BYTES];
};

struct ps_leaf_cache *ps_leaf_cache_create(struct ps_address_space *space, struct ps_address_cache *addresses)
{
    struct ps_leaf_cache *cache = ps_alloc(1, sizeof *cache);
    cache->space = space;
    cache->addresses = addresses;
    cache->by_ip = ps_map_create(sizeof(struct slot));
    cache->kept = ps_map_create(sizeof(void *));
    cache->slots = ps_first_cache_line(cache->room);
    return cache;
}

static struct slot *slot_of(const struct ps_leaf_cache *cache, uint64_t ip)
{
    return &cache->slots[ps_address_slot(ip, SLOT_BITS)];
}

static void drop_all(struct ps_leaf_cache *cache)
{
    for (uint32_t id = 0; id < ps_map_count(cache->by_ip); id++)
        slot_of(cache, ((const struct slot *)ps_map_value(cache->by_ip, id))->ip)->leaf.details = NULL;
    for (uint32_t id = 0; id < ps_map_count(cache->kept); id++)
        free(*(void **)ps_map_value(cache->kept, id));
    ps_map_clear(cache->by_ip);
    ps_map_clear(cache->kept);
    cache->kept_bytes = 0;
}

void ps_leaf_cache_destroy(struct ps_leaf_cache *cache)
{
    if (!cache)
        return;
    drop_all(cache);
    ps_map_destroy(cache->by_ip);
    ps_map_destroy(cache->kept);
    free(cache);
}

bool ps_leaf_cache_drop(struct ps_leaf_cache *cache, struct ps_address_range range)
{
    if (ps_range_is_everything(range)) {
        drop_all(cache);
        return true;
    }
    bool has_dropped = false;
    for (uint32_t id = 0; id < ps_map_count(cache->by_ip); id++) {
        struct slot *slot = ps_map_value(cache->by_ip, id);
        if (slot->leaf.details && slot->ip >= range.start && slot->ip < range.end) {
            has_dropped = true;
            slot->leaf.details = slot_of(cache, slot->ip)->leaf.details = NULL;
        }
    }
    return has_dropped;
}

// Returns a lasting copy of `bytes`, which those with the same key share.
static const void *keep(struct ps_leaf_cache *cache, char kind, struct ps_text key, struct ps_text bytes)
{
    const uint64_t hash = ps_hash(key) + (uint64_t)kind;
    char **copy = ps_map_at(cache->kept, PS_KEY(hash));
    if (!*copy) {
        *copy = ps_text_copy(bytes);
        cache->kept_bytes += bytes.length;
    }
    return *copy;
}

static struct ps_text keep_text(struct ps_leaf_cache *cache, struct ps_text text)
{
    return (struct ps_text){keep(cache, 't', text, text), text.length};
}

// A module that was not chosen is known only from its note, which the sample's own field must bear out.
static bool agrees_with_notes(const struct ps_address_space *space, const struct ps_sample *sample,
                              struct ps_text module_name)
{
    const struct ps_module *module = ps_modules_at(space->modules, sample->ip);
    if (!module)
        return space->jit.map && module_name.length == 0;
    if (module_name.length == 0)
        return space->images.shows_all_modules;
    return ps_text_is_nocase(module_name, module->name) && sample->ip - module->base == sample->module_offset;
}

static struct ps_leaf describe(struct ps_leaf_cache *cache, const struct ps_sample *sample,
                               struct ps_text module, const struct ps_error *error)
{
    struct ps_leaf_details details = {.address = {.candidate = {.va = sample->ip}}};
    struct ps_address *address = &details.address;
    const struct ps_location chosen = ps_address_space_locate_chosen(cache->space, sample->ip);
    if (chosen.file)
        ps_check_sampled_code(chosen.file, chosen.va, error);
    if (chosen.file || agrees_with_notes(cache->space, sample, module))
        *address = ps_describe_address(cache->addresses, sample->ip, true);
    const struct ps_function_node *node = address->candidate.function;
    const struct ps_text name = ps_text_of(node ? node->function->name : NULL);
    address->candidate.foreign =
        ps_foreign_of(module, node && node->function->symbol ? ps_text_of(node->function->symbol) : name);
    details.as_outside.candidate.foreign = address->candidate.foreign;

    const bool has_function = node || address->jit;
    struct ps_leaf leaf = {address->is_shown ? address->candidate.va : sample->ip,
                           .is_hidden = has_function && !address->is_shown};
    if (!has_function || !address->is_shown) {
        struct ps_label outside = {.outside = true, .module = module, .name = name};
        if (address->jit) {
            outside.module = ps_text_of(PS_JIT_MODULE);
            outside.name = ps_text_of(address->jit->name);
        }
        struct ps_buffer label = {0};
        ps_label_format(&outside, &label);
        details.outside_label = keep_text(cache, ps_buffer_text(&label));
        ps_buffer_free(&label);
        leaf.flags |= PS_FLAG_OUTSIDE;
    }
    if (node && ps_is_wait(address->file, name))
        leaf.flags |= PS_FLAG_WAITING;
    const uint64_t parts[] = {ps_hash(details.outside_label), (uintptr_t)node, (uintptr_t)address->file,
                              (uintptr_t)address->jit, address->is_shown};
    details.label_hash = ps_hash(PS_KEY(parts));
    leaf.hash = details.label_hash + ps_candidate_hash(&address->candidate);
    leaf.details = keep(cache, 'd', PS_KEY(leaf.hash), PS_KEY(details));
    return leaf;
}

static inline bool is_of(const struct slot *slot, const struct ps_sample *sample)
{
    return slot->ip == sample->ip && slot->leaf.details && slot->module_offset == sample->module_offset &&
           ps_text_equal(slot->module, sample->module);
}

static bool fill(struct ps_leaf_cache *cache, struct slot *slot, const struct ps_sample *sample,
                 struct ps_error *error)
{
    const struct slot *known = ps_map_get(cache->by_ip, PS_KEY(sample->ip));
    if (known && is_of(known, sample)) {
        *slot = *known;
        return true;
    }
    if (!ps_address_space_check(cache->space, sample, error))
        return false;
    if (ps_map_bytes(cache->by_ip) + ps_map_bytes(cache->kept) + cache->kept_bytes > FULL_BYTES)
        drop_all(cache);
    struct ps_buffer module = {0};
    ps_percent_decode(&module, sample->module);
    *slot = (struct slot){sample->ip, sample->module_offset, keep_text(cache, sample->module),
                          describe(cache, sample, ps_buffer_text(&module), error)};
    ps_buffer_free(&module);
    *(struct slot *)ps_map_at(cache->by_ip, PS_KEY(sample->ip)) = *slot;
    return ps_address_cache_check(cache->addresses, error);
}

void ps_leaf_cache_expect(const struct ps_leaf_cache *cache, uint64_t ip)
{
    __builtin_prefetch(slot_of(cache, ip));
}

const struct ps_leaf *ps_leaf_cache_find(struct ps_leaf_cache *cache, const struct ps_sample *sample,
                                         struct ps_error *error)
{
    struct slot *slot = slot_of(cache, sample->ip);
    return is_of(slot, sample) || fill(cache, slot, sample, error) ? &slot->leaf : NULL;
}
