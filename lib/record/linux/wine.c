// Finding the Windows side of a thread that runs under Wine.
//
// A thread is on one of three stacks, and its thread environment block (TEB) tells them apart:
//
//     the Windows stack   its registers are the ones that we want
//     the Unix stack      it is in a system call, and Wine saved its registers in a frame that the TEB points
//     to the signal stack    it is suspended, or has faulted, and the kernel saved its registers at the top
//
// Under the new WoW64 a 64-bit process runs the 32-bit program. The thread then has a second, 32-bit TEB, and
// on each call out of 32-bit code its registers are saved in a CONTEXT, which takes the place of the frame.
//
// Where Wine keeps these has changed between versions, and nothing gives the version. So saved registers are
// believed only if their stack pointer lies on the thread's Windows stack.
#include "wine.h"

#include "../contexts.h"
#include "proc.h"

#include "profstream/base/alloc.h"

// Places in the TEB, in words.
enum { STACK_BASE = 1, STACK_LIMIT = 2, SELF = 6, THREAD_ID = 9, PEB = 12 };

// In the process environment block (PEB): a byte, and a word.
enum { BEING_DEBUGGED = 2, LOADER_DATA = 3 };

enum {
    TEB_BYTES = 0x380,
    SIGNAL_BLOCK_BYTES = 0x10000, // an aligned block that ends with the signal stack
    SIGNAL_FRAME_BYTES = 0x4000,
    UNIX_STACK_BYTES = 1 << 20,
    GUARD_BYTES = 0x1000, // a growing stack's pointer runs ahead of the limit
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

// Returns 0 if the word cannot be read.
static uint64_t read_word(const struct ps_space *space, uint64_t address, uint32_t bits)
{
    uint64_t word = 0;
    ps_memory_read(space->memory, address, &word, bits / 8);
    return word;
}

static uint64_t teb_word(const struct teb *teb, size_t place)
{
    return ps_word_at(teb->bytes + place * teb->bits / 8, teb->bits);
}

static bool read_teb(const struct ps_space *space, uint64_t address, uint32_t bits, struct teb *teb)
{
    teb->address = address;
    teb->bits = bits;
    return address && ps_memory_read(space->memory, address, teb->bytes, TEB_BYTES) == TEB_BYTES &&
           teb_word(teb, SELF) == address;
}

// The bounds are read anew each time, since fibers change them.
static bool is_on_stack(const struct teb *teb, uint64_t sp)
{
    return sp + GUARD_BYTES >= teb_word(teb, STACK_LIMIT) && sp <= teb_word(teb, STACK_BASE);
}

// The signal stack's block starts with the TEB, or in later releases of Wine 11 with a pointer to it.
static bool is_on_signal_stack(const struct ps_wine *wine, const struct ps_space *space, uint64_t teb,
                               uint64_t sp)
{
    const uint64_t block = sp - sp % SIGNAL_BLOCK_BYTES;
    if (teb - block < SIGNAL_BLOCK_BYTES)
        return sp > teb;
    return read_word(space, block, wine->bits) == teb;
}

static uint64_t frame_address(const struct teb *teb, size_t version)
{
    return ps_word_at(teb->bytes + layout_of(teb->bits)->frame_slots[version], teb->bits);
}

// The system-call frame lies at the top of the stack that Unix code runs on.
static bool is_on_unix_stack(const struct ps_space *space, const struct teb *teb, uint64_t sp)
{
    for (size_t version = 0; version < 2; version++) {
        const uint64_t frame = frame_address(teb, version);
        if (sp <= frame && frame - sp < UNIX_STACK_BYTES && ps_space_at(space, sp) &&
            ps_space_at(space, sp) == ps_space_at(space, frame))
            return true;
    }
    return false;
}

void ps_wine_identify(const struct ps_wine *wine, const struct ps_space *space,
                      const struct ps_registers *registers, bool is_main, struct ps_wine_thread *thread)
{
    struct teb teb;
    if (!read_teb(space, wine->bits == 32 ? registers->fs_base : registers->gs_base, wine->bits, &teb))
        return;
    const uint64_t sp = registers->sp;
    const bool runs_wow = registers->bits < wine->bits;
    const bool is_own = is_main || runs_wow || is_on_stack(&teb, sp) ||
                        is_on_signal_stack(wine, space, teb.address, sp) || is_on_unix_stack(space, &teb, sp);
    if (is_own && teb_word(&teb, THREAD_ID))
        *thread = (struct ps_wine_thread){teb.address, (uint32_t)teb_word(&teb, THREAD_ID)};
}

// Takes the registers saved at `address`, if they are on the Windows stack.
static bool take_saved(const struct ps_space *space, const struct teb *teb, uint64_t address,
                       const struct saved_registers *at, struct ps_thread_position *position)
{
    char saved[0x100];
    const size_t size = PS_MAX(at->sp, at->fp) + teb->bits / 8;
    if (!address || ps_memory_read(space->memory, address, saved, size) != size ||
        !is_on_stack(teb, ps_word_at(saved + at->sp, teb->bits)))
        return false;
    position->ip = ps_word_at(saved + at->ip, teb->bits);
    position->sp = ps_word_at(saved + at->sp, teb->bits);
    position->fp = ps_word_at(saved + at->fp, teb->bits);
    return true;
}

// The TEB that goes with the program's own code.
static bool read_program_teb(const struct ps_wine *wine, const struct ps_space *space,
                             const struct ps_wine_thread *thread, struct teb *teb)
{
    const uint64_t offset = wine->program_bits < wine->bits ? WOW_TEB : 0;
    return thread->teb && read_teb(space, thread->teb + offset, wine->program_bits, teb);
}

// Takes the registers with which the thread last called out of the program's code.
static bool take_last_call(const struct ps_wine *wine, const struct ps_space *space, const struct teb *teb,
                           struct ps_thread_position *position)
{
    if (teb->bits < wine->bits)
        return take_saved(space, teb, read_word(space, teb->address - WOW_TEB + WOW_CPU_SLOT, 64),
                          &wow_context, position);
    for (size_t version = 0; version < 2; version++)
        if (take_saved(space, teb, frame_address(teb, version), &layout_of(teb->bits)->frame, position))
            return true;
    return false;
}

// If a signal took the thread out of the program's code, its last call is stale. The truth is in the context
// that the kernel put at the top of the signal stack.
static bool take_signal_context(const struct ps_wine *wine, const struct ps_space *space,
                                const struct teb *teb, struct ps_thread_position *position)
{
    const uint64_t top = (position->sp | (SIGNAL_BLOCK_BYTES - 1)) + 1;
    const size_t width = wine->bits / 8,
                 size = PS_MIN(top - position->sp, SIGNAL_FRAME_BYTES) / width * width;
    char stack[SIGNAL_FRAME_BYTES];
    if (ps_memory_read(space->memory, top - size, stack, size) != size)
        return false;
    const struct ps_text bytes = {stack, size};
    for (size_t offset = size; offset > 0; offset -= width) {
        struct ps_saved_context context;
        const bool is_context = teb->bits < wine->bits
                                    ? ps_wow_context_at(bytes, offset, &context)
                                    : ps_saved_context_at(bytes, offset, teb->bits, &context);
        if (!is_context || !is_on_stack(teb, context.sp))
            continue;
        *position = (struct ps_thread_position){
            .ip = ps_stack_word(bytes, offset, teb->bits), .sp = context.sp, .fp = context.fp};
        return true;
    }
    return false;
}

bool ps_wine_locate(const struct ps_wine *wine, const struct ps_space *space,
                    const struct ps_wine_thread *thread, struct ps_thread_position *position)
{
    struct teb teb;
    if (!read_program_teb(wine, space, thread, &teb))
        return false;
    bool is_found = is_on_stack(&teb, position->sp);
    if (!is_found && is_on_signal_stack(wine, space, thread->teb, position->sp))
        is_found = take_signal_context(wine, space, &teb, position);
    if (!is_found && !take_last_call(wine, space, &teb, position))
        return false;
    position->stack_end = teb_word(&teb, STACK_BASE);
    return true;
}

enum ps_wine_layout ps_wine_check_layout(const struct ps_wine *wine, const struct ps_space *space,
                                         const struct ps_wine_thread *thread)
{
    struct teb teb;
    if (!read_program_teb(wine, space, thread, &teb))
        return PS_WINE_UNKNOWN;
    // The first thing that a process does in Windows code is to set up its list of modules.
    if (!read_word(space, teb_word(&teb, PEB) + LOADER_DATA * teb.bits / 8, teb.bits))
        return PS_WINE_TOO_EARLY;
    struct ps_thread_position position;
    if (!take_last_call(wine, space, &teb, &position))
        return PS_WINE_UNKNOWN;
    const struct ps_mapping *code = ps_space_at(space, position.ip);
    return code && code->is_executable ? PS_WINE_KNOWN : PS_WINE_UNKNOWN;
}

bool ps_wine_is_debugged(const struct ps_wine *wine, const struct ps_space *space,
                         const struct ps_wine_thread *thread)
{
    struct teb teb;
    return read_program_teb(wine, space, thread, &teb) &&
           read_word(space, teb_word(&teb, PEB) + BEING_DEBUGGED, 8) != 0;
}
