// The image set: every module's file that the resolver has opened or sought.
#ifndef PROFSTREAM_RESOLVE_IMAGE_SET_H
#define PROFSTREAM_RESOLVE_IMAGE_SET_H

#include "module_file.h"
#include "profstream/image/catalogue.h"
#include "profstream/image/finder.h"
#include "profstream/stream/modules.h"
#include "profstream/symbols/module_lists.h"

struct ps_file_list {
    struct ps_module_file **items;
    size_t count, capacity;
};

struct ps_image_set {
    const struct ps_resolve_options *options;
    bool shows_all_modules;         // in the present capture, and not only the chosen files
    bool has_offsets;               // its words have, so they are unwound by rule
    struct ps_catalogue *catalogue; // or NULL
    struct ps_module_lists *lists;
    pthread_mutex_t lock; // held while a file is sought, which any thread that resolves may do
    struct ps_finder *finder;
    struct ps_file_list all;
    struct ps_file_list chosen; // those that have a choice
    struct ps_map *warned;      // the builds of modules that the user has heard are not to be had
    struct ps_map *found;       // the others, by what their `#module` note says; each value points to a file
};

// Opens the catalogue and the images that `options` names. An image that is given by a bare name, and is not
// in the working directory, waits without an image for a module of that name. Close the set even on failure.
bool ps_image_set_open(struct ps_image_set *set, const struct ps_resolve_options *options,
                       struct ps_error *error);
void ps_image_set_close(struct ps_image_set *set);

// Adds a chosen file that has this image. Returns NULL on failure.
struct ps_module_file *ps_image_set_choose(struct ps_image_set *set, struct ps_image *image,
                                           const struct ps_image_choice *choice, struct ps_error *error);

// Makes a chosen file of a library that has a list, unless it is one.
bool ps_image_set_choose_listed(struct ps_image_set *set, const struct ps_module *module,
                                struct ps_error *error);

// Finds the list of a chosen file, whose `module` is set.
bool ps_image_set_find_list(struct ps_image_set *set, struct ps_module_file *file, struct ps_error *error);

// Opens the image of a file that waited for this module.
bool ps_image_set_open_waiting(struct ps_image_set *set, struct ps_module_file *file,
                               const struct ps_module *module, struct ps_error *error);

// Fails because no module came for a file that waited.
bool ps_image_set_fail_waiting(const struct ps_module_file *file, struct ps_error *error);

// Gives a chosen file the image of its unpacked dump, if --images has one and the file is not yet analysed.
// `sha256` is that of the file that ran, or unknown.
bool ps_image_set_prefer_dump(struct ps_image_set *set, struct ps_module_file *file,
                              const struct ps_module *module, const struct ps_sha256 *sha256,
                              struct ps_error *error);

// Returns the file of a module that was not chosen, seeking it the first time. It has an image or a problem.
// Returns NULL only past the limit on modules.
struct ps_module_file *ps_image_set_find(struct ps_image_set *set, const struct ps_module *module,
                                         struct ps_error *error);

// Analyses such a file. If that fails, it has a problem from then on.
void ps_image_set_analyse(struct ps_image_set *set, struct ps_module_file *file,
                          const struct ps_error *error);

#endif
