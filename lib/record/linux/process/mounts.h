// Finding where a file that a process sees in its container lies outside it.
#ifndef PROFSTREAM_RECORD_LINUX_PROCESS_MOUNTS_H
#define PROFSTREAM_RECORD_LINUX_PROCESS_MOUNTS_H

#include <sys/types.h>

// Returns a path by which we can open what the thread knows as `path`, for the caller to free. `inner` is a
// path to it under /proc, which is the last resort, since it lasts only as long as the process.
char *ps_lasting_path(pid_t tid, const char *path, const char *inner);

#endif
