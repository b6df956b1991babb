// Sampling a live process into raw stream lines, as ps-record(1) describes it.
#ifndef PROFSTREAM_RECORD_RECORD_H
#define PROFSTREAM_RECORD_RECORD_H

#include "profstream/base/buffer.h"
#include "profstream/base/error.h"
#include "profstream/stream/note.h"

// The function whose calls are the video frames. Zeroed, it is `auto`.
struct ps_frame_call {
    enum { PS_FRAME_CALL_AUTO, PS_FRAME_CALL_NONE, PS_FRAME_CALL_NAME, PS_FRAME_CALL_ADDRESS } kind;
    const char *text;      // as the user gave it, or NULL
    struct ps_text module; // zeroed if none was given
    struct ps_text name;
    uint64_t address; // an offset in `module`, or else an address at the exe's preferred base
};

struct ps_record_options {
    uint32_t pid;               // or 0
    const char *exe;            // the name of a process to wait for, or NULL
    const char *const *command; // ended by NULL, or NULL itself
    const char *output_path;    // NULL for standard output
    const char *dump_folder;    // or NULL
    uint32_t hz;
    uint64_t duration_us; // from the first tick; 0 for no limit
    uint64_t last_us;     // only so much of the past is kept, until it is saved; 0 to write everything
    size_t buffer_bytes;
    bool has_frame_counter;
    uint64_t frame_counter; // at the exe's preferred base
    struct ps_frame_call frame_call;
    const char *clamped; // the options that were clamped to their range, separated by commas, or NULL
};

enum ps_command_fate { PS_COMMAND_NONE, PS_COMMAND_RUNNING, PS_COMMAND_EXITED, PS_COMMAND_KILLED };

// What a recording achieved, over all its captures.
struct ps_record_summary {
    uint64_t ticks, elapsed_us;
    uint64_t last_tick_us;  // from the first
    uint64_t kept, dropped; // samples
    uint64_t running;       // of those samples
    uint64_t refused;       // samples that were not taken, because the thread could not be stopped
    uint64_t threads_seen, threads_present;
    uint64_t held_us, longest_hold_us; // that threads lost to stops and interrupts
    uint64_t cpu_us;                   // the recorder's own, from the first tick
    uint64_t breakpoint_us;            // an estimate of what counting frames by breakpoints cost the program
    char frame_report[1024];           // where the frames came from, or why there were none; or empty
    uint64_t cut_to_us;                // if the buffer was too small for `last_us`, the time that it held
    bool timed_out;                    // the duration ended it
    char child[64];                    // the name of a program that the recorded one started, or empty
    enum ps_command_fate fate;
    uint32_t status; // the command's exit status, or the signal that killed it
};

// Records until the target ends, the duration passes or the user interrupts, and writes all that was kept.
// It takes over the process's signals and children meanwhile.
bool ps_record(const struct ps_record_options *options, struct ps_record_summary *summary,
               struct ps_error *error);

// Returns the `#recorded` note.
struct ps_note_draft ps_record_summary_note(const struct ps_record_summary *summary,
                                            const struct ps_record_options *options);

// Each reports through the error's warnings: the rate, fidelity, coverage and overhead, and whether a
// launcher was recorded; the command's fate.
void ps_record_report_figures(const struct ps_record_summary *summary, uint32_t hz,
                              const struct ps_error *error);
void ps_record_report_fate(const struct ps_record_summary *summary, const struct ps_error *error);

#endif
