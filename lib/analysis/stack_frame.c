// Following the stack pointer through a function, along every path from its start.
#include "profstream/analysis/stack_frame.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"
#include "profstream/x86/decode.h"

enum { MAX_FUNCTION_BYTES = 1 << 20, MAX_FRAME_BYTES = 1 << 24 };

// The frame from `offset` in the function up to the next change.
struct change {
    uint32_t offset;
    struct ps_stack_frame frame;
};

struct changes {
    struct change *items;
    size_t count;
    struct ps_removal removes;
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
    int64_t misalignment; // the part of the slack that aligning the stack caused
    int64_t pushed;       // the most bytes of arguments that can be on the stack
    int64_t owed;         // what the last callee may have removed, until the stack pointer next moves
    bool has_called, is_known;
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

static struct ps_removal expected_removal(const struct trace *trace, const struct state *state,
                                          const struct ps_instruction *call)
{
    const struct ps_image *image = trace->frames->code->image;
    const uint64_t va = image->base + trace->rva + state->offset + call->length;
    return image->bits == 64 || !state->is_known
               ? PS_ANY_REMOVAL
               : ps_removal_expected(image, trace->frames->decoder, va, (uint64_t)state->pushed);
}

static struct ps_stack_frame frame_of(const struct state *state)
{
    struct ps_stack_frame frame = {.expects = PS_ANY_REMOVAL};
    frame.is_known =
        state->is_known && state->size >= 0 && state->size <= MAX_FRAME_BYTES && state->slack <= UINT16_MAX;
    if (frame.is_known) {
        frame.size = (uint32_t)state->size;
        frame.slack = (uint16_t)PS_MIN(state->slack, state->size);
        frame.loose = (uint16_t)PS_MIN(PS_MIN(state->loose, state->size), UINT16_MAX);
    }
    return frame;
}

static bool are_equal(const struct ps_stack_frame *a, const struct ps_stack_frame *b)
{
    return a->size == b->size && a->slack == b->slack && a->loose == b->loose && a->is_known == b->is_known &&
           a->expects.least == b->expects.least && a->expects.most == b->expects.most;
}

static void note_change(struct trace *trace, struct change change, bool starts_path)
{
    struct changes *changes = &trace->changes;
    if (!starts_path && are_equal(&change.frame, &changes->items[changes->count - 1].frame))
        return;
    changes->items = ps_grow(changes->items, &trace->change_capacity, changes->count + 1, sizeof change);
    changes->items[changes->count++] = change;
}

static struct ps_removal removal_at(const struct ps_stack_frames *frames, uint64_t va)
{
    const struct ps_function *function = ps_functions_at(frames->table, va);
    const uint64_t base = frames->code->image->base;
    return function ? ps_removal_of_function(frames->code, va - base,
                                             ps_functions_end(frames->table, function) - base)
                    : PS_ANY_REMOVAL;
}

static void apply_call(const struct trace *trace, struct state *state,
                       const struct ps_instruction *instruction)
{
    const struct ps_stack_frames *frames = trace->frames;
    const struct ps_image *image = frames->code->image;
    const uint64_t target = instruction->source.kind == PS_OPERAND_IMMEDIATE ? instruction->source.value : 0;
    if (target == image->base + trace->rva + state->offset + instruction->length) {
        state->size += image->bits / 8;
        return;
    }
    if (target && state->loose == 0 && ps_moves_callers_stack(image, frames->decoder, target))
        state->is_known = false;
    struct ps_removal removal = image->bits == 64 ? (struct ps_removal){0} : removal_at(frames, target);
    if (removal.least != removal.most)
        removal = expected_removal(trace, state, instruction);
    state->size -= removal.least;
    state->slack += removal.most - removal.least;
    state->pushed -= PS_MIN(state->pushed, removal.least);
    state->owed = removal.most;
}

static void apply_sum(struct state *state, int64_t added)
{
    state->is_known &= added < MAX_FRAME_BYTES && added > -MAX_FRAME_BYTES;
    if (!state->is_known)
        return;
    // What only puts back a callee's arguments was written a moment ago.
    const bool reserves = -added > state->owed;
    state->size -= added;
    state->loose = PS_MIN(state->loose - (reserves ? added : 0), state->size);
    // Arguments that the caller removes, the callee did not.
    state->pushed -= PS_MIN(state->pushed, PS_MAX(added, 0));
    state->slack = added > 0 ? PS_MAX(state->slack - added, state->misalignment) : state->slack;
    if (reserves && !state->has_called)
        state->pushed = 0;
}

static void apply_stack_write(const struct trace *trace, struct state *state,
                              const struct ps_instruction *instruction)
{
    const struct ps_operand *source = &instruction->source;
    const bool is_immediate = source->kind == PS_OPERAND_IMMEDIATE;
    if (instruction->operation == PS_OP_ADD && is_immediate) {
        apply_sum(state, (int64_t)source->value);
    } else if (instruction->operation == PS_OP_ALIGN && -source->value <= UINT8_MAX + 1) {
        const int64_t most = PS_MAX((int64_t)-source->value - trace->frames->code->image->bits / 8, 0);
        state->size += most;
        state->slack += most;
        state->misalignment += most;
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
        state->pushed = PS_MAX(state->pushed + (operation == PS_OP_PUSH ? word : -word), 0);
    } else if (operation == PS_OP_LEAVE) {
        state->is_known = false;
    } else if (operation == PS_OP_CALL) {
        apply_call(trace, state, instruction);
    } else if (instruction->destination == PS_X86_STACK_POINTER) {
        apply_stack_write(trace, state, instruction);
    }
    if (operation == PS_OP_PUSH || instruction->destination == PS_X86_STACK_POINTER)
        state->owed = 0;
    state->has_called |= operation == PS_OP_CALL;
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
        struct change change = {state.offset, frame_of(&state)};
        if (instruction.operation == PS_OP_CALL && instruction.source.kind != PS_OPERAND_IMMEDIATE)
            change.frame.expects = expected_removal(trace, &state, &instruction);
        note_change(trace, change, starts);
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
            note_change(&trace, (struct change){offset, frame_of(&(struct state){0})}, true);
    ps_sort(trace.changes.items, trace.changes.count, sizeof *trace.changes.items, compare_changes);
    trace.changes.removes = removal_at(frames, function->start);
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
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): offset 0 always has a change
    struct ps_stack_frame frame = changes->items[rank - 1].frame;
    frame.removes = changes->removes;
    return frame;
}
