// A function list in memory. formats/feed.c reads one.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

void ps_list_free(struct ps_list *list)
{
    ps_functions_free(&list->functions);
    ps_functions_free(&list->labels);
}

static void move(struct ps_functions *table, uint64_t shift)
{
    for (size_t i = 0; i < table->count; i++) {
        struct ps_function *function = &table->items[i];
        function->start += shift;
        function->size = PS_MIN(function->size, UINT64_MAX - function->start);
        function->owner += function->owner ? shift : 0;
    }
}

void ps_list_move(struct ps_list *list, uint64_t shift)
{
    move(&list->functions, shift);
    move(&list->labels, shift);
}

// An edit may have taken a piece's owner away, or made a piece of it.
static void release_orphans(struct ps_functions *table)
{
    for (size_t i = 0; i < table->count; i++) {
        const struct ps_function *owner = ps_functions_starting(table, table->items[i].owner);
        if (!owner || owner->owner)
            table->items[i].owner = 0;
    }
}

bool ps_list_take(struct ps_list *list, struct ps_functions *table, struct ps_error *error)
{
    *table = list->functions;
    list->functions = (struct ps_functions){0};
    const bool ok = ps_functions_absorb(table, &list->labels, error);
    release_orphans(table);
    return ok || ps_error_place(error, "%s", list->name);
}
