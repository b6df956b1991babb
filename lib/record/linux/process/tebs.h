// Finding which thread environment block (TEB) is a thread's, without its registers.
#ifndef PROFSTREAM_RECORD_LINUX_PROCESS_TEBS_H
#define PROFSTREAM_RECORD_LINUX_PROCESS_TEBS_H

#include "process.h"

// Zeroed, it knows of none.
struct ps_tebs {
    struct ps_teb {
        uint64_t address;
        bool is_taken;
    } * items;
    size_t count, capacity;
    uint64_t searched_reading; // of the mappings
};

void ps_tebs_free(struct ps_tebs *tebs);

// Returns the TEB of the thread that has this stack pointer, or 0. `stack` is a copy from there upwards.
uint64_t ps_tebs_take(struct ps_tebs *tebs, const struct ps_process *process, bool is_main, uint64_t sp,
                      struct ps_text stack);

// Says that the TEB's thread has exited. Wine will give it to another.
void ps_tebs_release(struct ps_tebs *tebs, uint64_t teb);

#endif
