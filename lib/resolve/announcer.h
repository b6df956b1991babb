// Telling of each image and each function once, before the first sample that shows it.
#ifndef PROFSTREAM_RESOLVE_ANNOUNCER_H
#define PROFSTREAM_RESOLVE_ANNOUNCER_H

#include "workspace.h"

struct ps_announcer;

// `space` must outlive the announcer.
struct ps_announcer *ps_announcer_create(const struct ps_address_space *space, struct ps_sink next);
void ps_announcer_destroy(struct ps_announcer *announcer);

// Sends the `#image` and `#function` notes that have not gone out since the file was loaded. Warns, once, of
// a module that has no usable file.
bool ps_announce(struct ps_announcer *announcer, struct ps_news news, struct ps_error *error);

#endif
