// The modules loaded in a process, by address.
#ifndef PROFSTREAM_STREAM_MODULES_H
#define PROFSTREAM_STREAM_MODULES_H

#include "profstream/stream/sink.h"

struct ps_module {
    uint64_t base, size;
    const char *name;
    const char *path;            // or NULL
    struct ps_text encoded_name; // as a sample has it; set by ps_modules_add

    const char *identity;   // the `key=value` words that tell its build from others, or NULL
    const char *changed_to; // in hex, some code that ran and is not in its file; or NULL
    uint64_t changed_at;    // where that was, from the base
};

struct ps_modules;

struct ps_modules *ps_modules_create(void);
void ps_modules_destroy(struct ps_modules *modules);
void ps_modules_clear(struct ps_modules *modules);

// Adds a copy of `module`. With `replace`, the modules that it overlaps are removed. Otherwise they stay, and
// the new module gets only the addresses that are free.
bool ps_modules_add(struct ps_modules *modules, const struct ps_module *module, bool replace,
                    struct ps_error *error);

// The same from a `#module` note, or from the `#build` note before it. One without a base, a size or a name
// is passed over. One that only adds `changed_to` to a known module always replaces it.
bool ps_modules_add_note(struct ps_modules *modules, const struct ps_note *note, bool replace,
                         struct ps_error *error);

// A module returned by these is valid until the next change. They are listed in order of arrival.
const struct ps_module *ps_modules_at(const struct ps_modules *modules, uint64_t address); // or NULL
const struct ps_module *ps_modules_get(const struct ps_modules *modules, size_t index);
size_t ps_modules_count(const struct ps_modules *modules);

// Sets the sample's module and offset from its IP.
void ps_modules_locate(const struct ps_modules *modules, struct ps_sample *sample);

// Delivers the module's notes.
bool ps_module_send(const struct ps_module *module, const struct ps_sink *sink, struct ps_error *error);

#endif
