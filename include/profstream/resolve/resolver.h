// The resolver: a sink that turns raw samples into resolved ones, and passes them on. Given function
// lists, it also takes a stream that is resolved already, and gives its functions their new names.
#ifndef PROFSTREAM_RESOLVE_RESOLVER_H
#define PROFSTREAM_RESOLVE_RESOLVER_H

#include "profstream/base/limits.h"
#include "profstream/stream/sink.h"

enum ps_method { PS_METHOD_CHAIN, PS_METHOD_CLASSIC };

struct ps_image_choice {
    const char *path;      // or a module's bare name. NULL leaves the resolver to find the exe
    const char *functions; // a list of its functions, or NULL
    bool has_base;
    uint64_t base; // where it was loaded, if the stream does not say
};

// The strings are borrowed, and NULL when not given.
struct ps_resolve_options {
    struct ps_image_choice images[PS_MAX_IMAGES];
    size_t image_count;                      // at least 1
    const char *module_lists[PS_MAX_IMAGES]; // each is MODULE=FILE, or a directory of lists
    size_t module_list_count;
    const char *images_folder, *catalogue_folder, *exports_folder;
    const char *symbols_folder;
    const char *also_id;
    enum ps_method method;
    uint32_t jobs;          // the most threads that resolve samples; 0 is taken as 1
    bool shows_all_modules; // as a live recording does anyway, if no image is named
    bool keeps_recursion;
    bool keeps_mangling;
    bool force; // go on when hashes disagree
};

// Says whether `options` names a function list.
bool ps_has_lists(const struct ps_resolve_options *options);

struct ps_resolver;

// Opens the files that `options` names; `options` must outlive the resolver.
struct ps_resolver *ps_resolver_create(const struct ps_resolve_options *options, struct ps_sink next,
                                       struct ps_error *error);
void ps_resolver_destroy(struct ps_resolver *resolver);

// A capture's opening notes wait for its first sample, since they are needed to choose the image.
// Samples wait until a block is full, or the sink is flushed.
struct ps_sink ps_resolver_sink(struct ps_resolver *resolver);

// Passes on the notes that still wait. Call it at the end of the input.
bool ps_resolver_finish(struct ps_resolver *resolver, struct ps_error *error);

// If `function` is `0x` and an address, sends the `#function` note of the one that holds it, sampled or not,
// and fails if none does.
bool ps_resolver_announce(struct ps_resolver *resolver, const char *function, struct ps_error *error);

#endif
