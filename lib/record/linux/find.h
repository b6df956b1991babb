// Finding a process by the name of its program.
#ifndef PROFSTREAM_RECORD_LINUX_FIND_H
#define PROFSTREAM_RECORD_LINUX_FIND_H

#include "profstream/base/buffer.h"

#include <sys/types.h>

// Says whether the process's executable, or the first word of its command line, has the name that ends
// `name`. Letter case and a final `.exe` do not count.
bool ps_has_name(pid_t pid, const char *name, struct ps_buffer *scratch);

// Returns the first such process other than ourselves, or 0.
pid_t ps_find_process(const char *name, bool only_descendants, struct ps_buffer *scratch);

// Returns the name of the process's newest child that runs another program, in `scratch`, or the empty text.
struct ps_text ps_find_child_name(pid_t pid, struct ps_buffer *scratch);

// Returns the word of `command` that names the program which it has Wine run, or NULL if there is none.
const char *ps_command_windows_exe(const char *const *command);

#endif
