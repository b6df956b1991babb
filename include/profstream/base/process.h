// Running another program as a filter, with no shell.
#ifndef PROFSTREAM_BASE_PROCESS_H
#define PROFSTREAM_BASE_PROCESS_H

#include "profstream/base/buffer.h"
#include "profstream/base/error.h"

// Returns the path of `name` on PATH, else of the newest `name-VERSION`, as Debian names LLVM's tools, else
// NULL. The caller frees it.
char *ps_process_find(const char *name);

// Runs the program at the path `arguments[0]`; the list ends with NULL. It reads `input`, and what it writes
// is added to `output`; its messages are dropped. Fails if it cannot start, is killed, stays silent for a
// minute, or writes past the limit; what it wrote until then is kept. Its exit status is not judged.
bool ps_process_run(const char *const *arguments, struct ps_text input, struct ps_buffer *output,
                    struct ps_error *error);

#endif
