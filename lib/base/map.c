// The hash table: open addressing with linear probing, over XXH3.
#include "profstream/base/map.h"

#include "profstream/base/alloc.h"
#include "profstream/base/buffer.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

// A look-up touches one slot and one record, which holds the key and the value side by side. A large table
// spends its time waiting for memory, so each place less to visit counts.
enum { ALIGNMENT = 8, FEWEST_SLOTS = 16 };

struct slot {
    uint32_t hash;
    uint32_t place; // of its record, in units of ALIGNMENT and counted from 1; 0 marks a free slot
};

// The value follows this, then the key and a NUL.
struct record {
    uint32_t id, key_length;
};

struct ps_map {
    struct slot *slots;
    size_t slot_mask;
    struct ps_buffer records;
    uint32_t *places; // by id
    size_t place_capacity, value_size;
    uint32_t count;
};

static size_t aligned(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

struct ps_map *ps_map_create(size_t value_size)
{
    struct ps_map *map = ps_alloc(1, sizeof *map);
    map->slot_mask = FEWEST_SLOTS - 1;
    map->slots = ps_alloc(map->slot_mask + 1, sizeof *map->slots);
    map->value_size = aligned(value_size);
    return map;
}

void ps_map_destroy(struct ps_map *map)
{
    if (!map)
        return;
    free(map->slots);
    ps_buffer_free(&map->records);
    free(map->places);
    free(map);
}

void ps_map_clear(struct ps_map *map)
{
    // A table that was once large must not make every later clearing slow.
    while (map->slot_mask > FEWEST_SLOTS && map->count < map->slot_mask / 64)
        map->slot_mask /= 2;
    memset(map->slots, 0, (map->slot_mask + 1) * sizeof *map->slots);
    map->count = 0;
    map->records.length = 0;
}

static struct record *record_at(const struct ps_map *map, uint32_t place)
{
    return (void *)(map->records.bytes + (size_t)(place - 1) * ALIGNMENT);
}

static struct ps_text key_of(const struct ps_map *map, const struct record *record)
{
    return (struct ps_text){(const char *)(record + 1) + map->value_size, record->key_length};
}

struct ps_text ps_map_key(const struct ps_map *map, uint32_t id)
{
    return key_of(map, record_at(map, map->places[id]));
}

void *ps_map_value(const struct ps_map *map, uint32_t id)
{
    return record_at(map, map->places[id]) + 1;
}

uint32_t ps_map_count(const struct ps_map *map)
{
    return map->count;
}

size_t ps_map_bytes(const struct ps_map *map)
{
    return map->records.length + map->count * (sizeof *map->places + 3 * sizeof *map->slots);
}

uint64_t ps_hash(struct ps_text key)
{
    return XXH3_64bits(key.bytes, key.length);
}

// Most keys are a few numbers, which a call to memcmp would take longer to compare than to hash.
static bool are_equal(struct ps_text a, struct ps_text b)
{
    if (a.length != b.length || a.length < 4 || a.length > 16)
        return ps_text_equal(a, b);
    uint32_t difference = 0;
    for (size_t at = 0; at < a.length; at += 4) {
        uint32_t left, right;
        memcpy(&left, a.bytes + PS_MIN(at, a.length - 4), 4);
        memcpy(&right, b.bytes + PS_MIN(at, a.length - 4), 4);
        difference |= left ^ right;
    }
    return difference == 0;
}

// Returns the slot that holds `key`, or the free one where it belongs.
static struct slot *probe(const struct ps_map *map, struct ps_text key, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct slot *slot = &map->slots[at & map->slot_mask];
        if (!slot->place || (slot->hash == hash && are_equal(key, key_of(map, record_at(map, slot->place)))))
            return slot;
    }
}

static void double_slots(struct ps_map *map)
{
    const size_t mask = map->slot_mask * 2 + 1;
    struct slot *slots = ps_alloc_slots(mask + 1, sizeof *slots);
    for (size_t i = 0; i <= map->slot_mask; i++) {
        if (!map->slots[i].place)
            continue;
        size_t at = map->slots[i].hash;
        while (slots[at & mask].place)
            at++;
        slots[at & mask] = map->slots[i];
    }
    free(map->slots);
    map->slots = slots;
    map->slot_mask = mask;
}

static uint32_t append(struct ps_map *map, struct ps_text key)
{
    const size_t size = aligned(sizeof(struct record) + map->value_size + key.length + 1);
    if (key.length > UINT32_MAX || (map->records.length + size) / ALIGNMENT >= UINT32_MAX)
        ps_must_exist(NULL);
    const uint32_t place = (uint32_t)(map->records.length / ALIGNMENT + 1);
    struct record *record = memset(ps_buffer_reserve(&map->records, size), 0, size);
    map->records.length += size;
    *record = (struct record){map->count, (uint32_t)key.length};
    if (key.length > 0)
        memcpy((char *)(record + 1) + map->value_size, key.bytes, key.length);
    map->places = ps_grow(map->places, &map->place_capacity, (size_t)map->count + 1, sizeof place);
    return map->places[map->count++] = place;
}

static struct record *add(struct ps_map *map, struct ps_text key)
{
    const uint32_t hash = (uint32_t)ps_hash(key);
    struct slot *slot = probe(map, key, hash);
    if (slot->place)
        return record_at(map, slot->place);
    const uint32_t place = append(map, key);
    *slot = (struct slot){hash, place};
    if (map->count > map->slot_mask / 2)
        double_slots(map);
    return record_at(map, place);
}

uint32_t ps_map_add(struct ps_map *map, struct ps_text key, bool *added)
{
    const uint32_t count = map->count, id = add(map, key)->id;
    if (added)
        *added = id == count;
    return id;
}

void *ps_map_at(struct ps_map *map, struct ps_text key)
{
    return add(map, key) + 1;
}

void *ps_map_get(const struct ps_map *map, struct ps_text key)
{
    const uint32_t place = probe(map, key, (uint32_t)ps_hash(key))->place;
    return place ? record_at(map, place) + 1 : NULL;
}

uint32_t ps_map_find(const struct ps_map *map, struct ps_text key)
{
    const struct record *after = ps_map_get(map, key);
    return after ? after[-1].id : PS_NO_ID;
}
