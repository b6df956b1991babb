// The one hash table: open addressing with linear probing, over XXH3.
#include "profstream/map.h"

#include "profstream/alloc.h"
#include "profstream/buffer.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct slot {
    uint32_t hash;
    uint32_t id_plus_one; // 0 marks a free slot
};

struct ps_map {
    struct slot *slots;
    size_t slot_mask;
    uint32_t count;

    struct ps_buffer keys; // one after another, each with a NUL
    size_t *key_starts;    // count + 1 of them
    size_t key_capacity;

    char *values;
    size_t value_size, value_capacity;
};

struct ps_map *ps_map_create(size_t value_size)
{
    struct ps_map *map = ps_alloc(1, sizeof *map);
    map->slot_mask = 15;
    map->slots = ps_alloc(map->slot_mask + 1, sizeof *map->slots);
    map->key_starts = ps_grow(NULL, &map->key_capacity, 1, sizeof *map->key_starts);
    map->key_starts[0] = 0;
    map->value_size = value_size;
    return map;
}

void ps_map_destroy(struct ps_map *map)
{
    if (!map)
        return;
    free(map->slots);
    ps_buffer_free(&map->keys);
    free(map->key_starts);
    free(map->values);
    free(map);
}

void ps_map_clear(struct ps_map *map)
{
    if (map->count > 0)
        memset(map->slots, 0, (map->slot_mask + 1) * sizeof *map->slots);
    map->count = 0;
    map->keys.length = 0;
}

struct ps_text ps_map_key(const struct ps_map *map, uint32_t id)
{
    const size_t start = map->key_starts[id];
    return (struct ps_text){map->keys.bytes + start, map->key_starts[id + 1] - start - 1};
}

void *ps_map_value(const struct ps_map *map, uint32_t id)
{
    return map->values + id * map->value_size;
}

uint32_t ps_map_count(const struct ps_map *map)
{
    return map->count;
}

size_t ps_map_bytes(const struct ps_map *map)
{
    return map->keys.length + map->count * (map->value_size + sizeof(size_t) + 3 * sizeof(struct slot));
}

uint64_t ps_hash(struct ps_text key)
{
    return XXH3_64bits(key.bytes, key.length);
}

// Returns the slot that holds `key`, or the free one where it belongs.
static struct slot *probe(const struct ps_map *map, struct ps_text key, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct slot *slot = &map->slots[at & map->slot_mask];
        if (!slot->id_plus_one ||
            (slot->hash == hash && ps_text_equal(key, ps_map_key(map, slot->id_plus_one - 1))))
            return slot;
    }
}

static void double_slots(struct ps_map *map)
{
    const size_t mask = map->slot_mask * 2 + 1;
    struct slot *slots = ps_alloc(mask + 1, sizeof *slots);
    for (size_t i = 0; i <= map->slot_mask; i++) {
        if (!map->slots[i].id_plus_one)
            continue;
        size_t at = map->slots[i].hash;
        while (slots[at & mask].id_plus_one)
            at++;
        slots[at & mask] = map->slots[i];
    }
    free(map->slots);
    map->slots = slots;
    map->slot_mask = mask;
}

static uint32_t append(struct ps_map *map, struct ps_text key)
{
    const uint32_t id = map->count++;
    if (map->count == PS_NO_ID)
        ps_must_exist(NULL);
    ps_buffer_add(&map->keys, key);
    ps_buffer_add_byte(&map->keys, '\0');
    map->key_starts = ps_grow(map->key_starts, &map->key_capacity, (size_t)id + 2, sizeof *map->key_starts);
    map->key_starts[id + 1] = map->keys.length;
    map->values = ps_grow(map->values, &map->value_capacity, map->count, map->value_size);
    memset(ps_map_value(map, id), 0, map->value_size);
    return id;
}

uint32_t ps_map_add(struct ps_map *map, struct ps_text key, bool *added)
{
    const uint32_t hash = (uint32_t)ps_hash(key);
    struct slot *slot = probe(map, key, hash);
    if (added)
        *added = !slot->id_plus_one;
    if (slot->id_plus_one)
        return slot->id_plus_one - 1;
    const uint32_t id = append(map, key);
    *slot = (struct slot){hash, id + 1};
    if (map->count > map->slot_mask / 2)
        double_slots(map);
    return id;
}

uint32_t ps_map_find(const struct ps_map *map, struct ps_text key)
{
    return probe(map, key, (uint32_t)ps_hash(key))->id_plus_one - 1;
}

void *ps_map_at(struct ps_map *map, struct ps_text key)
{
    return ps_map_value(map, ps_map_add(map, key, NULL));
}
