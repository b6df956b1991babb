// JSON through cJSON. A `struct ps_json` is a cJSON node under a name that hides the library.
#include "profstream/base/json.h"

#include "profstream/base/alloc.h"

#include <cjson/cJSON.h>

static const cJSON *member(const struct ps_json *object, const char *key)
{
    const cJSON *node = (const cJSON *)object;
    return cJSON_IsObject(node) ? cJSON_GetObjectItemCaseSensitive(node, key) : NULL;
}

struct ps_json *ps_json_parse(struct ps_text text, struct ps_error *error)
{
    const char *end = text.bytes;
    cJSON *record = cJSON_ParseWithLengthOpts(text.bytes, text.length, &end, false);
    if (cJSON_IsObject(record) && ps_text_trim(ps_text_between(end, text.bytes + text.length)).length == 0)
        return (struct ps_json *)record;
    if (record && !cJSON_IsObject(record))
        ps_fail(error, "not a JSON object");
    else
        ps_fail(error, "not one whole JSON object: it goes wrong at column %zu",
                (size_t)(end - text.bytes) + 1);
    cJSON_Delete(record);
    return NULL;
}

void ps_json_destroy(struct ps_json *record)
{
    cJSON_Delete((cJSON *)record);
}

bool ps_json_has(const struct ps_json *object, const char *key)
{
    const cJSON *node = member(object, key);
    return node && !cJSON_IsNull(node);
}

const char *ps_json_string(const struct ps_json *object, const char *key)
{
    return cJSON_GetStringValue(member(object, key));
}

bool ps_json_count(const struct ps_json *object, const char *key, uint64_t *value)
{
    const cJSON *node = member(object, key);
    if (!cJSON_IsNumber(node) || !(node->valuedouble >= 0 && node->valuedouble <= 0x1p53))
        return false;
    *value = (uint64_t)node->valuedouble;
    return (double)*value == node->valuedouble;
}

const struct ps_json *ps_json_object(const struct ps_json *object, const char *key)
{
    const cJSON *node = member(object, key);
    return cJSON_IsObject(node) ? (const struct ps_json *)node : NULL;
}

bool ps_json_is_true(const struct ps_json *object, const char *key)
{
    return cJSON_IsTrue(member(object, key));
}

const struct ps_json *ps_json_first(const struct ps_json *object, const char *key)
{
    const cJSON *array = member(object, key);
    return cJSON_IsArray(array) ? (const struct ps_json *)array->child : NULL;
}

const struct ps_json *ps_json_next(const struct ps_json *element)
{
    return (const struct ps_json *)((const cJSON *)element)->next;
}

void ps_json_add_string(struct ps_buffer *buffer, struct ps_text text)
{
    struct ps_buffer valid = {0};
    ps_buffer_add_printable(&valid, text);
    cJSON *node = ps_must_exist(cJSON_CreateStringReference(ps_buffer_string(&valid)));
    char *quoted = ps_must_exist(cJSON_PrintUnformatted(node));
    ps_buffer_add_string(buffer, quoted);
    cJSON_free(quoted);
    cJSON_Delete(node);
    ps_buffer_free(&valid);
}
