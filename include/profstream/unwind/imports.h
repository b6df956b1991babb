// What an import says about where the IP can be while a call to it is under way.
#ifndef PROFSTREAM_UNWIND_IMPORTS_H
#define PROFSTREAM_UNWIND_IMPORTS_H

#include "profstream/base/text.h"

// A function outside the program, or as much as is known of it.
struct ps_foreign {
    uint64_t module, name; // hashes, or 0 where unknown
    uint8_t layer;         // a module calls only into lower layers
    bool calls_back;       // it calls a function that it was given
    bool stays_home;       // it calls nothing in another module
};

// Either text may be empty.
struct ps_foreign ps_foreign_of(struct ps_text module, struct ps_text name);

// Returns the weight of a link from a call to `import` to an IP in `leaf`.
int32_t ps_foreign_weight(const struct ps_foreign *import, const struct ps_foreign *leaf);

#endif
