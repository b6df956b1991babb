// JSON through cJSON, one record at a time.
#ifndef PROFSTREAM_BASE_JSON_H
#define PROFSTREAM_BASE_JSON_H

#include "profstream/base/buffer.h"
#include "profstream/base/error.h"

struct ps_json;

// Parses `text` as one object, or returns NULL with the column at which it went wrong.
struct ps_json *ps_json_parse(struct ps_text text, struct ps_error *error);
void ps_json_destroy(struct ps_json *record);

// Says whether an object has the member, and it is not null.
bool ps_json_has(const struct ps_json *object, const char *key);

// Each reads a member of an object. One that is missing or of another type gives NULL or false.
// Results live as long as the record.
const char *ps_json_string(const struct ps_json *object, const char *key);
bool ps_json_count(const struct ps_json *object, const char *key, uint64_t *value); // whole, 0 to 2^53
const struct ps_json *ps_json_object(const struct ps_json *object, const char *key);
bool ps_json_is_true(const struct ps_json *object, const char *key);
const struct ps_json *ps_json_first(const struct ps_json *object, const char *key); // of an array
const struct ps_json *ps_json_next(const struct ps_json *element);

// Adds `text` as a quoted JSON string, valid whatever bytes it holds.
void ps_json_add_string(struct ps_buffer *buffer, struct ps_text text);

#endif
