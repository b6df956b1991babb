// Reading calling conventions from the code.
#include "profstream/analysis/convention.h"

#include "profstream/base/alloc.h"

enum { GLANCE_BYTES = 128, GLANCE_MARKS = 4096, RETURN_N_BYTES = 3 };

// The instructions from an address on, as far as they run straight.
struct glance {
    struct ps_decoder *decoder;
    struct ps_buffer scratch;
    struct ps_cursor code;
    uint64_t va;
    struct ps_instruction instruction;
};

static struct glance start_glance(const struct ps_image *image, struct ps_decoder *decoder, uint64_t va)
{
    struct glance glance = {.decoder = decoder, .va = va};
    glance.code = ps_image_read(image, va, GLANCE_BYTES, &glance.scratch);
    return glance;
}

static bool next(struct glance *glance)
{
    struct ps_cursor *code = &glance->code;
    if (ps_cursor_left(code) == 0 || !ps_decode(glance->decoder, code->bytes + code->at, ps_cursor_left(code),
                                                glance->va + code->at, &glance->instruction))
        return false;
    ps_cursor_take(code, glance->instruction.length);
    return glance->instruction.operation != PS_OP_CALL && glance->instruction.operation != PS_OP_RETURN;
}

static struct ps_removal removal(uint64_t least, uint64_t most)
{
    return (struct ps_removal){(uint16_t)PS_MIN(least, UINT16_MAX), (uint16_t)PS_MIN(most, UINT16_MAX)};
}

struct ps_removal ps_removal_of_function(const struct ps_code *code, uint64_t rva, uint64_t end)
{
    const size_t first = ps_code_first_mark(code, rva), last = PS_MIN(first + GLANCE_MARKS, code->mark_count);
    for (const struct ps_mark *mark = code->marks + first; mark < code->marks + last && mark->rva < end;
         mark++) {
        if (mark->kind != PS_MARK_RETURN)
            continue;
        struct ps_buffer scratch = {0};
        struct ps_cursor operand = ps_image_read(code->image, code->image->base + mark->rva + 1,
                                                 mark->length == RETURN_N_BYTES ? 2 : 0, &scratch);
        const uint16_t bytes = ps_cursor_u16(&operand);
        ps_buffer_free(&scratch);
        return removal(bytes, bytes);
    }
    return PS_ANY_REMOVAL;
}

// A caller that stores its arguments in a fixed frame puts back at once what the callee removed.
struct ps_removal ps_removal_expected(const struct ps_image *image, struct ps_decoder *decoder, uint64_t va,
                                      uint64_t pushed)
{
    struct glance glance = start_glance(image, decoder, va);
    const struct ps_instruction *instruction = &glance.instruction;
    uint64_t subtracted = 0, pushed_after = 0;
    while (!subtracted && next(&glance) && instruction->operation != PS_OP_JUMP &&
           instruction->operation != PS_OP_POP) {
        pushed_after += instruction->operation == PS_OP_PUSH ? image->bits / 8 : 0;
        if (instruction->destination != PS_X86_STACK_POINTER)
            continue;
        if (instruction->operation != PS_OP_ADD || (int64_t)instruction->source.value >= 0)
            break;
        subtracted = PS_MIN(-instruction->source.value, UINT16_MAX);
    }
    ps_buffer_free(&glance.scratch);
    // Other systems align the stack before they push arguments, which looks the same.
    const bool is_exact = !pushed && !pushed_after && image->format == PS_IMAGE_PE;
    return removal(is_exact ? subtracted : 0, pushed + subtracted + pushed_after);
}

bool ps_moves_callers_stack(const struct ps_image *image, struct ps_decoder *decoder, uint64_t va)
{
    struct glance glance = start_glance(image, decoder, va);
    const struct ps_instruction *instruction = &glance.instruction;
    const struct ps_operand *source = &instruction->source;
    bool moves = false, has_own_frame = false;
    while (!moves && !has_own_frame && next(&glance)) {
        has_own_frame = instruction->operation == PS_OP_MOVE &&
                        instruction->destination == PS_X86_FRAME_POINTER &&
                        source->kind == PS_OPERAND_REGISTER && source->base == PS_X86_STACK_POINTER;
        moves = instruction->destination == PS_X86_STACK_POINTER && source->kind != PS_OPERAND_IMMEDIATE;
    }
    ps_buffer_free(&glance.scratch);
    return moves;
}
