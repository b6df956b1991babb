// One program in a process, from its start or our arrival to its exit or the next exec.
#ifndef PROFSTREAM_RECORD_LINUX_PROGRAM_H
#define PROFSTREAM_RECORD_LINUX_PROGRAM_H

#include "../frames/source.h"
#include "../target.h"
#include "outside/outside.h"
#include "threads/threads.h"

struct ps_live_program {
    struct ps_process process;
    struct ps_staleness staleness;
    struct ps_threads threads;
    struct ps_outside *outside;
    struct ps_frame_source *frames; // borrowed; the owner sets it
    bool has_begun;                 // the recording has a capture for it
    uint32_t wine_checks;           // that found no layout
    struct ps_buffer scratch;
};

// Returns NULL, and sets `*state`, unless the process has a program that we may read.
struct ps_live_program *ps_live_program_open(pid_t pid, enum ps_target_state *state, struct ps_error *error);
void ps_live_program_close(struct ps_live_program *program);

// Opens its capture, if it is loaded by now. Under Wine that means its exe.
enum ps_target_state ps_live_program_begin(struct ps_live_program *program, struct ps_recording *recording,
                                           struct ps_error *error);

// As ps_target_sample.
enum ps_target_state ps_live_program_sample(struct ps_live_program *program, struct ps_recording *recording,
                                            struct ps_error *error);

// Says whether it is dumping core, or a Windows debugger has it, which under Wine is the sign of a crash.
bool ps_live_program_has_crashed(struct ps_live_program *program);

#endif
