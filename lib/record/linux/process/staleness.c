// Keeping samples from being named by a stale map.
//
// Reading /proc/PID/maps takes from a fraction of a millisecond to tens of them, so it gets only a small
// share of the time, and a sample that touches a change which we have not read yet is flagged. With perf
// events the kernel tells of each change. Without them, each new sample is checked: every module that it
// points into must still be there, and no other word may look like a return address.
#define _GNU_SOURCE
#include "staleness.h"

#include "../../contexts.h"
#include "../../system.h"
#include "instructions.h"
#include "proc.h"

#include "profstream/base/alloc.h"

#include <sys/uio.h>

// Of the time, readings get one part in so many. A few in a row are allowed, since libraries load in bursts.
enum { URGENT_SHARE = 30, MOST_IN_A_BURST = 16, ROUTINE_SHARE = 1000, ROUTINE_US = 250000, QUIET_FACTOR = 4 };
enum {
    MOST_CHANGES = 256,
    MOST_PROBES = 256,
    LOWEST_ADDRESS = 0x10000,
    ADDRESS_BITS = 47,
    PAGE_BYTES = 0x1000
};

void ps_staleness_free(struct ps_staleness *staleness)
{
    free(staleness->changes);
    if (staleness->statm)
        ps_proc_close(staleness->statm);
    ps_buffer_free(&staleness->scratch);
}

static void add_change(struct ps_staleness *staleness, struct ps_code_range range, uint64_t since_us)
{
    const uint64_t read_us = since_us && since_us < staleness->began_us ? staleness->read_us : UINT64_MAX;
    staleness->is_urgent |= read_us == UINT64_MAX;
    for (size_t i = 0; i < staleness->change_count; i++) {
        struct ps_change *change = &staleness->changes[i];
        const struct ps_code_range known = change->range;
        if ((known.start <= range.end && range.start <= known.end) || i == MOST_CHANGES) {
            *change = (struct ps_change){{PS_MIN(known.start, range.start), PS_MAX(known.end, range.end),
                                          known.is_anonymous && range.is_anonymous},
                                         PS_MIN(change->since_us, since_us),
                                         PS_MAX(change->read_us, read_us)};
            return;
        }
    }
    staleness->changes = ps_grow(staleness->changes, &staleness->change_capacity, staleness->change_count + 1,
                                 sizeof *staleness->changes);
    staleness->changes[staleness->change_count++] = (struct ps_change){range, since_us, read_us};
}

void ps_staleness_add(struct ps_staleness *staleness, const struct ps_space *space,
                      const struct ps_code_range *range, uint64_t since_us)
{
    // A JIT compiler or a hook may make the same pages executable again and again.
    const struct ps_mapping *known = range ? ps_space_at(space, range->start) : NULL;
    if (known && range->is_anonymous && known->is_executable && known->inode == 0 && range->end <= known->end)
        return;
    staleness->is_urgent |= !range;
    staleness->has_missed |= !range;
    if (range)
        add_change(staleness, *range, since_us);
}

// Without the kernel's word

static void note_reuse(struct ps_staleness *staleness, struct ps_process *process, uint64_t base,
                       uint64_t size)
{
    size_t slot = 0;
    while (slot < PS_REUSED_BASES && process->reused_bases[slot] != base)
        slot++;
    if (slot == PS_REUSED_BASES)
        slot = staleness->reuses++ % PS_REUSED_BASES;
    process->reused_bases[slot] = base;
    staleness->reused_sizes[slot] = size;
}

// Unlike /proc/PID/mem, this call keeps off devices' memory, and never makes a stack grow.
static bool read_before(pid_t tid, uint64_t address, void *end, size_t size)
{
    const struct iovec here = {(char *)end + 8 - size, size};
    const struct iovec there = {(void *)(address - size), size}; // NOLINT(performance-no-int-to-ptr)
    return process_vm_readv(tid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

// A word that points at nothing is remembered only for as long as the process keeps its size.
static uint64_t size_mark(struct ps_staleness *staleness, pid_t tid)
{
    if (!staleness->statm)
        staleness->statm = ps_proc_open(tid, "statm");
    if (!staleness->size_mark)
        staleness->size_mark = ps_proc_number(ps_proc_reread(staleness->statm, &staleness->scratch), "") *
                                   UINT64_C(0x9e3779b97f4a7c15) |
                               UINT64_C(1) << 63;
    return staleness->size_mark;
}

static bool may_be_return_address(struct ps_staleness *staleness, const struct ps_space *space, uint64_t word,
                                  size_t *probes)
{
    uint64_t *slot = &staleness->data_words[(word ^ word >> 12 ^ word >> 24) % PS_DATA_WORD_SLOTS];
    uint8_t end[8] = {0};
    const pid_t tid = space->tid;
    const size_t in_page = (word - 1) % PAGE_BYTES + 1;
    const struct ps_mapping *mapping = ps_space_at(space, word);
    // Nothing is remembered of a module that is being loaded, nor of the room that Wine reserves for one.
    const bool is_settled = !mapping || (mapping->is_readable && !ps_space_is_unread(space, word));
    const uint64_t key = word ^ (mapping ? mapping->start << 16 : size_mark(staleness, tid));
    if ((is_settled && *slot == key) || ++*probes > MOST_PROBES)
        return false;
    const bool is_mapped = read_before(tid, word, end, sizeof end) ||
                           (in_page < sizeof end && read_before(tid, word, end, in_page));
    // Data can look like a call by chance, and then counts only once.
    const bool is_after_call = is_mapped && ps_ends_in_call(end);
    if (is_settled && (mapping ? is_mapped : !is_after_call))
        *slot = key;
    return is_after_call;
}

static bool is_in_place(struct ps_staleness *staleness, const struct ps_space *space,
                        const struct ps_loaded *module)
{
    for (size_t i = 0; i < staleness->checked_count; i++)
        if (staleness->checked[i] == module->base)
            return true;
    if (staleness->checked_count < PS_COUNT(staleness->checked))
        staleness->checked[staleness->checked_count++] = module->base;
    return ps_space_still_has(space, module, &staleness->scratch);
}

// `probes` is NULL for the IP, which is code for certain.
static void check_address(struct ps_staleness *staleness, struct ps_process *process, uint64_t address,
                          size_t *probes)
{
    const struct ps_space *space = &process->space;
    const bool is_code = ps_space_is_code(space, address);
    const struct ps_loaded *module = is_code ? ps_space_module_at(space, address) : NULL;
    if (module && !is_in_place(staleness, space, module)) {
        add_change(staleness, (struct ps_code_range){module->base, module->base + module->size, false}, 0);
        note_reuse(staleness, process, module->base, module->size);
    } else if (!module && (!is_code || ps_space_is_unread(space, address)) &&
               (!probes || may_be_return_address(staleness, space, address, probes))) {
        add_change(staleness, (struct ps_code_range){address, address + 1, false}, 0);
    }
}

// Where libraries take turns, the one that was there for the copy may have gone by now.
static void check_reused_base(struct ps_staleness *staleness, const struct ps_space *space,
                              const struct ps_thread_copy *copy, size_t slot)
{
    const uint64_t base = copy->headers[slot].base, hash = copy->headers[slot].hash;
    const struct ps_loaded *module = ps_space_module_at(space, base);
    if (module ? module->base == base && module->header_hash != hash : hash != 0)
        add_change(staleness,
                   (struct ps_code_range){
                       base, base + (module ? module->size : staleness->reused_sizes[slot]), false},
                   0);
}

void ps_staleness_check(struct ps_staleness *staleness, struct ps_process *process,
                        const struct ps_thread_copy *copy)
{
    staleness->is_urgent |= copy->is_end_guessed;
    if (staleness->is_notified)
        return;
    for (size_t i = 0; i < PS_REUSED_BASES && copy->headers[i].base; i++)
        check_reused_base(staleness, &process->space, copy, i);
    check_address(staleness, process, copy->state.ip, NULL);
    const struct ps_text stack = ps_buffer_text(&copy->stack);
    size_t probes = 0;
    for (size_t at = 0; at < stack.length; at += process->bits / 8) {
        const uint64_t word = ps_stack_word(stack, at, process->bits);
        if (word >= LOWEST_ADDRESS && word >> ADDRESS_BITS == 0 && word - copy->state.stack.sp > stack.length)
            check_address(staleness, process, word, &probes);
    }
}

// Readings

bool ps_staleness_is_due(const struct ps_staleness *staleness, const struct ps_space *space)
{
    const uint64_t now_us = ps_clock_us();
    if (staleness->is_urgent)
        return now_us >= staleness->affordable_us;
    const uint64_t factor = staleness->is_notified && !staleness->has_new_thread ? QUIET_FACTOR : 1;
    return now_us - staleness->read_us >= factor * PS_MAX(ROUTINE_US, ROUTINE_SHARE * space->cost_us);
}

static bool is_still_code(const struct ps_space *space, const struct ps_mapping *old, uint64_t address)
{
    const struct ps_mapping *now = ps_space_at(space, address);
    const struct ps_loaded *module = ps_space_module_at(space, address);
    return now && now->is_executable && now->inode == old->inode && !(module && module->is_new);
}

bool ps_staleness_read(struct ps_staleness *staleness, struct ps_process *process)
{
    struct ps_space *space = &process->space;
    struct {
        struct ps_mapping mapping;
        uint64_t base, size; // of its module, or 0
    } *code = ps_alloc(space->mapping_count + 1, sizeof *code);
    size_t count = 0;
    for (size_t i = 0; i < space->mapping_count; i++) {
        if (!space->mappings[i].is_executable)
            continue;
        const struct ps_loaded *module = ps_space_module_at(space, space->mappings[i].start);
        code[count].mapping = space->mappings[i];
        code[count].size = module ? module->size : 0;
        code[count++].base = module ? module->base : 0;
    }
    staleness->began_us = ps_clock_us();
    const bool ok = ps_space_read(space, ps_proc_live_thread(process->pid));

    // Code that has gone or given way stays in doubt, for the copies that are older than the reading.
    for (size_t i = 0; i < count; i++) {
        const struct ps_mapping *old = &code[i].mapping;
        if (is_still_code(space, old, old->start) && is_still_code(space, old, old->end - 1))
            continue;
        add_change(staleness, (struct ps_code_range){old->start, old->end, false}, 0);
        const struct ps_loaded *module = ps_space_module_at(space, old->start);
        if (code[i].base && !staleness->is_notified && (!module || module->is_new))
            note_reuse(staleness, process, code[i].base, code[i].size);
    }
    free(code);

    staleness->is_urgent = staleness->has_new_thread = staleness->has_missed = false;
    staleness->has_read = true;
    const uint64_t now_us = staleness->read_us = ps_clock_us(), pause_us = URGENT_SHARE * space->cost_us;
    for (size_t i = 0; i < staleness->change_count; i++)
        staleness->changes[i].read_us = PS_MIN(staleness->changes[i].read_us, now_us);
    const uint64_t earliest_us = now_us - PS_MIN(MOST_IN_A_BURST * pause_us, now_us);
    staleness->affordable_us = PS_MIN(PS_MAX(staleness->affordable_us, earliest_us), now_us) + pause_us;
    return ok && !ps_space_is_gone(space);
}

static bool is_stale(const struct ps_staleness *staleness, const struct ps_thread_copy *copy,
                     uint64_t address)
{
    for (size_t i = 0; i < staleness->change_count; i++) {
        const struct ps_change *change = &staleness->changes[i];
        const bool is_older = copy->taken_us < change->since_us && staleness->read_us < change->since_us;
        // The mappings are right for a copy if both are older than the change, or both are newer.
        if (address >= change->range.start && address < change->range.end && !is_older &&
            copy->taken_us <= change->read_us &&
            (!change->range.is_anonymous || copy->state.stack.keeps_anonymous_code ||
             address == copy->state.ip))
            return true;
    }
    return false;
}

bool ps_staleness_affects(const struct ps_staleness *staleness, const struct ps_process *process,
                          const struct ps_thread_copy *copy)
{
    if (staleness->has_missed || is_stale(staleness, copy, copy->state.ip))
        return true;
    const struct ps_stack_copy *stack = &copy->state.stack;
    for (size_t at = 0; staleness->change_count > 0 && at < stack->bytes.length; at += process->bits / 8)
        if (is_stale(staleness, copy, ps_stack_word(stack->bytes, at, process->bits)))
            return true;
    return false;
}

void ps_staleness_end_tick(struct ps_staleness *staleness)
{
    // A copy that is older than a reading comes by the next tick at the latest.
    size_t kept = 0;
    for (size_t i = 0; i < staleness->change_count; i++)
        if (staleness->has_read || staleness->changes[i].read_us == UINT64_MAX)
            staleness->changes[kept++] = staleness->changes[i];
    staleness->change_count = kept;
    staleness->has_read = false;
    staleness->checked_count = staleness->size_mark = 0;
}
