// The facts about the machine that a bug report needs. None of them names the host or the user.
#ifndef PROFSTREAM_RECORD_LINUX_MACHINE_H
#define PROFSTREAM_RECORD_LINUX_MACHINE_H

#include "process/process.h"

// Gives `recording` the #system note of the capture that has just begun.
void ps_machine_emit(const struct ps_process *process, struct ps_recording *recording);

#endif
