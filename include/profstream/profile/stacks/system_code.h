// Telling the program's own code from the system's, so that text can show the program's functions and the API
// that they called. ps_overview_system gives a view one that has seen the stream's notes.
#ifndef PROFSTREAM_PROFILE_SYSTEM_CODE_H
#define PROFSTREAM_PROFILE_SYSTEM_CODE_H

#include "profstream/profile/stacks/label_table.h"
#include "profstream/profile/stacks/purpose.h"
#include "profstream/stream/note.h"

enum ps_code_kind {
    PS_CODE_OWN,      // the exe, and the libraries that came with it
    PS_CODE_START_UP, // what a C runtime runs on the way to main
    PS_CODE_SYSTEM,
    PS_CODE_SYSTEM_UNNAMED,
};

struct ps_system_code;

struct ps_system_code *ps_system_code_create(void);
void ps_system_code_destroy(struct ps_system_code *system);

// Takes every note.
void ps_system_code_note(struct ps_system_code *system, const struct ps_note *note);

// Says what a label stands for. It is slow enough that a view should not ask once for each sample.
enum ps_code_kind ps_code_kind_of(const struct ps_system_code *system, struct ps_text label);

// The same by id, and fast, since the answers are kept. Use one label table with each `system`.
enum ps_code_kind ps_code_kind_at(struct ps_system_code *system, const struct ps_label_table *labels,
                                  uint32_t label);

// Each says what a function or a thread is for, if it is well known. The first is kept likewise.
enum ps_purpose ps_purpose_at(struct ps_system_code *system, const struct ps_label_table *labels,
                              uint32_t label);
enum ps_purpose ps_thread_purpose(const struct ps_system_code *system, const char *name);

// Call it before the ids come to stand for other labels.
void ps_system_code_forget_labels(struct ps_system_code *system);

// Cuts a stack of label ids, outermost first, down to the program's functions and the API that they called.
// Fills `kept`, which has room for `depth`, with the indexes of the stack frames that stay, and returns their
// number, which is at least 1 unless `depth` is 0. A stack that is all the system's keeps one stack frame.
size_t ps_stack_trim(struct ps_system_code *system, const struct ps_label_table *labels,
                     const uint32_t *frames, size_t depth, uint32_t *kept);

#endif
