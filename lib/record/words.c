// Picking the words that unwinding needs out of a copy of a stack.
#include "words.h"

#include "contexts.h"
#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/rank.h"

void ps_word_filter_free(struct ps_word_filter *filter)
{
    free(filter->ranges);
    free(filter->words);
    free(filter->offsets);
}

static int by_start(const void *a, const void *b)
{
    return PS_COMPARE(((const struct ps_code_range *)a)->start, ((const struct ps_code_range *)b)->start);
}

void ps_word_filter_set(struct ps_word_filter *filter, const struct ps_code_range *ranges, size_t count)
{
    struct ps_code_range *own = filter->ranges = ps_resize(filter->ranges, count + 1, sizeof *own);
    for (size_t i = 0; i < count; i++)
        own[i] = ranges[i];
    ps_sort(own, count, sizeof *own, by_start);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept > 0)
            own[i].start = PS_MAX(own[i].start, own[kept - 1].end);
        if (own[i].start < own[i].end)
            own[kept++] = own[i];
    }
    filter->range_count = kept;
}

static const struct ps_code_range *range_at(const struct ps_word_filter *filter, uint64_t address)
{
    const struct ps_code_range *ranges = filter->ranges;
    const size_t count = filter->range_count;
    if (count == 0 || address < ranges[0].start || address >= ranges[count - 1].end)
        return NULL;
    const struct ps_code_range *range = &ranges[PS_RANK(ranges, count, end, address)];
    return range->start <= address ? range : NULL;
}

bool ps_word_filter_is_anonymous(const struct ps_word_filter *filter, uint64_t address)
{
    const struct ps_code_range *range = range_at(filter, address);
    return range && range->is_anonymous;
}

struct scan {
    struct ps_word_filter *filter;
    const struct ps_stack_copy *stack;
    uint32_t bits;
    bool keeps_every_link;
    size_t count;
};

static bool is_code(const struct scan *scan, uint64_t word)
{
    const struct ps_code_range *range = range_at(scan->filter, word);
    return range && (!range->is_anonymous || scan->stack->keeps_anonymous_code);
}

// Returns the offset in the copy that an address stands for, or 0 if it is not in the copy.
static size_t offset_of(const struct ps_stack_copy *stack, uint64_t address)
{
    const size_t first_length = stack->bytes.length - stack->interrupted_length;
    if (address - stack->sp < first_length)
        return (size_t)(address - stack->sp);
    if (address - stack->interrupted_sp < stack->interrupted_length)
        return first_length + (size_t)(address - stack->interrupted_sp);
    return 0;
}

static void keep(struct scan *scan, uint64_t value, size_t offset, enum ps_word_kind kind)
{
    scan->filter->words[scan->count] = value;
    scan->filter->offsets[scan->count++] = (uint32_t)offset + kind;
}

// A frame pointer points just below its function's return address, except in 64-bit Windows, where it may
// point anywhere in the frame.
static bool may_be_frame_pointer(const struct scan *scan, size_t target)
{
    return scan->keeps_every_link ||
           is_code(scan, ps_stack_word(scan->stack->bytes, target + scan->bits / 8, scan->bits));
}

static void keep_saved_context(struct scan *scan, size_t offset)
{
    struct ps_saved_context context;
    if (!ps_saved_context_at(scan->stack->bytes, offset, scan->bits, &context))
        return;
    const size_t sp = offset_of(scan->stack, context.sp), fp = offset_of(scan->stack, context.fp);
    if (sp <= offset)
        return;
    if (fp >= sp)
        keep(scan, fp, offset, PS_WORD_FRAME_POINTER);
    keep(scan, sp, offset, PS_WORD_STACK_POINTER);
}

static void keep_registers(struct scan *scan)
{
    const struct ps_stack_copy *stack = scan->stack;
    if (stack->fp && (stack->fp == stack->sp || offset_of(stack, stack->fp)))
        keep(scan, offset_of(stack, stack->fp), 0, PS_WORD_FRAME_POINTER);
    if (stack->keeps_anonymous_code)
        keep(scan, 0, 0, PS_WORD_STACK_POINTER);
}

static void scan_word(struct scan *scan, size_t offset)
{
    const uint64_t word = ps_stack_word(scan->stack->bytes, offset, scan->bits);
    const size_t target = offset_of(scan->stack, word);
    if (target > offset && may_be_frame_pointer(scan, target)) {
        keep(scan, target, offset, PS_WORD_LINK);
    } else if (!target && is_code(scan, word)) {
        keep(scan, word, offset, PS_WORD_CODE);
        if (offset > 0)
            keep_saved_context(scan, offset);
    }
}

void ps_word_filter_scan(struct ps_word_filter *filter, const struct ps_stack_copy *stack,
                         const struct ps_recorded_program *program, struct ps_sample *sample)
{
    enum { MOST_WORDS_A_SLOT = 3 };
    if (!filter->words) {
        filter->words = ps_alloc(PS_MAX_WORDS, sizeof *filter->words);
        filter->offsets = ps_alloc(PS_MAX_WORDS, sizeof *filter->offsets);
    }
    struct scan scan = {filter, stack, program->bits, program->is_windows && program->bits == 64, 0};
    for (size_t offset = 0; offset < stack->bytes.length; offset += scan.bits / 8) {
        if (scan.count > PS_MAX_WORDS - MOST_WORDS_A_SLOT) {
            sample->flags |= PS_FLAG_SCAN_LIMIT;
            break;
        }
        scan_word(&scan, offset);
        if (offset == 0)
            keep_registers(&scan);
    }
    sample->words = filter->words;
    sample->offsets = filter->offsets;
    sample->word_count = scan.count;
}
