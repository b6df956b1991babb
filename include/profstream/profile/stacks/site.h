// Sites: exact places in a function or a module, as reports show them.
#ifndef PROFSTREAM_PROFILE_SITE_H
#define PROFSTREAM_PROFILE_SITE_H

#include "profstream/stream/sample.h"

// Adds a uint64_t for each frame of a resolved sample, innermost first. The leaf's is its IP, or outside the
// program the offset in its module, which is the same wherever that was loaded.
void ps_sites_pack(const struct ps_sample *sample, struct ps_buffer *buffer);

// Adds `name+0x1c (0x40201c)` for a function's label, and `ntdll.dll+0xc51c` for an outside leaf. A caller
// whose function is unknown has only its address in the process, and gives `[ntdll.dll] (0x7bc0c51c)`.
void ps_site_format(struct ps_text label, uint64_t address, bool is_leaf, struct ps_buffer *buffer);

#endif
