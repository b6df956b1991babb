// Reading calling conventions from the code, and recognising the compiler's helpers by what they do.
#include "callees.h"

#include "profstream/base/alloc.h"

enum { LONGEST_HELPER = 48, MOST_MARKS = 4096, MOST_THUNKS = 8 };

// What a helper has done so far, read straight through to its return.
struct helper {
    int64_t pushed;
    bool has_called, sets_ebp, leaves_frame, reserves, rounds;
    bool has_just_pushed, has_jumped;
};

struct ps_callees ps_callees_start(const struct ps_analysis *analysis, struct ps_decoder *decoder)
{
    return (struct ps_callees){
        analysis, {.image = analysis->image, .decoder = decoder}, ps_map_create(sizeof(struct ps_callee))};
}

void ps_callees_free(struct ps_callees *callees)
{
    ps_buffer_free(&callees->reader.window.bytes);
    ps_map_destroy(callees->known);
}

static bool is_move(const struct ps_instruction *instruction, uint8_t destination, uint8_t source)
{
    return instruction->operation == PS_OP_MOVE && instruction->destination == destination &&
           instruction->source.kind == PS_OPERAND_REGISTER && instruction->source.base == source;
}

static void follow(struct helper *helper, const struct ps_instruction *instruction)
{
    const enum ps_operation operation = instruction->operation;
    helper->has_just_pushed = operation == PS_OP_PUSH;
    if (operation == PS_OP_PUSH || operation == PS_OP_POP)
        helper->pushed += operation == PS_OP_PUSH ? 4 : -4;
    else if (operation == PS_OP_LEAVE || is_move(instruction, PS_X86_STACK_POINTER, PS_X86_FRAME_POINTER))
        helper->leaves_frame = true;
    else if (instruction->destination == PS_X86_FRAME_POINTER)
        helper->sets_ebp = true;
    else if (instruction->destination == PS_X86_STACK_POINTER && operation == PS_OP_ADD)
        helper->pushed -= (int32_t)instruction->source.value;
    else if (instruction->destination == PS_X86_STACK_POINTER)
        helper->reserves = true;
    helper->has_called |= operation == PS_OP_CALL;
    helper->rounds |= operation == PS_OP_ALIGN && !helper->has_jumped && instruction->source.value < 16;
    helper->has_jumped |= operation == PS_OP_JUMP;
}

static struct ps_callee judge_helper(const struct helper *helper)
{
    // It returns through a copy of its return address, which it has pushed last.
    if (helper->sets_ebp && !helper->leaves_frame && !helper->has_called && helper->pushed > 0 &&
        helper->pushed < UINT16_MAX)
        return (struct ps_callee){PS_CALLEE_PROLOGUE, (uint32_t)helper->pushed, helper->reserves};
    if (helper->leaves_frame && !helper->sets_ebp && helper->has_just_pushed)
        return (struct ps_callee){.kind = PS_CALLEE_EPILOGUE};
    if (helper->reserves && !helper->sets_ebp && !helper->has_called)
        return (struct ps_callee){.kind = helper->rounds ? PS_CALLEE_ALLOCA : PS_CALLEE_PROBE};
    return (struct ps_callee){0};
}

static struct ps_callee read_helper(struct ps_callees *callees, uint64_t va)
{
    struct helper helper = {0};
    struct ps_instruction instruction;
    for (int count = 0; count < LONGEST_HELPER && ps_code_read(&callees->reader, va, &instruction); count++) {
        const bool jumps = instruction.operation == PS_OP_JUMP;
        if (instruction.operation == PS_OP_RETURN)
            return judge_helper(&helper);
        // A function that builds a frame of its own, or cannot be followed, is no helper.
        if (is_move(&instruction, PS_X86_FRAME_POINTER, PS_X86_STACK_POINTER) ||
            instruction.operation == PS_OP_BREAKPOINT || instruction.operation == PS_OP_HALT ||
            (jumps && instruction.source.kind != PS_OPERAND_IMMEDIATE))
            break;
        follow(&helper, &instruction);
        va = jumps ? instruction.source.value : va + instruction.length;
    }
    return (struct ps_callee){0};
}

struct ps_callee ps_callee_behind(const struct ps_callees *callees, uint64_t slot)
{
    const struct ps_import *import = ps_image_import_at(callees->analysis->image, slot);
    const struct ps_text name =
        ps_text_of(import && callees->analysis->image->bits == 32 ? import->name : NULL);
    if (ps_text_is(name, "_chkstk") || ps_text_is(name, "_alloca_probe"))
        return (struct ps_callee){.kind = PS_CALLEE_PROBE};
    if (ps_text_is(name, "_EH_prolog"))
        return (struct ps_callee){PS_CALLEE_PROLOGUE, 16, false};
    return (struct ps_callee){0};
}

// Returns the function's first return or, failing that, its first jump to another function, or NULL.
static const struct ps_mark *find_exit(const struct ps_callees *callees, uint64_t va)
{
    const struct ps_code *code = ps_analysis_part_at(callees->analysis, va)->code;
    const struct ps_function *function = ps_analysis_function_at(callees->analysis, va);
    if (!code || !function)
        return NULL;
    const uint64_t start = function->start - code->image->base;
    const uint64_t end = start + function->size;
    const size_t first = ps_code_first_mark(code, va - code->image->base);
    const struct ps_mark *jump = NULL, *last = code->marks + PS_MIN(first + MOST_MARKS, code->mark_count);
    for (const struct ps_mark *mark = code->marks + first; mark < last && mark->rva < end; mark++) {
        // Nothing leads past a stub's first jump, and Mono keeps data there.
        if (mark->kind == PS_MARK_RETURN || (mark->kind == PS_MARK_JUMP_SLOT && mark == code->marks + first))
            return mark;
        const bool leaves = mark->kind == PS_MARK_JUMP && (mark->target < start || mark->target >= end);
        if (!jump && (leaves || mark->kind == PS_MARK_JUMP_SLOT))
            jump = mark;
    }
    return jump;
}

static struct ps_callee read_return(struct ps_callees *callees, uint64_t va)
{
    const uint64_t base = callees->analysis->image->base;
    const struct ps_mark *exit = find_exit(callees, va);
    for (int thunks = 0; exit && exit->kind == PS_MARK_JUMP && thunks < MOST_THUNKS; thunks++)
        exit = find_exit(callees, base + exit->target);
    struct ps_instruction instruction;
    if (exit && exit->kind == PS_MARK_JUMP_SLOT)
        return ps_callee_behind(callees, base + exit->target);
    if (exit && exit->kind == PS_MARK_RETURN &&
        ps_code_read(&callees->reader, base + exit->rva, &instruction))
        return (struct ps_callee){PS_CALLEE_RETURNS, (uint16_t)instruction.source.value, false};
    return (struct ps_callee){0};
}

struct ps_callee ps_callee_at(struct ps_callees *callees, uint64_t va)
{
    // A 64-bit callee removes nothing, and whether it returns is not worth decoding it for.
    if (!callees->analysis->whole && callees->analysis->image->bits == 64)
        return (struct ps_callee){0};
    const struct ps_callee *known = ps_map_get(callees->known, PS_KEY(va));
    if (known)
        return *known;
    struct ps_callee callee = {0};
    if (callees->analysis->image->bits == 32)
        callee = read_helper(callees, va);
    if (callee.kind == PS_CALLEE_UNKNOWN)
        callee = read_return(callees, va);
    *(struct ps_callee *)ps_map_at(callees->known, PS_KEY(va)) = callee;
    return callee;
}
