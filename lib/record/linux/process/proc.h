// Reading a process through /proc, without stopping it.
#ifndef PROFSTREAM_RECORD_LINUX_PROCESS_PROC_H
#define PROFSTREAM_RECORD_LINUX_PROCESS_PROC_H

#include "profstream/base/buffer.h"

#include <dirent.h>
#include <sys/types.h>

// Opens /proc/PID/NAME to read, or returns -1 and sets errno. A thread's id serves as well as a process's.
int ps_proc_open(pid_t pid, const char *name);
void ps_proc_close(int fd); // -1 too

// Each returns the whole file, NUL-terminated, in `scratch`. It is empty if it cannot be read.
struct ps_text ps_proc_read(pid_t pid, const char *name, struct ps_buffer *scratch);
struct ps_text ps_proc_reread(int fd, struct ps_buffer *scratch); // the first 2 KiB at most

// Returns the path of the process's executable, in `scratch`, or the empty text.
struct ps_text ps_proc_exe(pid_t pid, struct ps_buffer *scratch);

// Returns the path of the file that is mapped at exactly this range, or sets errno and returns nothing.
struct ps_text ps_proc_mapped_file(pid_t pid, uint64_t start, uint64_t end, struct ps_buffer *scratch);

// Opens the folder that lists a process's threads, or returns NULL.
DIR *ps_proc_open_tasks(pid_t pid);

// Returns the next entry of `folder` that is a number, or 0.
pid_t ps_proc_next_id(DIR *folder);

// Returns a thread that has the process's memory, or 0. The main thread may have left before the others, and
// then files such as `exe`, `cmdline` and `maps` are empty under the process's own id.
pid_t ps_proc_live_thread(pid_t pid);

// Returns the number after `key` in a file such as `status`, or 0.
uint64_t ps_proc_number(struct ps_text file, const char *key);

// The same for a set of signals, which is in hex.
uint64_t ps_proc_mask(struct ps_text file, const char *key);

struct ps_proc_stat {
    bool has_ended;  // every thread has
    bool has_memory; // unlike a kernel thread, or one that is exiting
    pid_t parent;
    uint64_t born_us, cpu_us; // both in steps of about 10 ms; the first is of ps_clock_uptime_us
    uint64_t stack_start;     // above it lie the arguments and the environment
};

struct ps_proc_stat ps_proc_stat(pid_t pid, struct ps_buffer *scratch);

bool ps_proc_is_dumping_core(pid_t pid, struct ps_buffer *scratch);

// Says whether a process is one that traces a thread only for moments, unlike a debugger.
bool ps_proc_is_brief_tracer(pid_t tracer, struct ps_buffer *scratch);

bool ps_proc_is_socket(pid_t pid, uint32_t fd);

// This takes an open /proc/PID/mem, which stays with the one program that it was opened on.
// It returns how many of the bytes could be read.
size_t ps_memory_read(int memory, uint64_t address, void *bytes, size_t size);

// Returns the word of `bits` bits at `bytes`.
static inline uint64_t ps_word_at(const void *bytes, uint32_t bits)
{
    uint64_t word = 0;
    memcpy(&word, bytes, bits / 8);
    return word;
}

#endif
