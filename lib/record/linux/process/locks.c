// Reading the owners of glibc's mutexes and of Wine's critical sections.
#include "locks.h"

#include "../../contexts.h"
#include "proc.h"

#include "profstream/base/alloc.h"

#include <linux/futex.h>

// Mutexes

enum { LOCK_PI2 = 13 }; // a command that older headers lack
enum { CONTENDED = 2, KIND_BITS = 0x3f3, MOST_USERS = 1 << 16 };

// Says whether a futex call is one that pthread_mutex_lock or its timed forms would make.
static bool may_lock_mutex(uint32_t operation, uint32_t value)
{
    const uint32_t command = operation & (uint32_t)FUTEX_CMD_MASK;
    if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET)
        return value == CONTENDED || (value & FUTEX_WAITERS); // a robust mutex holds its owner and that bit
    return command == FUTEX_LOCK_PI || command == LOCK_PI2;
}

struct ps_lock_wait ps_mutex_wait(const struct ps_space *space, uint32_t bits,
                                  const struct ps_system_call *call)
{
    // The futex is the first of these. The last two change places in 32-bit code.
    enum { LOCK, COUNT, OWNER, USERS_64, KIND_64, FIELDS };
    uint32_t mutex[FIELDS];
    const uint64_t address = call->arguments[0];
    if (call->kind != PS_CALL_FUTEX ||
        !may_lock_mutex((uint32_t)call->arguments[1], (uint32_t)call->arguments[2]) ||
        ps_memory_read(space->memory, address, mutex, sizeof mutex) != sizeof mutex)
        return (struct ps_lock_wait){0};
    const uint32_t users = mutex[bits == 64 ? USERS_64 : KIND_64],
                   kind = mutex[bits == 64 ? KIND_64 : USERS_64];
    const bool is_held = mutex[LOCK] == CONTENDED || (mutex[LOCK] & FUTEX_TID_MASK) == mutex[OWNER];
    if (!is_held || users == 0 || users > MOST_USERS || (kind & ~(uint32_t)KIND_BITS))
        return (struct ps_lock_wait){0};
    return (struct ps_lock_wait){address, mutex[OWNER]};
}

// Critical sections
//
// Wine waits for one in either of two ways. Usually it calls RtlWaitOnAddress on the section's LockSemaphore
// field, which leaves a list entry on the stack: two links, that address, and the waiting thread's id. For a
// section that has no debug information it may wait for a real semaphore, and then the stack holds only the
// section's address. Both ways, the system call is made by ntdll itself, unlike that of Sleep or
// WaitForSingleObject, whose stacks may hold leftovers of an earlier wait.

enum { WAIT_FRAMES_BYTES = 0x380, LOWEST_ADDRESS = 0x10000, MOST_COUNT = 1 << 16, MOST_HANDLE = 1 << 26 };

struct section {
    uint64_t debug_info, owner, semaphore;
};

// Reads a section, if it is held and a thread waits for it.
static bool read_contended(const struct ps_space *space, uint32_t bits, uint64_t address,
                           struct section *section)
{
    // DebugInfo, then LockCount and RecursionCount of 32 bits each, then OwningThread and LockSemaphore.
    char bytes[32];
    const size_t word = bits / 8, size = 3 * word + 8;
    if (address < LOWEST_ADDRESS || address % 4 != 0 ||
        ps_memory_read(space->memory, address, bytes, size) != size)
        return false;
    const uint64_t lock_count = ps_word_at(bytes + word, 32),
                   recursion_count = ps_word_at(bytes + word + 4, 32);
    *section = (struct section){ps_word_at(bytes, bits), ps_word_at(bytes + word + 8, bits),
                                ps_word_at(bytes + 2 * word + 8, bits)};
    // LockCount starts at -1, and counts each entry and each waiter.
    return recursion_count > 0 && recursion_count <= lock_count && lock_count < MOST_COUNT &&
           section->owner > 0 && section->owner < MOST_HANDLE;
}

static bool is_called_from_own_module(const struct ps_space *space, uint32_t bits, uint64_t ip,
                                      struct ps_text stack)
{
    const uint64_t caller = ps_stack_word(stack, 0, bits);
    // A 64-bit stub calls Wine's dispatcher, and some versions leave that return address on top.
    const uint64_t outer = caller == ip ? ps_stack_word(stack, bits / 8, bits) : caller;
    const struct ps_loaded *module = ps_space_module_at(space, ip);
    return module && outer - module->base < module->size;
}

// Returns the address that the thread gave to RtlWaitOnAddress, or 0. Waking it clears that field.
static uint64_t awaited_address(const struct ps_space *space, uint32_t bits, uint32_t tid,
                                struct ps_text stack)
{
    const size_t word = bits / 8;
    for (size_t at = 0; at + 4 * word <= stack.length; at += word) {
        const uint64_t address = ps_stack_word(stack, at + 2 * word, bits);
        if (ps_stack_word(stack, at + 3 * word, 32) == tid &&
            ps_space_at(space, ps_stack_word(stack, at, bits)) &&
            ps_space_at(space, ps_stack_word(stack, at + word, bits)) && address >= LOWEST_ADDRESS)
            return address;
    }
    return 0;
}

static struct ps_lock_wait find_semaphore_wait(const struct ps_space *space, uint32_t bits, uint32_t tid,
                                               struct ps_text stack)
{
    const uint64_t no_debug_info = UINT64_MAX >> (64 - bits);
    struct ps_lock_wait found = {0};
    for (size_t at = 0; at < stack.length; at += bits / 8) {
        const uint64_t address = ps_stack_word(stack, at, bits);
        struct section section;
        if (address == found.lock || !read_contended(space, bits, address, &section) ||
            section.owner == tid || (section.debug_info && section.debug_info != no_debug_info) ||
            section.semaphore == 0 || section.semaphore >= MOST_HANDLE)
            continue;
        // One of two is a leftover, and nothing says which.
        if (found.lock)
            return (struct ps_lock_wait){0};
        found = (struct ps_lock_wait){address, (uint32_t)section.owner};
    }
    return found;
}

struct ps_lock_wait ps_critical_section_wait(const struct ps_space *space, uint32_t bits, uint32_t tid,
                                             uint64_t ip, struct ps_text stack)
{
    if (!is_called_from_own_module(space, bits, ip, stack))
        return (struct ps_lock_wait){0};
    stack.length = PS_MIN(stack.length, WAIT_FRAMES_BYTES);
    const uint64_t awaited = awaited_address(space, bits, tid, stack);
    if (!awaited)
        return find_semaphore_wait(space, bits, tid, stack);
    const uint64_t address = awaited - (2 * bits / 8 + 8);
    struct section section;
    if (!read_contended(space, bits, address, &section) || section.semaphore > 1)
        return (struct ps_lock_wait){0};
    return (struct ps_lock_wait){address, (uint32_t)section.owner};
}
