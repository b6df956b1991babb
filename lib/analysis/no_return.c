// A function never returns if it is an import that is known not to, or if every path through it loops for
// ever or ends in such a call. When in doubt, it returns.
#include "no_return.h"

#include "profstream/base/alloc.h"

enum { MOST_DEPTH = 4, MOST_BLOCKS = 64, MOST_MARKS = 512 };

// clang-format off
static const char *const never_returning[] = {
    "abort", "exit", "_exit", "_Exit", "quick_exit", "err", "errx", "pthread_exit", "thrd_exit",
    "longjmp", "_longjmp", "siglongjmp", "__longjmp_chk", "__assert_fail", "__stack_chk_fail",
    "__cxa_throw", "__cxa_rethrow", "_Unwind_Resume", "_ZSt9terminatev",
    "ExitProcess", "ExitThread", "FatalExit", "FreeLibraryAndExitThread", "_amsg_exit", "_endthread",
    "_endthreadex", "_CxxThrowException", "_invalid_parameter_noinfo_noreturn", "terminate",
};
// clang-format on

static bool is_final_import(const struct ps_image *image, uint32_t slot)
{
    const struct ps_import *import = ps_image_import_at(image, image->base + slot);
    for (size_t i = 0; import && import->name && i < PS_COUNT(never_returning); i++)
        if (strcmp(import->name, never_returning[i]) == 0)
            return true;
    return false;
}

// The places that control can reach from a function's start.
struct blocks {
    uint32_t starts[MOST_BLOCKS];
    uint32_t count;
};

static bool add_block(struct blocks *blocks, uint32_t rva)
{
    for (uint32_t i = 0; i < blocks->count; i++)
        if (blocks->starts[i] == rva)
            return true;
    if (blocks->count == MOST_BLOCKS)
        return false;
    blocks->starts[blocks->count++] = rva;
    return true;
}

static bool never_returns(const struct ps_code *code, const struct ps_mark *call, struct ps_map *known,
                          uint32_t depth);

// Follows a block to its end, adding those that it leads to. Says whether it may return.
// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static bool block_may_return(const struct ps_code *code, uint32_t rva, struct blocks *blocks,
                             struct ps_map *known, uint32_t depth)
{
    const size_t first = ps_code_first_mark(code, rva);
    if (!(ps_code_traits(code, rva) & PS_TRAIT_INSTRUCTION))
        return true;
    for (size_t i = first; i < PS_MIN(first + MOST_MARKS, code->mark_count); i++) {
        const struct ps_mark *mark = &code->marks[i];
        size_t count = 0;
        const uint32_t *targets = ps_code_targets(code, mark, &count);
        for (size_t j = 0; j < count; j++)
            if (!add_block(blocks, targets[j]))
                return true;
        if (ps_mark_is_call(mark) && never_returns(code, mark, known, depth + 1))
            return false;
        if (mark->kind == PS_MARK_JUMP_SLOT)
            return !is_final_import(code->image, mark->target);
        if (ps_mark_stops(mark))
            return mark->kind == PS_MARK_RETURN || mark->kind == PS_MARK_JUMP_INDIRECT ||
                   mark->kind == PS_MARK_DATA;
    }
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static bool never_returns(const struct ps_code *code, const struct ps_mark *call, struct ps_map *known,
                          uint32_t depth)
{
    if (call->kind == PS_MARK_CALL_SLOT)
        return is_final_import(code->image, call->target);
    if (call->kind != PS_MARK_CALL || depth > MOST_DEPTH)
        return false;
    bool is_new = false;
    const uint32_t id = ps_map_add(known, PS_KEY(call->target), &is_new);
    if (!is_new)
        return *(const bool *)ps_map_value(known, id);
    struct blocks blocks = {{call->target}, 1};
    for (uint32_t i = 0; i < blocks.count; i++)
        if (block_may_return(code, blocks.starts[i], &blocks, known, depth))
            return false;
    *(bool *)ps_map_value(known, id) = true;
    return true;
}

bool ps_call_never_returns(const struct ps_code *code, const struct ps_mark *call, struct ps_map *known)
{
    return never_returns(code, call, known, 0);
}
