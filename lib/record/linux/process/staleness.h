// Knowing where our reading of a process's mappings may be out of date, and when to read them again.
#ifndef PROFSTREAM_RECORD_LINUX_PROCESS_STALENESS_H
#define PROFSTREAM_RECORD_LINUX_PROCESS_STALENESS_H

#include "copy.h"

enum { PS_DATA_WORD_SLOTS = 4096 };

// Zeroed, it is ready.
struct ps_staleness {
    // The owner sets these.
    bool is_notified;    // the kernel tells of all new code, so samples need not be checked
    bool has_new_thread; // its stack may lie across mappings that have gone

    struct ps_change {
        struct ps_code_range range;
        uint64_t since_us; // or 0 if that is not known
        uint64_t read_us;  // when the mappings were next read, or UINT64_MAX
    } * changes;           // a sample that points into one is in doubt
    size_t change_count, change_capacity;
    bool is_urgent;             // a reading is wanted as soon as we can afford one
    bool has_read;              // in this tick
    bool has_missed;            // some of the kernel's news
    uint64_t began_us, read_us; // the last reading
    uint64_t affordable_us;
    uint64_t checked[64]; // the bases of the modules that were found in place in this tick
    size_t checked_count, reuses;
    uint64_t reused_sizes[PS_REUSED_BASES];
    uint64_t data_words[PS_DATA_WORD_SLOTS]; // that are known to be no return addresses
    uint64_t size_mark; // of the size of the process in this tick, or 0 until it is needed
    int statm;          // that file of /proc, or 0 until it is needed
    struct ps_buffer scratch;
};

void ps_staleness_free(struct ps_staleness *staleness);

// Takes the kernel's word that this range has been mapped or made executable. NULL stands for lost news.
void ps_staleness_add(struct ps_staleness *staleness, const struct ps_space *space,
                      const struct ps_code_range *range, uint64_t since_us);

// Looks in a new copy for signs that the mappings have changed.
void ps_staleness_check(struct ps_staleness *staleness, struct ps_process *process,
                        const struct ps_thread_copy *copy);

bool ps_staleness_is_due(const struct ps_staleness *staleness, const struct ps_space *space);

// Reads the mappings again. Returns false if the process has gone.
bool ps_staleness_read(struct ps_staleness *staleness, struct ps_process *process);

// Says whether a copy of this tick may be misnamed, or lose words, by the present mappings.
bool ps_staleness_affects(const struct ps_staleness *staleness, const struct ps_process *process,
                          const struct ps_thread_copy *copy);

void ps_staleness_end_tick(struct ps_staleness *staleness);

#endif
