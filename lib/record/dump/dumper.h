// Saving one program's modules on a thread of its own, so that the ticks go on meanwhile.
#ifndef PROFSTREAM_RECORD_DUMP_DUMPER_H
#define PROFSTREAM_RECORD_DUMP_DUMPER_H

#include "snapshot.h"

#include "profstream/base/error.h"

// What the dumpers of one recording have done.
struct ps_dump_tally {
    uint32_t saved, unpacked, from_file, failed;
    struct ps_error failure; // the first
};

struct ps_dumper;

// The folder, the memory and every module must outlive the dumper. Returns NULL if it cannot start.
struct ps_dumper *ps_dumper_start(const char *folder, const struct ps_byte_source *memory,
                                  struct ps_error *error);

void ps_dumper_add(struct ps_dumper *dumper, const struct ps_seen_module *module, bool is_exe);

// Another module has taken this one's place.
void ps_dumper_drop(struct ps_dumper *dumper, const struct ps_seen_module *module);

// The code at `rva` is not the file's, or not marked as code. With `has_run`, a thread was there.
void ps_dumper_note_change(struct ps_dumper *dumper, const struct ps_seen_module *module, uint32_t rva,
                           bool has_run);

// Wakes the thread if a module is due. Call it at each tick.
void ps_dumper_tick(struct ps_dumper *dumper, uint64_t now_us);

// Starts the last round, and returns at once.
void ps_dumper_stop(struct ps_dumper *dumper);

// Waits for the last round, adds to `tally`, and frees the dumper.
void ps_dumper_finish(struct ps_dumper *dumper, struct ps_dump_tally *tally);

#endif
