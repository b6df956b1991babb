// The names of functions in modules outside the program, from those modules' files.
#ifndef PROFSTREAM_RESOLVE_OUTSIDE_NAMES_H
#define PROFSTREAM_RESOLVE_OUTSIDE_NAMES_H

#include "profstream/analysis/functions.h"
#include "profstream/resolve/resolver.h"
#include "profstream/stream/modules.h"

struct ps_outside_names;

// `options` must outlive it.
struct ps_outside_names *ps_outside_names_create(const struct ps_resolve_options *options);
void ps_outside_names_destroy(struct ps_outside_names *names);

// Returns the named function at `offset` in the module, until the next call, or NULL. A file that is missing,
// damaged or of another size gives no names, and is no error.
const struct ps_function *ps_outside_names_at(struct ps_outside_names *names, const struct ps_module *module,
                                              uint64_t offset, const struct ps_error *error);

#endif
