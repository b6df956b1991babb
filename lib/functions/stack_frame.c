// Following the stack pointer through a function, along every path from its start.
#include "profstream/stack_frame.h"

#include "profstream/alloc.h"
#include "profstream/rank.h"
#include "profstream/x86.h"

enum { MAX_FUNCTION_BYTES = 1 << 20, MAX_FRAME_BYTES = 1 << 24, MAX_ARGUMENT_BYTES = 64, PROBE_BYTES = 128 };

// The frame from `offset` in the function up to the next change.
struct change {
    uint32_t offset;
    struct ps_stack_frame frame;
};

struct changes {
    struct change *items;
    size_t count;
};

struct ps_stack_frames {
    const struct ps_code *code;
    const struct ps_functions *table;
    struct ps_decoder *decoder;
    struct changes *of_function;
};

struct state {
    uint32_t offset;
    int64_t size, slack, loose;
    int64_t pushed; // since the last call: perhaps its arguments
    bool follows_call, is_known;
};

struct trace {
    const struct ps_stack_frames *frames;
    uint64_t rva;
    struct ps_cursor bytes;
    bool *is_seen;
    struct state *pending; // paths to follow: those after a call that may not return wait at the bottom
    size_t pending_count, pending_capacity, doubtful_count;
    struct changes changes;
    size_t change_capacity;
};

struct ps_stack_frames *ps_stack_frames_create(const struct ps_code *code, const struct ps_functions *table)
{
    struct ps_stack_frames *frames = ps_alloc(1, sizeof *frames);
    *frames = (struct ps_stack_frames){code, table, ps_decoder_create(code->image->bits),
                                       ps_alloc(table->count, sizeof *frames->of_function)};
    return frames;
}

void ps_stack_frames_destroy(struct ps_stack_frames *frames)
{
    if (!frames)
        return;
    for (size_t i = 0; i < frames->table->count; i++)
        free(frames->of_function[i].items);
    free(frames->of_function);
    ps_decoder_destroy(frames->decoder);
    free(frames);
}

static void add_path(struct trace *trace, struct state state, uint64_t offset, bool is_doubtful)
{
    if (offset >= trace->bytes.size || trace->is_seen[offset])
        return;
    state.offset = (uint32_t)offset;
    trace->pending =
        ps_grow(trace->pending, &trace->pending_capacity, trace->pending_count + 1, sizeof state);
    trace->pending[trace->pending_count] = state;
    if (is_doubtful)
        trace->pending[trace->pending_count] = trace->pending[trace->doubtful_count];
    trace->pending_count++;
    if (is_doubtful)
        trace->pending[trace->doubtful_count++] = state;
}

static struct ps_stack_frame frame_of(const struct state *state)
{
    if (!state->is_known || state->size < 0 || state->size > MAX_FRAME_BYTES || state->slack > UINT16_MAX)
        return (struct ps_stack_frame){0};
    return (struct ps_stack_frame){(uint32_t)state->size, (uint16_t)state->slack,
                                   (uint16_t)PS_MIN(PS_MIN(state->loose, state->size), UINT16_MAX), true};
}

static void note_change(struct trace *trace, const struct state *state, bool starts_path)
{
    struct changes *changes = &trace->changes;
    const struct change change = {state->offset, frame_of(state)};
    const struct ps_stack_frame *last = starts_path ? NULL : &changes->items[changes->count - 1].frame;
    if (last && last->size == change.frame.size && last->slack == change.frame.slack &&
        last->loose == change.frame.loose && last->is_known == change.frame.is_known)
        return;
    changes->items = ps_grow(changes->items, &trace->change_capacity, changes->count + 1, sizeof change);
    changes->items[changes->count++] = change;
}

// Helpers such as __chkstk and __SEH_prolog build their caller's frame: they return with the stack pointer
// moved.
static bool moves_callers_stack(const struct ps_stack_frames *frames, uint64_t va)
{
    struct ps_buffer scratch = {0};
    const struct ps_cursor code = ps_image_read(frames->code->image, va, PROBE_BYTES, &scratch);
    struct ps_instruction instruction;
    bool moves = false, has_frame = false;
    for (size_t at = 0;
         at < code.size && ps_decode(frames->decoder, code.bytes + at, code.size - at, va + at, &instruction);
         at += instruction.length) {
        const enum ps_operation operation = instruction.operation;
        if (operation == PS_OP_CALL || operation == PS_OP_RETURN || has_frame)
            break;
        has_frame = operation == PS_OP_MOVE && instruction.destination == PS_X86_FRAME_POINTER &&
                    instruction.source.kind == PS_OPERAND_REGISTER &&
                    instruction.source.base == PS_X86_STACK_POINTER;
        moves |= instruction.destination == PS_X86_STACK_POINTER &&
                 instruction.source.kind != PS_OPERAND_IMMEDIATE;
    }
    ps_buffer_free(&scratch);
    return moves;
}

static void apply_call(const struct trace *trace, struct state *state,
                       const struct ps_instruction *instruction)
{
    const struct ps_image *image = trace->frames->code->image;
    if (instruction->source.kind == PS_OPERAND_IMMEDIATE) {
        if (instruction->source.value == image->base + trace->rva + state->offset + instruction->length)
            state->size += image->bits / 8;
        else if (state->loose == 0 && moves_callers_stack(trace->frames, instruction->source.value))
            state->is_known = false;
    }
    // On 32-bit Windows a callee may remove its own arguments, and the call does not show it.
    if (image->bits == 32 && image->format == PS_IMAGE_PE)
        state->slack += PS_MIN(state->pushed, MAX_ARGUMENT_BYTES);
    state->pushed = 0;
}

static void apply_sum(const struct trace *trace, struct state *state, int64_t added)
{
    // GCC puts back at once what such a callee removed.
    const struct ps_image *image = trace->frames->code->image;
    const bool may_restore =
        image->bits == 32 && state->follows_call && added < 0 && added >= -MAX_ARGUMENT_BYTES;
    state->is_known &= added < MAX_FRAME_BYTES && added > -MAX_FRAME_BYTES;
    if (!state->is_known)
        return;
    state->size -= added;
    if (may_restore)
        state->slack -= added;
    else if (added > 0)
        state->slack -= PS_MIN(state->slack, added);
    if (added < 0 && !may_restore)
        state->loose -= added;
    state->loose = PS_MIN(state->loose, state->size);
    state->pushed = 0;
}

static void apply_stack_write(const struct trace *trace, struct state *state,
                              const struct ps_instruction *instruction)
{
    const struct ps_operand *source = &instruction->source;
    const bool is_immediate = source->kind == PS_OPERAND_IMMEDIATE;
    if (instruction->operation == PS_OP_ADD && is_immediate) {
        apply_sum(trace, state, (int64_t)source->value);
    } else if (instruction->operation == PS_OP_ALIGN && -source->value <= UINT8_MAX + 1) {
        const int64_t most = PS_MAX((int64_t)-source->value - trace->frames->code->image->bits / 8, 0);
        state->size += most;
        state->slack += most;
        state->loose += most;
    } else {
        state->is_known = false;
    }
}

static void apply(const struct trace *trace, struct state *state, const struct ps_instruction *instruction)
{
    const int64_t word = trace->frames->code->image->bits / 8;
    const enum ps_operation operation = instruction->operation;
    if (operation == PS_OP_PUSH || operation == PS_OP_POP) {
        state->size += operation == PS_OP_PUSH ? word : -word;
        state->pushed = operation == PS_OP_PUSH ? state->pushed + word : 0;
    } else if (operation == PS_OP_LEAVE) {
        state->is_known = false;
    } else if (operation == PS_OP_CALL) {
        apply_call(trace, state, instruction);
    } else if (instruction->destination == PS_X86_STACK_POINTER) {
        apply_stack_write(trace, state, instruction);
    }
    state->follows_call = operation == PS_OP_CALL || (state->follows_call && operation != PS_OP_PUSH &&
                                                      instruction->destination != PS_X86_STACK_POINTER);
}

// Queues the paths that the instruction opens, and says whether this one goes on.
static bool branch(struct trace *trace, const struct state *state, const struct ps_instruction *instruction)
{
    const struct ps_code *code = trace->frames->code;
    const enum ps_operation operation = instruction->operation;
    const uint64_t rva = trace->rva + state->offset;
    if (operation == PS_OP_JUMP || operation == PS_OP_BRANCH) {
        const size_t mark = ps_code_first_mark(code, rva);
        size_t count = 0;
        const uint32_t *targets = mark < code->mark_count && code->marks[mark].rva == rva
                                      ? ps_code_targets(code, &code->marks[mark], &count)
                                      : NULL;
        for (size_t i = 0; i < count; i++)
            add_path(trace, *state, targets[i] - trace->rva, false);
    }
    if (operation == PS_OP_CALL)
        add_path(trace, *state, (uint64_t)state->offset + instruction->length, true);
    return operation != PS_OP_JUMP && operation != PS_OP_CALL && operation != PS_OP_RETURN &&
           operation != PS_OP_HALT;
}

static void follow_path(struct trace *trace, struct state state)
{
    const struct ps_cursor bytes = trace->bytes;
    struct ps_instruction instruction;
    for (bool starts = true; state.offset < bytes.size && !trace->is_seen[state.offset]; starts = false) {
        if (!ps_decode(trace->frames->decoder, bytes.bytes + state.offset, bytes.size - state.offset,
                       trace->frames->code->image->base + trace->rva + state.offset, &instruction))
            return;
        memset(trace->is_seen + state.offset, true, instruction.length);
        note_change(trace, &state, starts);
        apply(trace, &state, &instruction);
        if (!branch(trace, &state, &instruction))
            return;
        state.offset += instruction.length;
    }
}

static int compare_changes(const void *a, const void *b)
{
    return PS_COMPARE(((const struct change *)a)->offset, ((const struct change *)b)->offset);
}

static struct changes trace_function(const struct ps_stack_frames *frames, const struct ps_function *function)
{
    const uint64_t size =
        PS_MIN(ps_functions_end(frames->table, function) - function->start, MAX_FUNCTION_BYTES);
    struct ps_buffer scratch = {0};
    struct trace trace = {frames, function->start - frames->code->image->base,
                          ps_image_read(frames->code->image, function->start, (size_t)size, &scratch),
                          .is_seen = ps_alloc((size_t)size + 1, sizeof(bool))};
    // A piece that is only jumped to runs in the frame of the function that it belongs to.
    const uint8_t traits = ps_code_traits(frames->code, trace.rva);
    const bool is_piece = (traits & PS_TRAIT_BRANCHED) && !(traits & (PS_TRAIT_CALLED | PS_TRAIT_POINTED));
    add_path(&trace, (struct state){.is_known = !is_piece && !function->owner}, 0, false);
    while (trace.pending_count > 0) {
        trace.doubtful_count = PS_MIN(trace.doubtful_count, trace.pending_count - 1);
        follow_path(&trace, trace.pending[--trace.pending_count]);
    }
    // Code that no path reached, such as an exception handler, is in a frame that we do not know.
    for (uint32_t offset = 0; offset <= trace.bytes.size; offset++)
        if (!trace.is_seen[offset] && (offset == 0 || trace.is_seen[offset - 1]))
            note_change(&trace, &(struct state){.offset = offset}, true);
    ps_sort(trace.changes.items, trace.changes.count, sizeof *trace.changes.items, compare_changes);
    free(trace.pending);
    free(trace.is_seen);
    ps_buffer_free(&scratch);
    return trace.changes;
}

struct ps_stack_frame ps_stack_frame_at(struct ps_stack_frames *frames, uint32_t function, uint64_t va)
{
    struct changes *changes = &frames->of_function[function];
    if (!changes->items)
        *changes = trace_function(frames, &frames->table->items[function]);
    const size_t rank =
        PS_RANK(changes->items, changes->count, offset, va - frames->table->items[function].start);
    return rank ? changes->items[rank - 1].frame : (struct ps_stack_frame){0};
}
