// The hash table. It gives each distinct key a dense id, from 0 in order of arrival,
// and a value beside it.
#ifndef PROFSTREAM_BASE_MAP_H
#define PROFSTREAM_BASE_MAP_H

#include "profstream/base/text.h"

#define PS_NO_ID UINT32_MAX

// A variable's bytes as a key. Its type must have no padding.
#define PS_KEY(variable) ((struct ps_text){(const char *)&(variable), sizeof(variable)})

// The hash that the table uses.
uint64_t ps_hash(struct ps_text key);

struct ps_map;

// Each key gets `value_size` zeroed bytes; 0 makes a plain set. Destroying NULL does nothing, here and in
// every other module.
struct ps_map *ps_map_create(size_t value_size);
void ps_map_destroy(struct ps_map *map);

// Forgets every key, in time that follows their number, and keeps the memory.
void ps_map_clear(struct ps_map *map);

// Returns the key's id, copying the key in if it is new. `added`, if not NULL, says whether it was.
uint32_t ps_map_add(struct ps_map *map, struct ps_text key, bool *added);

// Returns the key's id, or PS_NO_ID.
uint32_t ps_map_find(const struct ps_map *map, struct ps_text key);

// The key is followed by a NUL, and aligned for a uint64_t.
// Key and value stay valid until the next key is added.
struct ps_text ps_map_key(const struct ps_map *map, uint32_t id);
void *ps_map_value(const struct ps_map *map, uint32_t id);

// Returns a key that was made with PS_KEY, as a pointer to its type.
static inline const void *ps_map_key_struct(const struct ps_map *map, uint32_t id)
{
    return ps_map_key(map, id).bytes;
}

// Returns the key's value, or NULL.
void *ps_map_get(const struct ps_map *map, struct ps_text key);

// Returns the key's value, adding the key if it is new.
void *ps_map_at(struct ps_map *map, struct ps_text key);

uint32_t ps_map_count(const struct ps_map *map);

// The bytes that the present keys take, with their values and slots, for callers that bound a cache.
size_t ps_map_bytes(const struct ps_map *map);

#endif
