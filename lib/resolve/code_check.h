// Telling the user when a module's file is not the code that ran. Each warning is given once.
#ifndef PROFSTREAM_RESOLVE_CODE_CHECK_H
#define PROFSTREAM_RESOLVE_CODE_CHECK_H

#include "image_set.h"

// Warns if the image is another build than the module, and then fails unless --force was given.
bool ps_check_build(struct ps_image_set *set, const struct ps_image *image, const struct ps_module *module,
                    struct ps_error *error);

// Warns unless the file has the code that the recorder saw at `va`, which is given in hex.
void ps_check_changed_code(struct ps_module_file *file, uint64_t va, const char *hex,
                           const struct ps_error *error);

// A thread ran at `va`. Warns if the file has no code at such places,
// which a capture from any recorder can show.
void ps_check_sampled_code(struct ps_module_file *file, uint64_t va, const struct ps_error *error);

#endif
