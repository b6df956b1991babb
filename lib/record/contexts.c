// Recognising a saved context by the segment selectors that lie at fixed distances from its IP.
#include "contexts.h"

#include "profstream/base/alloc.h"

// Each member is a register's distance in bytes from the saved IP.
static const struct layout {
    uint32_t bits;
    int32_t cs, ss, sp, second_sp, fp;
} layouts[] = {
    {64, 16, 22, -8, -8, -48},               // Linux's sigcontext
    {64, -0xc0, -0xb6, -0x60, -0x60, -0x58}, // Windows's CONTEXT
    {32, 4, 16, 12, -28, -32},               // Linux's sigcontext, which holds the stack pointer twice
    {32, 4, 16, 12, 12, -4},                 // Windows's CONTEXT
};

enum { SIGNAL_64 = 0, SIGNAL_32 = 2 };

// Few handlers use more of a stack of their own than this.
enum { MOST_HANDLER_BYTES = 64 << 10 };

static uint64_t register_at(struct ps_text stack, size_t ip_offset, int32_t distance, uint32_t bits)
{
    return ps_stack_word(stack, ip_offset + (size_t)(int64_t)distance, bits);
}

// The first of each pair is a 64-bit kernel's, and the second is a 32-bit Windows's.
static inline bool has_user_selectors(struct ps_text stack, size_t offset, const struct layout *layout,
                                      uint32_t code_bits)
{
    const uint16_t cs = (uint16_t)register_at(stack, offset, layout->cs, 32);
    if (code_bits == 64 ? cs != 0x33 : cs != 0x23 && cs != 0x1b)
        return false;
    const uint16_t ss = (uint16_t)register_at(stack, offset, layout->ss, 32);
    return ss == 0x2b || ss == 0x23;
}

bool ps_saved_context_at(struct ps_text stack, size_t offset, uint32_t bits, struct ps_saved_context *context)
{
    for (const struct layout *layout = layouts; layout < layouts + PS_COUNT(layouts); layout++) {
        if (layout->bits != bits || !has_user_selectors(stack, offset, layout, bits))
            continue;
        context->sp = register_at(stack, offset, layout->sp, bits);
        context->fp = register_at(stack, offset, layout->fp, bits);
        if (context->sp == register_at(stack, offset, layout->second_sp, bits))
            return true;
    }
    return false;
}

bool ps_wow_context_at(struct ps_text stack, size_t offset, struct ps_saved_context *context)
{
    const struct layout *layout = &layouts[SIGNAL_64];
    context->sp = register_at(stack, offset, layout->sp, 64);
    context->fp = register_at(stack, offset, layout->fp, 32);
    return has_user_selectors(stack, offset, layout, 32);
}

uint64_t ps_interrupted_stack(struct ps_text stack, uint64_t sp, uint32_t bits)
{
    // While Wine's exe is still being sought, its word size is not known.
    if (bits == 0)
        return 0;
    struct ps_saved_context context;
    const struct layout *signal_layout = &layouts[bits == 64 ? SIGNAL_64 : SIGNAL_32];
    for (size_t offset = 0; offset < PS_MIN(stack.length, MOST_HANDLER_BYTES); offset += bits / 8)
        if (has_user_selectors(stack, offset, signal_layout, bits) &&
            ps_saved_context_at(stack, offset, bits, &context) && context.sp - sp >= stack.length)
            return context.sp;
    return 0;
}
