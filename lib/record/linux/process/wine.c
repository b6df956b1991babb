// Finding the Windows side of a thread that runs under Wine.
//
// A thread is on one of three stacks, and its thread environment block (TEB) tells them apart:
//
// - On the Windows stack, its registers are the ones that we want.
// - On the Unix stack it is in a call, and Wine saved its registers in a frame that the TEB points to.
// - On the signal stack it is suspended, or has faulted, and the kernel saved its registers at the top.
//
// Under the new WoW64 a 64-bit process runs the 32-bit program. The thread then has a second, 32-bit TEB, and
// on each call out of 32-bit code its registers are saved in a CONTEXT, which takes the place of the frame.
//
// Where Wine keeps these has changed between versions, and nothing gives the version. So saved registers are
// believed only if their stack pointer lies on the thread's Windows stack.
#include "wine.h"

#include "../../contexts.h"
#include "proc.h"

#include "profstream/base/alloc.h"
#include "profstream/base/map.h"

// Places in the TEB, in words.
enum { STACK_BASE = 1, STACK_LIMIT = 2, SELF = 6, THREAD_ID = 9, PEB = 12 };

// In the process environment block (PEB): a byte, and a word.
enum { BEING_DEBUGGED = 2, LOADER_DATA = 3 };

enum {
    TEB_BYTES = 0x380,
    SIGNAL_BLOCK_BYTES = 0x10000, // an aligned block that ends with the signal stack
    SIGNAL_FRAME_BYTES = 0x4000,
    UNIX_STACK_BYTES = 1 << 20,
    NEAR_FRAME_BYTES = 0x8000, // less than any other thread's stack
    GUARD_BYTES = 0x1000,      // a growing stack's pointer runs ahead of the limit
};

// Under the new WoW64, from the 64-bit TEB.
enum { WOW_TEB = 0x2000, WOW_CPU_SLOT = 0x1488 };

// Where a structure of saved registers has the three that we need, in bytes.
struct saved_registers {
    size_t ip, sp, fp;
};

static const struct saved_registers wow_context = {4 + 0xb8, 4 + 0xc4, 4 + 0xb4};

struct layout {
    size_t frame_slots[2]; // in the TEB, before and from Wine 10.9: the saved system-call frame
    struct saved_registers frame;
};

static const struct layout *layout_of(uint32_t bits)
{
    static const struct layout narrow = {{0x1f8, 0x218}, {0x08, 0x0c, 0x34}};
    static const struct layout wide = {{0x328, 0x378}, {0x70, 0x88, 0x98}};
    return bits == 32 ? &narrow : &wide;
}

struct teb {
    uint64_t address;
    uint32_t bits;
    char bytes[TEB_BYTES];
};

bool ps_wine_is_loader(struct ps_text name)
{
    if (!ps_text_skip(&name, "wine"))
        return false;
    ps_text_skip(&name, "64");
    ps_text_skip(&name, "-preloader");
    if (!ps_text_skip(&name, ".static"))
        ps_text_skip(&name, ".bin");
    return name.length == 0 || ps_text_is(name, " (deleted)");
}

static bool read_bytes(const struct ps_memory *memory, uint64_t address, void *bytes, size_t size)
{
    const uint64_t offset = address - memory->start;
    if (offset >= memory->copy.length || size > memory->copy.length - offset)
        return address && ps_memory_read(memory->file, address, bytes, size) == size;
    memcpy(bytes, memory->copy.bytes + offset, size);
    return true;
}

// Returns 0 if the word cannot be read.
static uint64_t read_word(const struct ps_memory *memory, uint64_t address, uint32_t bits)
{
    uint64_t word = 0;
    read_bytes(memory, address, &word, bits / 8);
    return word;
}

static uint64_t teb_word(const struct teb *teb, size_t place)
{
    return ps_word_at(teb->bytes + place * teb->bits / 8, teb->bits);
}

static bool read_teb(const struct ps_memory *memory, uint64_t address, uint32_t bits, struct teb *teb)
{
    teb->address = address;
    teb->bits = bits;
    return read_bytes(memory, address, teb->bytes, TEB_BYTES) && teb_word(teb, SELF) == address;
}

// Reads the TEB that goes with the program's own code.
static bool read_program_teb(const struct ps_wine *wine, const struct ps_memory *memory, uint64_t address,
                             struct teb *teb)
{
    const uint64_t offset = wine->program_bits < wine->bits ? WOW_TEB : 0;
    return address && read_teb(memory, address + offset, wine->program_bits, teb);
}

uint32_t ps_wine_thread_id(const struct ps_wine *wine, int memory, uint64_t teb)
{
    struct teb block;
    const bool is_teb = read_teb(&(struct ps_memory){.file = memory}, teb, wine->bits, &block);
    return is_teb ? (uint32_t)teb_word(&block, THREAD_ID) : 0;
}

// The bounds are read anew each time, since fibers change them.
static bool is_on_stack(const struct teb *teb, uint64_t sp)
{
    return sp + GUARD_BYTES >= teb_word(teb, STACK_LIMIT) && sp <= teb_word(teb, STACK_BASE) && sp;
}

// The signal stack's block starts with the TEB, or in later releases of Wine 11 with a pointer to it.
static bool is_on_signal_stack(const struct ps_wine *wine, const struct ps_memory *memory, uint64_t teb,
                               uint64_t sp)
{
    const uint64_t block = sp - sp % SIGNAL_BLOCK_BYTES;
    if (teb - block < SIGNAL_BLOCK_BYTES)
        return sp > teb;
    return read_word(memory, block, wine->bits) == teb;
}

static uint64_t frame_address(const struct teb *teb, size_t version)
{
    return ps_word_at(teb->bytes + layout_of(teb->bits)->frame_slots[version], teb->bits);
}

// The system-call frame lies at the top of the stack that Unix code runs on.
static bool is_on_unix_stack(const struct ps_space *space, const struct teb *teb, uint64_t sp)
{
    const struct ps_mapping *stack = ps_space_at(space, sp);
    for (size_t version = 0; version < 2; version++) {
        const uint64_t frame = frame_address(teb, version);
        if (frame - sp < (stack && frame < stack->end ? UNIX_STACK_BYTES : NEAR_FRAME_BYTES))
            return true;
    }
    return false;
}

bool ps_wine_owns_stack(const struct ps_wine *wine, const struct ps_space *space, uint64_t teb, uint64_t sp)
{
    const struct ps_memory memory = {.file = space->memory};
    struct teb block;
    if (!read_teb(&memory, teb, wine->bits, &block))
        return false;
    return is_on_stack(&block, sp) || is_on_unix_stack(space, &block, sp) ||
           is_on_signal_stack(wine, &memory, teb, sp) ||
           (wine->program_bits < wine->bits && read_program_teb(wine, &memory, teb, &block) &&
            is_on_stack(&block, sp));
}

// Takes the registers saved at `address`, if they are on the Windows stack.
static bool take_saved(const struct ps_memory *memory, const struct teb *teb, uint64_t address,
                       const struct saved_registers *at, struct ps_position *position)
{
    char saved[0x100];
    if (!read_bytes(memory, address, saved, PS_MAX(at->sp, at->fp) + teb->bits / 8) ||
        !is_on_stack(teb, ps_word_at(saved + at->sp, teb->bits)))
        return false;
    position->ip = ps_word_at(saved + at->ip, teb->bits);
    position->sp = ps_word_at(saved + at->sp, teb->bits);
    position->fp = ps_word_at(saved + at->fp, teb->bits);
    return true;
}

// Takes the registers with which the thread last called out of the program's code.
static bool take_last_call(const struct ps_wine *wine, const struct ps_memory *memory, const struct teb *teb,
                           struct ps_position *position)
{
    if (teb->bits < wine->bits)
        return take_saved(memory, teb, read_word(memory, teb->address - WOW_TEB + WOW_CPU_SLOT, 64),
                          &wow_context, position);
    for (size_t version = 0; version < 2; version++)
        if (take_saved(memory, teb, frame_address(teb, version), &layout_of(teb->bits)->frame, position))
            return true;
    return false;
}

// If a signal took the thread out of the program's code, its last call is stale. The truth is in the context
// that the kernel put at the top of the signal stack.
static bool take_signal_context(const struct ps_wine *wine, const struct ps_memory *memory,
                                const struct teb *teb, struct ps_position *position)
{
    const uint64_t top = (position->sp | (SIGNAL_BLOCK_BYTES - 1)) + 1;
    const size_t width = wine->bits / 8,
                 size = PS_MIN(top - position->sp, SIGNAL_FRAME_BYTES) / width * width;
    char stack[SIGNAL_FRAME_BYTES];
    if (!read_bytes(memory, top - size, stack, size))
        return false;
    const struct ps_text bytes = {stack, size};
    for (size_t offset = size; offset > 0; offset -= width) {
        struct ps_saved_context context;
        const bool is_context = teb->bits < wine->bits
                                    ? ps_wow_context_at(bytes, offset, &context)
                                    : ps_saved_context_at(bytes, offset, teb->bits, &context);
        if (!is_context || !is_on_stack(teb, context.sp))
            continue;
        *position = (struct ps_position){ps_stack_word(bytes, offset, teb->bits), context.sp, context.fp};
        return true;
    }
    return false;
}

enum ps_wine_side ps_wine_locate(const struct ps_wine *wine, const struct ps_memory *memory, uint64_t teb,
                                 struct ps_position *position, uint64_t *stack_end)
{
    struct teb block;
    if (!read_program_teb(wine, memory, teb, &block))
        return PS_WINE_NO_SIDE;
    *stack_end = teb_word(&block, STACK_BASE);
    if (is_on_stack(&block, position->sp))
        return PS_WINE_IN_CODE;
    if (is_on_signal_stack(wine, memory, teb, position->sp) &&
        take_signal_context(wine, memory, &block, position))
        return PS_WINE_IN_SIGNAL;
    return take_last_call(wine, memory, &block, position) ? PS_WINE_IN_CALL : PS_WINE_NO_SIDE;
}

uint64_t ps_wine_call_hash(const struct ps_wine *wine, const struct ps_memory *memory, uint64_t teb)
{
    struct teb block;
    char frame[0x100];
    const struct saved_registers *at = &layout_of(wine->bits)->frame;
    const size_t size = at->fp + wine->bits / 8;
    if (!read_teb(memory, teb, wine->bits, &block))
        return 0;
    for (size_t version = 0; version < 2; version++)
        if (read_bytes(memory, frame_address(&block, version), frame, size) &&
            is_on_stack(&block, ps_word_at(frame + at->sp, wine->bits)))
            return ps_hash((struct ps_text){frame, size});
    return 0;
}

enum ps_wine_layout ps_wine_check_layout(const struct ps_wine *wine, const struct ps_space *space,
                                         uint64_t teb)
{
    const struct ps_memory memory = {.file = space->memory};
    struct teb block;
    if (!read_program_teb(wine, &memory, teb, &block))
        return PS_WINE_UNKNOWN;
    // The first thing that a process does in Windows code is to set up its list of modules.
    if (!read_word(&memory, teb_word(&block, PEB) + LOADER_DATA * block.bits / 8, block.bits))
        return PS_WINE_TOO_EARLY;
    struct ps_position position;
    if (!take_last_call(wine, &memory, &block, &position))
        return PS_WINE_UNKNOWN;
    return ps_space_is_code(space, position.ip) ? PS_WINE_KNOWN : PS_WINE_UNKNOWN;
}

bool ps_wine_is_debugged(const struct ps_wine *wine, const struct ps_space *space, uint64_t teb)
{
    const struct ps_memory memory = {.file = space->memory};
    struct teb block;
    return read_program_teb(wine, &memory, teb, &block) &&
           read_word(&memory, teb_word(&block, PEB) + BEING_DEBUGGED, 8) != 0;
}
