// The table of an image's functions.
#include "profstream/analysis/functions.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/radix.h"
#include "profstream/base/rank.h"

static void free_names(struct ps_function *function)
{
    free(function->name);
    free(function->symbol);
}

void ps_functions_free(struct ps_functions *table)
{
    for (size_t i = 0; i < table->count; i++)
        free_names(&table->items[i]);
    free(table->items);
    *table = (struct ps_functions){0};
}

bool ps_function_rename(struct ps_function *function, struct ps_text name, struct ps_error *error)
{
    if (name.length > PS_MAX_NAME_BYTES)
        return ps_fail(error, "a name is longer than the limit of %d bytes", PS_MAX_NAME_BYTES);
    char *copy = name.length > 0 ? ps_text_copy(name) : NULL;
    free(function->name);
    function->name = copy;
    return true;
}

static bool fail_too_many(struct ps_error *error)
{
    return ps_fail(error, "more functions than the limit of %d", PS_MAX_FUNCTIONS);
}

struct ps_function *ps_functions_add(struct ps_functions *table, uint64_t start, uint64_t size,
                                     struct ps_text name, struct ps_error *error)
{
    struct ps_function function = {.start = start, .size = PS_MIN(size, UINT64_MAX - start)};
    if (table->count == PS_MAX_FUNCTIONS) {
        fail_too_many(error);
        return NULL;
    }
    if (!ps_function_rename(&function, name, error))
        return NULL;
    table->items = ps_grow(table->items, &table->capacity, table->count + 1, sizeof function);
    table->items[table->count] = function;
    return &table->items[table->count++];
}

static bool read_start(const void *function, size_t index, uint64_t *part)
{
    (void)index;
    *part = (*(struct ps_function *const *)function)->start;
    return false;
}

static void merge(struct ps_function *kept, struct ps_function *other)
{
    if (kept->size == 0)
        kept->size = other->size;
    if (kept->name) {
        free_names(other);
    } else {
        kept->name = other->name;
        kept->symbol = other->symbol;
    }
}

static bool is_sorted(const struct ps_functions *table)
{
    for (size_t i = 1; i < table->count; i++)
        if (table->items[i - 1].start >= table->items[i].start)
            return false;
    return true;
}

void ps_functions_sort(struct ps_functions *table)
{
    if (table->items && is_sorted(table))
        return;
    struct ps_function **order = ps_alloc(table->count, sizeof(struct ps_function *));
    for (size_t i = 0; i < table->count; i++)
        order[i] = &table->items[i];
    ps_radix_sort(order, table->count, sizeof(struct ps_function *), read_start);

    struct ps_function *sorted = ps_alloc(table->count, sizeof *sorted);
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) {
        if (count > 0 && sorted[count - 1].start == order[i]->start)
            merge(&sorted[count - 1], order[i]);
        else
            sorted[count++] = *order[i];
    }
    free(order);
    free(table->items);
    *table = (struct ps_functions){sorted, count, count};
}

void ps_functions_keep(struct ps_functions *table, bool (*keeps)(const struct ps_function *, const void *),
                       const void *context)
{
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) {
        if (keeps(&table->items[i], context))
            table->items[count++] = table->items[i];
        else
            free_names(&table->items[i]);
    }
    table->count = count;
}

bool ps_functions_absorb(struct ps_functions *table, struct ps_functions *more, struct ps_error *error)
{
    table->items = ps_grow(table->items, &table->capacity, table->count + more->count, sizeof *table->items);
    for (size_t i = 0; i < more->count; i++)
        table->items[table->count++] = more->items[i];
    more->count = 0;
    ps_functions_free(more);
    ps_functions_sort(table);
    return table->count <= PS_MAX_FUNCTIONS || fail_too_many(error);
}

const struct ps_function *ps_functions_at(const struct ps_functions *table, uint64_t va)
{
    const size_t rank = PS_RANK(table->items, table->count, start, va);
    const struct ps_function *function = rank ? &table->items[rank - 1] : NULL;
    return function && va - function->start < PS_MAX(function->size, 1) ? function : NULL;
}

uint64_t ps_functions_end(const struct ps_functions *table, const struct ps_function *function)
{
    const uint64_t end = function->start + PS_MAX(function->size, 1);
    return function + 1 < table->items + table->count ? PS_MIN(end, function[1].start) : end;
}

struct ps_function *ps_functions_starting(const struct ps_functions *table, uint64_t va)
{
    const size_t rank = PS_RANK(table->items, table->count, start, va);
    return rank && table->items[rank - 1].start == va ? &table->items[rank - 1] : NULL;
}
