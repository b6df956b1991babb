// Labelling leaves outside the program.
#include "outside.h"

#include "outside_names.h"
#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"
#include "profstream/stream/waits.h"

enum { FULL_BYTES = 4 << 20 };

struct ps_outside {
    struct ps_map *strings; // each value points to a copy of its key that does not move
    const struct ps_layout *layout;
    struct ps_outside_names *names; // made when first needed
};

// Functions that do nothing but enter the kernel and block. Those that spin first are not among them.
static const char *const waits[] = {PS_WINDOWS_WAITS,
                                    "futex",
                                    "futex_wait",
                                    "__futex_abstimed_wait_common",
                                    "__futex_abstimed_wait_cancelable64",
                                    "__lll_lock_wait",
                                    "__lll_lock_wait_private",
                                    "pthread_cond_wait",
                                    "pthread_cond_timedwait",
                                    "pthread_join",
                                    "nanosleep",
                                    "clock_nanosleep",
                                    "pause",
                                    "poll",
                                    "ppoll",
                                    "select",
                                    "pselect",
                                    "epoll_wait",
                                    "epoll_pwait",
                                    "epoll_pwait2",
                                    "sigsuspend",
                                    "sigtimedwait",
                                    "wait4",
                                    "waitid",
                                    "waitpid",
                                    "accept",
                                    "accept4"};

struct ps_outside *ps_outside_create(const struct ps_layout *layout)
{
    struct ps_outside *outside = ps_alloc(1, sizeof *outside);
    outside->strings = ps_map_create(sizeof(char *));
    outside->layout = layout;
    return outside;
}

void ps_outside_clear(struct ps_outside *outside)
{
    for (uint32_t id = 0; id < ps_map_count(outside->strings); id++)
        free(*(char **)ps_map_value(outside->strings, id));
    ps_map_clear(outside->strings);
}

void ps_outside_destroy(struct ps_outside *outside)
{
    if (!outside)
        return;
    ps_outside_clear(outside);
    ps_map_destroy(outside->strings);
    if (outside->names)
        ps_outside_names_destroy(outside->names);
    free(outside);
}

bool ps_outside_is_full(const struct ps_outside *outside)
{
    return ps_map_bytes(outside->strings) > FULL_BYTES;
}

struct ps_text ps_outside_keep(struct ps_outside *outside, struct ps_text text)
{
    char **copy = ps_map_at(outside->strings, text);
    if (!*copy)
        *copy = ps_text_copy(text);
    return (struct ps_text){*copy, text.length};
}

static const struct ps_function *function_of(struct ps_outside *outside, const struct ps_sample *sample,
                                             struct ps_text name, const struct ps_error *error)
{
    const struct ps_layout *layout = outside->layout;
    const struct ps_module *module = ps_modules_at(layout->modules, sample->ip);
    uint64_t va = 0;
    if (layout->shelf.options->method != PS_METHOD_CHAIN || !module ||
        !ps_text_is_nocase(name, module->name) || sample->ip - module->base != sample->module_offset ||
        ps_layout_locate(layout, sample->ip, &va))
        return NULL;
    if (!outside->names)
        outside->names = ps_outside_names_create(layout->shelf.options);
    return ps_outside_names_at(outside->names, module, sample->module_offset, error);
}

struct ps_outside_leaf ps_outside_leaf(struct ps_outside *outside, const struct ps_sample *sample,
                                       const struct ps_error *error)
{
    struct ps_outside_leaf leaf = {0};
    struct ps_buffer text = {0};
    ps_percent_decode(&text, sample->module);
    const struct ps_text module = ps_outside_keep(outside, ps_buffer_text(&text));
    const struct ps_function *function = function_of(outside, sample, module, error);
    const struct ps_text name = ps_text_of(function ? function->name : NULL);
    leaf.foreign = ps_foreign_of(module, function && function->symbol ? ps_text_of(function->symbol) : name);
    for (size_t i = 0; i < PS_COUNT(waits); i++)
        leaf.is_wait |= ps_text_is(name, waits[i]);
    text.length = 0;
    ps_label_format(&(struct ps_label){.outside = true, .module = module, .name = name}, &text);
    leaf.label = ps_outside_keep(outside, ps_buffer_text(&text));
    ps_buffer_free(&text);
    return leaf;
}
