// The function lists that the user gave by module: `MODULE=FILE`, or a directory of lists.
#ifndef PROFSTREAM_SYMBOLS_MODULE_LISTS_H
#define PROFSTREAM_SYMBOLS_MODULE_LISTS_H

#include "profstream/base/error.h"
#include "profstream/base/text.h"

// Says whether a value of --functions is one of those two, and not the path of one list. A file that exists
// is a path, whatever its name.
bool ps_is_by_module(const char *value);

struct ps_module_lists;

// `values` are such values, and must outlive the result. Fails if a file or a directory is missing.
struct ps_module_lists *ps_module_lists_create(const char *const *values, size_t count,
                                               struct ps_error *error);
void ps_module_lists_destroy(struct ps_module_lists *lists);

// The result lives as long as `lists`.
struct ps_module_list {
    const char *path; // or NULL
    bool is_explicit; // it was given as MODULE=FILE
};

// Finds a module's list, and counts it as used. Fails if two fit equally well.
bool ps_module_lists_find(struct ps_module_lists *lists, struct ps_text module, struct ps_module_list *found,
                          struct ps_error *error);

// Warns of each value that gave no module a list.
void ps_module_lists_warn_unused(const struct ps_module_lists *lists, const struct ps_error *error);

#endif
