// The modules of the recorded program: where each lies, its identity,
// whether its code is its file's, and --dump.
#ifndef PROFSTREAM_RECORD_MODULE_TABLE_H
#define PROFSTREAM_RECORD_MODULE_TABLE_H

#include "profstream/stream/modules.h"

struct ps_module_table;

// `dump_folder` is borrowed, and may be NULL. The `#module` notes go to `notes`.
struct ps_module_table *ps_module_table_create(const char *dump_folder, struct ps_sink notes);
void ps_module_table_destroy(struct ps_module_table *table);

// A new program begins, with no modules. `memory` is the back end's handle of its memory, which is copied.
void ps_module_table_begin(struct ps_module_table *table, intptr_t memory, uint64_t exe_base);

// Says whether any module has some of the `size` addresses from `base` on.
bool ps_module_table_overlaps(const struct ps_module_table *table, uint64_t base, uint64_t size);

// Puts the module in place of any that it overlaps, and sends its note. One that is there already is passed
// over, unless it `is_new` and turns out to be another build.
bool ps_module_table_add(struct ps_module_table *table, const struct ps_module *module, bool is_new,
                         struct ps_error *error);

// Sets the sample's module and offset from its IP.
void ps_module_table_locate(const struct ps_module_table *table, struct ps_sample *sample);

// Compares some of the code that the sample points to with its file. The first time that a module's differs,
// its note is sent again with the evidence.
void ps_module_table_check_code(struct ps_module_table *table, const struct ps_sample *sample);

// Lets the dump go on. Call it at each tick.
void ps_module_table_tick(struct ps_module_table *table, uint64_t now_us);

// Waits until the dump, if there is one, is complete, and reports it through the error's warnings.
bool ps_module_table_finish(struct ps_module_table *table, struct ps_error *error);

#endif
