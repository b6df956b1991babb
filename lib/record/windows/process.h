// Starting, finding and opening the process to record.
#ifndef PROFSTREAM_RECORD_WINDOWS_PROCESS_H
#define PROFSTREAM_RECORD_WINDOWS_PROCESS_H

#include "win32.h"

struct ps_command {
    HANDLE process, first_thread;
    HANDLE job; // holds its descendants, if they were asked for
};

// Creates the process, which does not run until ps_command_resume.
bool ps_command_create(struct ps_command *command, const char *const *arguments, bool follow_descendants,
                       struct ps_error *error);
void ps_command_resume(const struct ps_command *command);
bool ps_command_has_descendants(const struct ps_command *command); // it counts as one itself
void ps_command_close(const struct ps_command *command);

// Returns the id of a running process whose exe has this name, in any case and with or without `.exe`, or 0.
// Unless `job` is NULL, only its members count.
uint32_t ps_process_find(const char *name, HANDLE job);

// Opens a process that this build can record. Otherwise returns NULL, with the cause and the remedy.
HANDLE ps_process_open(uint32_t pid, struct ps_error *error);

// Says whether a process or a thread has ended.
bool ps_process_has_ended(HANDLE handle);

#endif
