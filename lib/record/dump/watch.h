// Watching the modules of the recorded programs: their identity, whether their code is their file's, and
// --dump.
#ifndef PROFSTREAM_RECORD_DUMP_WATCH_H
#define PROFSTREAM_RECORD_DUMP_WATCH_H

#include "profstream/stream/modules.h"

struct ps_watch;

// `dump_folder` is borrowed, and may be NULL. The `#module` notes go to `notes`.
struct ps_watch *ps_watch_create(const char *dump_folder, struct ps_sink notes);
void ps_watch_destroy(struct ps_watch *watch);

// A new program begins. `memory` is the back end's handle of its memory, which is copied.
void ps_watch_begin(struct ps_watch *watch, intptr_t memory, uint64_t exe_base);

// Reads a module's identity and sends its note, unless the same build was loaded there before.
bool ps_watch_module(struct ps_watch *watch, const struct ps_module *module, struct ps_error *error);

// Compares some of the code that the sample points to with its file. The first time that a module's differs,
// its note is sent again with the evidence.
void ps_watch_sample(struct ps_watch *watch, const struct ps_sample *sample);

// Waits until the dump, if there is one, is complete, and tells the user of it through the error's warnings.
bool ps_watch_finish(struct ps_watch *watch, struct ps_error *error);

#endif
