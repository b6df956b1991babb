// Searching a Wine process for its TEBs.
//
// A TEB is easy to recognise, since it points to itself, and it holds the bounds of its thread's stacks. Wine
// allocates TEBs side by side, so one leads to the rest. The first comes from the start of a mapping, or from
// a pointer on a stack.
#include "tebs.h"

#include "../../contexts.h"
#include "proc.h"

#include "profstream/base/alloc.h"

enum {
    PAGE_BYTES = 0x1000,
    BLOCK_BYTES = 0x10000,  // the most that lies between two neighbours
    STEP_BYTES = 0x4000,    // and the least
    NARROW_OFFSET = 0x2000, // of a 32-bit TEB in its block
    MOST_POINTERS = 64,     // that are tried, of one stack
};

void ps_tebs_free(struct ps_tebs *tebs)
{
    free(tebs->items);
}

static struct ps_teb *find(const struct ps_tebs *tebs, uint64_t address)
{
    for (size_t i = 0; i < tebs->count; i++)
        if (tebs->items[i].address == address)
            return &tebs->items[i];
    return NULL;
}

// Returns whether there is a TEB at the address.
static bool add(struct ps_tebs *tebs, const struct ps_process *process, uint64_t address)
{
    if (find(tebs, address))
        return true;
    const struct ps_mapping *mapping = ps_space_at(&process->space, address);
    if ((mapping && ps_text_starts(mapping->path, "/")) ||
        !ps_wine_thread_id(&process->wine, process->space.memory, address))
        return false;
    tebs->items = ps_grow(tebs->items, &tebs->capacity, tebs->count + 1, sizeof *tebs->items);
    tebs->items[tebs->count++] = (struct ps_teb){.address = address};
    return true;
}

static void add_neighbours(struct ps_tebs *tebs, const struct ps_process *process)
{
    for (size_t i = 0; i < tebs->count; i++) {
        const uint64_t address = tebs->items[i].address;
        for (uint64_t step = BLOCK_BYTES; step > 0 && !add(tebs, process, address - step);)
            step -= STEP_BYTES;
        for (uint64_t step = BLOCK_BYTES; step > 0 && !add(tebs, process, address + step);)
            step -= STEP_BYTES;
    }
}

static void search(struct ps_tebs *tebs, const struct ps_process *process, uint64_t sp, struct ps_text stack)
{
    const struct ps_space *space = &process->space;
    const uint32_t bits = process->wine.bits;
    for (size_t i = 0; tebs->searched_reading != space->readings && i < space->mapping_count; i++)
        add(tebs, process, space->mappings[i].start + (bits == 32 ? NARROW_OFFSET : 0));
    tebs->searched_reading = space->readings;
    // A signal stack that lies apart from its TEB starts with a pointer to it.
    uint64_t word = 0;
    ps_memory_read(space->memory, sp - sp % BLOCK_BYTES, &word, bits / 8);
    add(tebs, process, word);
    for (size_t at = 0, tries = 0; at < stack.length && tries < MOST_POINTERS; at += bits / 8) {
        word = ps_stack_word(stack, at, bits);
        if (word % PAGE_BYTES == 0 && ps_space_at(space, word))
            tries += !add(tebs, process, word);
    }
    add_neighbours(tebs, process);
}

// A TEB keeps its contents when its thread exits, and its stack may go to a thread with another. But the
// first word of its block then links it into a list of free blocks.
static bool may_be_free(const struct ps_process *process, uint64_t teb)
{
    uint64_t link = 0;
    ps_memory_read(process->space.memory, teb - (process->wine.bits == 32 ? NARROW_OFFSET : 0), &link,
                   process->wine.bits / 8);
    return link % STEP_BYTES == 0;
}

static struct ps_teb *find_owner(const struct ps_tebs *tebs, const struct ps_process *process, uint64_t sp)
{
    struct ps_teb *owner = NULL;
    for (struct ps_teb *teb = tebs->items; teb < tebs->items + tebs->count; teb++)
        if (!teb->is_taken && ps_wine_owns_stack(&process->wine, &process->space, teb->address, sp) &&
            (!owner || may_be_free(process, owner->address)))
            owner = teb;
    return owner;
}

uint64_t ps_tebs_take(struct ps_tebs *tebs, const struct ps_process *process, bool is_main, uint64_t sp,
                      struct ps_text stack)
{
    struct ps_teb *owner = tebs->count ? find_owner(tebs, process, sp) : NULL;
    if (!owner || may_be_free(process, owner->address)) {
        search(tebs, process, sp, stack);
        owner = tebs->count ? find_owner(tebs, process, sp) : NULL;
    }
    // While Wine starts, the main thread is still on the stack that the kernel gave it.
    if (!owner && is_main && tebs->count == 1)
        owner = tebs->items;
    if (!owner)
        return 0;
    owner->is_taken = true;
    return owner->address;
}

void ps_tebs_release(struct ps_tebs *tebs, uint64_t teb)
{
    struct ps_teb *known = find(tebs, teb);
    if (known)
        known->is_taken = false;
}
