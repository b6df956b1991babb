// Finding the windows that some processes have on an X server.
//
// The X-Resource extension gives each client's process, from its socket. Unlike _NET_WM_PID, that needs no
// help from the program, and holds if it is in a container. A window's id says which client made it.
#include "x_windows.h"

#include "profstream/base/alloc.h"

#include <unistd.h>
#include <xcb/res.h>

enum { MOST_CLIENTS = 256, MOST_DEPTH = 8, MOST_WINDOWS = 1 << 16 };

struct client {
    uint32_t base; // of its resources' ids
    pid_t pid;
};

struct list {
    struct ps_x_window *items;
    size_t count, capacity;
};

struct search {
    xcb_connection_t *connection;
    struct client clients[MOST_CLIENTS]; // of the processes that are sought
    size_t client_count;
    struct list found;
};

// With XCB_NONE, it asks about every client.
static xcb_res_query_client_ids_reply_t *query_pids(xcb_connection_t *connection, uint32_t resource)
{
    const xcb_res_client_id_spec_t question = {resource, XCB_RES_CLIENT_ID_MASK_LOCAL_CLIENT_PID};
    return xcb_res_query_client_ids_reply(connection, xcb_res_query_client_ids(connection, 1, &question),
                                          NULL);
}

static pid_t pid_in(const xcb_res_client_id_value_t *answer)
{
    return answer->length >= sizeof(uint32_t) ? (pid_t)*xcb_res_client_id_value_value(answer) : 0;
}

pid_t ps_x_owner(xcb_connection_t *connection, uint32_t resource)
{
    xcb_res_query_client_ids_reply_t *reply = query_pids(connection, resource);
    const pid_t pid =
        reply && reply->num_ids > 0 ? pid_in(xcb_res_query_client_ids_ids_iterator(reply).data) : 0;
    free(reply);
    return pid;
}

bool ps_x_knows_our_pids(xcb_connection_t *connection)
{
    const xcb_query_extension_reply_t *extension = xcb_get_extension_data(connection, &xcb_res_id);
    return extension && extension->present &&
           ps_x_owner(connection, xcb_get_setup(connection)->resource_id_base) == getpid();
}

static void find_clients(struct search *search, const pid_t *pids, size_t pid_count)
{
    xcb_res_query_client_ids_reply_t *reply = query_pids(search->connection, XCB_NONE);
    if (!reply)
        return;
    for (xcb_res_client_id_value_iterator_t at = xcb_res_query_client_ids_ids_iterator(reply); at.rem > 0;
         xcb_res_client_id_value_next(&at))
        for (size_t i = 0; i < pid_count && search->client_count < MOST_CLIENTS; i++)
            if (pid_in(at.data) == pids[i])
                search->clients[search->client_count++] = (struct client){at.data->spec.client, pids[i]};
    free(reply);
}

static void add(struct list *list, struct ps_x_window window)
{
    if (list->count == MOST_WINDOWS)
        return;
    list->items = ps_grow(list->items, &list->capacity, list->count + 1, sizeof window);
    list->items[list->count++] = window;
}

static pid_t sought_owner(const struct search *search, xcb_window_t window)
{
    const uint32_t base = window & ~xcb_get_setup(search->connection)->resource_id_mask;
    for (size_t i = 0; i < search->client_count; i++)
        if (search->clients[i].base == base)
            return search->clients[i].pid;
    return 0;
}

// Sorts the children of one level's windows into those found and the next level, in one round trip.
static struct list descend(struct search *search, const struct list *level)
{
    struct list next = {0};
    xcb_query_tree_cookie_t *cookies = ps_alloc(level->count, sizeof *cookies);
    for (size_t i = 0; i < level->count; i++)
        cookies[i] = xcb_query_tree(search->connection, level->items[i].id);
    for (size_t i = 0; i < level->count; i++) {
        xcb_query_tree_reply_t *reply = xcb_query_tree_reply(search->connection, cookies[i], NULL);
        for (uint32_t j = 0; reply && j < PS_MIN(reply->children_len, reply->length); j++) {
            const xcb_window_t child = xcb_query_tree_children(reply)[j];
            const pid_t pid = sought_owner(search, child);
            add(pid ? &search->found : &next, (struct ps_x_window){child, level->items[i].id, pid});
        }
        free(reply);
    }
    free(cookies);
    return next;
}

struct ps_x_window *ps_x_find_windows(xcb_connection_t *connection, const pid_t *pids, size_t pid_count,
                                      size_t *count)
{
    struct search search = {.connection = connection};
    find_clients(&search, pids, pid_count);
    struct list level = {0};
    if (search.client_count > 0)
        for (xcb_screen_iterator_t at = xcb_setup_roots_iterator(xcb_get_setup(connection)); at.rem > 0;
             xcb_screen_next(&at))
            add(&level, (struct ps_x_window){.id = at.data->root});
    for (int depth = 0; depth < MOST_DEPTH && level.count > 0; depth++) {
        const struct list next = descend(&search, &level);
        free(level.items);
        level = next;
    }
    free(level.items);
    *count = search.found.count;
    return search.found.items;
}
