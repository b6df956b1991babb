// Finding a process by the name of its program.
#ifndef PROFSTREAM_RECORD_LINUX_LAUNCH_FIND_H
#define PROFSTREAM_RECORD_LINUX_LAUNCH_FIND_H

#include "profstream/base/buffer.h"

#include <sys/types.h>

// Says whether two paths end in the same name. Letter case and a final `.exe` do not count.
bool ps_is_same_name(struct ps_text path, const char *name);

// Returns the name that ends the first word of the process's command line, in `scratch`.
struct ps_text ps_process_name(pid_t pid, struct ps_buffer *scratch);

// Says whether that, or the process's executable, has the same name.
bool ps_has_name(pid_t pid, const char *name, struct ps_buffer *scratch);

// Returns the first such process other than ourselves, or 0.
pid_t ps_find_process(const char *name, bool only_descendants, struct ps_buffer *scratch);

// Returns the process's newest child if that runs another program, or 0.
pid_t ps_find_child(pid_t pid, struct ps_buffer *scratch);

// Returns the word of `command` that names the program which it has Wine or Proton run,
// or NULL if there is none.
const char *ps_command_windows_exe(const char *const *command);

#endif
