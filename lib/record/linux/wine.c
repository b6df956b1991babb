// Finding the Windows side of a thread that runs under Wine.
#include "wine.h"

#include "../contexts.h"
#include "proc.h"

#include "profstream/base/alloc.h"

// Places in the TEB, in words.
enum { STACK_BASE = 1, STACK_LIMIT = 2, SELF = 6, THREAD_ID = 9 };

enum {
    TEB_BYTES = 0x380,
    TEB_BLOCK_BYTES = 0x10000, // the TEB, and then the signal stack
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
    return name.length == 0 || ps_text_is(name, "-preloader") || ps_text_is(name, ".bin");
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

static bool is_on_signal_stack(const struct teb *teb, uint64_t sp)
{
    return sp > teb->address && sp <= (teb->address | (TEB_BLOCK_BYTES - 1));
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
    const bool is_own = is_main || runs_wow || is_on_stack(&teb, sp) || is_on_signal_stack(&teb, sp) ||
                        is_on_unix_stack(space, &teb, sp);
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

// A thread that was suspended in Windows code has a stale system-call frame. The truth is in the context
// that the kernel put at the top of the signal stack.
static bool take_signal_context(const struct ps_space *space, const struct teb *teb,
                                struct ps_thread_position *position)
{
    const uint64_t top = (teb->address | (TEB_BLOCK_BYTES - 1)) + 1;
    const size_t width = teb->bits / 8, size = PS_MIN(top - position->sp, SIGNAL_FRAME_BYTES) / width * width;
    char stack[SIGNAL_FRAME_BYTES];
    if (ps_memory_read(space->memory, top - size, stack, size) != size)
        return false;
    const struct ps_text bytes = {stack, size};
    for (size_t offset = size; offset > 0; offset -= width) {
        struct ps_saved_context context;
        if (!ps_saved_context_at(bytes, offset, teb->bits, &context) || !is_on_stack(teb, context.sp))
            continue;
        *position =
            (struct ps_thread_position){ps_stack_word(bytes, offset, teb->bits), context.sp, context.fp, 0};
        return true;
    }
    return false;
}

static bool leave_unix(const struct ps_space *space, const struct teb *teb,
                       struct ps_thread_position *position)
{
    if (is_on_signal_stack(teb, position->sp) && take_signal_context(space, teb, position))
        return true;
    const struct layout *layout = layout_of(teb->bits);
    for (size_t version = 0; version < 2; version++)
        if (take_saved(space, teb, frame_address(teb, version), &layout->frame, position))
            return true;
    return false;
}

static bool leave_wow(const struct ps_space *space, const struct teb *teb,
                      struct ps_thread_position *position)
{
    uint64_t cpu = 0;
    ps_memory_read(space->memory, teb->address - WOW_TEB + WOW_CPU_SLOT, &cpu, sizeof cpu);
    return take_saved(space, teb, cpu, &wow_context, position);
}

bool ps_wine_locate(const struct ps_wine *wine, const struct ps_space *space,
                    const struct ps_wine_thread *thread, struct ps_thread_position *position)
{
    const bool is_wow = wine->program_bits < wine->bits;
    struct teb teb;
    if (!thread->teb || !read_teb(space, thread->teb + (is_wow ? WOW_TEB : 0), wine->program_bits, &teb))
        return false;
    if (!is_on_stack(&teb, position->sp) && !(is_wow ? leave_wow : leave_unix)(space, &teb, position))
        return false;
    position->stack_end = teb_word(&teb, STACK_BASE);
    return true;
}
