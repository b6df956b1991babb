// Small facts about any process. None of them asks a file system, which might hang.
#ifndef PROFSTREAM_RECORD_LINUX_OUTSIDE_FACTS_H
#define PROFSTREAM_RECORD_LINUX_OUTSIDE_FACTS_H

#include "../process/proc.h"

struct ps_process_name {
    char text[16]; // empty if the process has gone
};

struct ps_process_name ps_name_of_process(pid_t pid);

// Returns the processor time of all its threads, or 0 if it has gone. This is far cheaper than /proc.
uint64_t ps_cpu_us_of_process(pid_t pid);

// Returns what a descriptor is open on, in `scratch`: a path, `pipe:[INODE]` or the like. It may be empty.
struct ps_text ps_descriptor_link(pid_t tid, uint32_t fd, struct ps_buffer *scratch);

// Visits a process's descriptors, by their names in the open `folder`.
void ps_descriptors_visit(pid_t pid,
                          void (*visit)(void *context, int folder, const char *name, struct ps_text link),
                          void *context);

struct ps_thread_stat {
    char state; // R if it is runnable, T or t if it is stopped
    uint64_t minor_faults, major_faults;
    uint64_t kernel_us; // in steps of about 10 ms
    uint64_t processor; // that it was last on
};

// Reads a thread's open `stat`. Returns false if it has gone.
bool ps_thread_stat_read(int file, struct ps_thread_stat *stat);

// Opens /proc/TID/task/TID/NAME, which unlike /proc/TID/NAME is about that thread alone. Returns -1 if not.
int ps_thread_file_open(pid_t tid, const char *name);

#endif
