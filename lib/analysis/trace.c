// Tracing the paths through a function.
#include "trace.h"

#include "profstream/base/alloc.h"
#include "profstream/base/memo.h"

enum { MOST_INSTRUCTIONS = 1 << 18 };
enum { ENTERED = PS_TRAIT_CALLED | PS_TRAIT_POINTED };

// After PS_HEIGHT_ZERO comes the place that the frame pointer has where a distant piece is entered.
enum { INHERITED_FP = 1, FIRST_INSTRUCTION = 2 };

struct list {
    uint32_t *items;
    size_t count, capacity;
};

struct tracer {
    struct ps_callees *callees;
    struct ps_unwind_tables *tables;
    const struct ps_code *code;
    const struct ps_functions *functions;
    struct ps_trace trace;
    uint64_t entry;
    struct ps_memo by_rva; // each instruction's index

    // What follows a call waits, since the call may not return, and another path then knows better.
    struct list pending, after_calls;

    struct ps_path_state body; // at the last call or indirect jump
    uint32_t indirect_jump;    // the first whose targets are unknown, or 0
};

void ps_trace_free(struct ps_trace *trace)
{
    free(trace->instructions);
    free(trace->constraints);
}

static void constrain(struct tracer *tracer, enum ps_constraint_kind kind, struct ps_stack_place from,
                      uint32_t to)
{
    struct ps_trace *trace = &tracer->trace;
    trace->constraints = ps_grow(trace->constraints, &trace->constraint_capacity, trace->constraint_count + 1,
                                 sizeof *trace->constraints);
    trace->constraints[trace->constraint_count++] =
        (struct ps_constraint){kind, from.unknown, to, from.difference};
}

static void anchor(struct tracer *tracer, enum ps_constraint_kind kind, uint32_t index)
{
    constrain(tracer, kind, (struct ps_stack_place){PS_HEIGHT_ZERO, 0}, index);
}

// Returns the index of the instruction at `rva`, and adds it to `list` if it is new.
static uint32_t reach(struct tracer *tracer, uint32_t rva, const struct ps_path_state *state,
                      struct list *list)
{
    struct ps_trace *trace = &tracer->trace;
    const uint32_t known = ps_memo_find(&tracer->by_rva, ps_hash_number(rva)), index = trace->count;
    if (known != PS_NO_ID)
        return known;
    ps_memo_add(&tracer->by_rva, ps_hash_number(rva), index);
    trace->instructions =
        ps_grow(trace->instructions, &trace->capacity, index + 1, sizeof *trace->instructions);
    trace->instructions[trace->count++] = (struct ps_traced){.rva = rva, .state = *state};
    list->items = ps_grow(list->items, &list->capacity, list->count + 1, sizeof *list->items);
    list->items[list->count++] = index;
    return index;
}

static const struct ps_function *function_starting(const struct tracer *tracer, uint64_t rva)
{
    return ps_functions_starting(tracer->functions, tracer->code->image->base + rva);
}

// The map of a part does not know what leads to a function from outside. The tables show whether it starts
// without a frame, as one that is called does.
static uint8_t traits_of_start(const struct tracer *tracer, uint64_t rva)
{
    const uint8_t traits = ps_code_traits(tracer->code, rva);
    if (tracer->code->is_whole)
        return traits;
    const struct ps_frame_rule rule = ps_unwind_tables_rule(tracer->tables, tracer->code->image->base + rva);
    if (rule.kind == PS_RULE_CALLER)
        return rule.has_height && rule.likely == 0 ? PS_TRAIT_CALLED : PS_TRAIT_BRANCHED;
    return traits & (PS_TRAIT_BRANCHED | PS_TRAIT_CASE) ? traits : PS_TRAIT_CALLED;
}

static bool starts_other_function(const struct tracer *tracer, uint64_t rva)
{
    const bool may_start = ps_code_traits(tracer->code, rva) & ENTERED || !tracer->code->is_whole;
    const struct ps_function *function = may_start ? function_starting(tracer, rva) : NULL;
    return function && !function->owner && rva != tracer->entry && traits_of_start(tracer, rva) & ENTERED;
}

static bool is_in_other_part(const struct tracer *tracer, uint32_t rva)
{
    return !tracer->code->is_whole && !ps_code_section_at(tracer->code, rva);
}

// The tables give the height where the jump lands. Code that they leave out is most likely a stub or a leaf.
static void leave_part(struct tracer *tracer, uint32_t index, uint32_t target)
{
    const struct ps_frame_rule rule =
        ps_unwind_tables_rule(tracer->tables, tracer->code->image->base + target);
    if (rule.has_height)
        constrain(tracer, PS_CONSTRAINT_EXIT, (struct ps_stack_place){PS_HEIGHT_ZERO, (int32_t)rule.likely},
                  index);
    else if (!rule.has_fp)
        anchor(tracer, PS_CONSTRAINT_UNSURE, index);
}

static void follow_jump(struct tracer *tracer, uint32_t index, const struct ps_path_state *state)
{
    const struct ps_code *code = tracer->code;
    const uint32_t rva = tracer->trace.instructions[index].rva;
    const struct ps_mark *mark = &code->marks[ps_code_first_mark(code, rva)];
    if (mark == code->marks + code->mark_count || mark->rva != rva)
        return;
    if (mark->kind == PS_MARK_JUMP_SLOT)
        anchor(tracer, PS_CONSTRAINT_EXIT, index);
    if (mark->kind == PS_MARK_JUMP_INDIRECT && !tracer->indirect_jump &&
        !(mark->flags & PS_MARK_RESTORES_LAST)) {
        tracer->indirect_jump = index;
        tracer->body = *state;
    }
    size_t count = 0;
    const uint32_t *targets = ps_code_targets(code, mark, &count);
    // A table that no comparison guards may have been read too far.
    const bool is_sure = mark->kind != PS_MARK_SWITCH || code->switches[mark->target].is_bounded;
    for (size_t i = 0; i < count; i++) {
        if (is_in_other_part(tracer, targets[i]))
            leave_part(tracer, index, targets[i]);
        else if (starts_other_function(tracer, targets[i]))
            anchor(tracer, is_sure ? PS_CONSTRAINT_EXIT : PS_CONSTRAINT_UNSURE, index);
        else
            constrain(tracer, is_sure ? PS_CONSTRAINT_INSTRUCTION : PS_CONSTRAINT_AFTER_CALL,
                      (struct ps_stack_place){index, 0}, reach(tracer, targets[i], state, &tracer->pending));
    }
}

// A function that ends in a call has no instruction after it, but another function or padding.
static bool ends_function(const struct tracer *tracer, uint32_t next_rva)
{
    const uint64_t next = tracer->code->image->base + next_rva;
    return function_starting(tracer, next_rva) ||
           (ps_functions_at(tracer->functions, next - 1) && !ps_functions_at(tracer->functions, next));
}

static void go_on(struct tracer *tracer, uint32_t index, const struct ps_instruction *instruction,
                  struct ps_path_state *state)
{
    const uint32_t rva = tracer->trace.instructions[index].rva, next_rva = rva + instruction->length;
    const bool is_call = instruction->operation == PS_OP_CALL;
    const struct ps_stack_effect effect =
        ps_stack_effect_of(tracer->callees, instruction, tracer->code->image->base + rva, index, state);
    if (is_in_other_part(tracer, next_rva) ||
        (is_call ? ends_function(tracer, next_rva) : starts_other_function(tracer, next_rva)))
        return;
    const uint32_t next = reach(tracer, next_rva, state, is_call ? &tracer->after_calls : &tracer->pending);
    if (effect.is_known)
        constrain(tracer, effect.kind, effect.place, next);
    if (is_call && !tracer->indirect_jump && state->fp_use != PS_FP_IS_CALLERS)
        tracer->body = *state;
    if (is_call && instruction->source.kind != PS_OPERAND_IMMEDIATE) {
        tracer->trace.instructions[index].is_indirect_call = true;
        tracer->trace.instructions[index].next = next;
    }
}

static void visit(struct tracer *tracer, uint32_t index)
{
    struct ps_traced *traced = &tracer->trace.instructions[index];
    struct ps_path_state state = traced->state;
    struct ps_instruction instruction;
    if ((ps_code_traits(tracer->code, traced->rva) & PS_TRAIT_DATA) ||
        !ps_code_read(&tracer->callees->reader, tracer->code->image->base + traced->rva, &instruction))
        return;
    traced->length = instruction.length;
    const enum ps_operation operation = instruction.operation;
    if (operation == PS_OP_RETURN)
        anchor(tracer, PS_CONSTRAINT_EXIT, index);
    else if (operation == PS_OP_JUMP || operation == PS_OP_BRANCH)
        follow_jump(tracer, index, &state);
    if (operation != PS_OP_RETURN && operation != PS_OP_JUMP && operation != PS_OP_HALT &&
        operation != PS_OP_BREAKPOINT)
        go_on(tracer, index, &instruction, &state);
}

// Traces all that `rva` leads to, and returns its index.
static uint32_t trace_from(struct tracer *tracer, uint32_t rva, struct ps_path_state state)
{
    const uint32_t first = reach(tracer, rva, &state, &tracer->pending);
    while (tracer->trace.count < MOST_INSTRUCTIONS && tracer->pending.count + tracer->after_calls.count > 0) {
        struct list *list = tracer->pending.count > 0 ? &tracer->pending : &tracer->after_calls;
        visit(tracer, list->items[--list->count]);
    }
    return first;
}

static void trace_entry(struct tracer *tracer, const struct ps_function *function)
{
    const uint32_t rva = (uint32_t)(function->start - tracer->code->image->base);
    const uint8_t traits = traits_of_start(tracer, rva);
    tracer->entry = rva;
    // A piece that is only branched to runs in the frame of the function that it belongs to.
    if ((traits & (PS_TRAIT_BRANCHED | PS_TRAIT_CASE)) && !(traits & ENTERED)) {
        tracer->body = (struct ps_path_state){.fp_use = PS_FP_IS_IN_FRAME, .fp = {INHERITED_FP, 0}};
        trace_from(tracer, rva, tracer->body);
        return;
    }
    const uint32_t first = trace_from(tracer, rva, (struct ps_path_state){0});
    anchor(tracer, traits & ENTERED ? PS_CONSTRAINT_ENTRY : PS_CONSTRAINT_UNSURE, first);
}

// No path that we know leads to an exception's handler, or to the cases of an unusual switch. Their heights
// follow from where they lead.
static void trace_unreached(struct tracer *tracer, const struct ps_function *function)
{
    const uint64_t base = tracer->code->image->base;
    const uint64_t end = function->start + function->size - base;
    for (uint32_t rva = (uint32_t)(function->start - base);
         rva < end && tracer->trace.count < MOST_INSTRUCTIONS; rva++) {
        if (!(ps_code_traits(tracer->code, rva) & PS_TRAIT_INSTRUCTION) ||
            ps_memo_find(&tracer->by_rva, ps_hash_number(rva)) != PS_NO_ID)
            continue;
        const uint32_t first = trace_from(tracer, rva, tracer->body);
        if (tracer->indirect_jump)
            constrain(tracer, PS_CONSTRAINT_UNSURE, (struct ps_stack_place){tracer->indirect_jump, 0}, first);
    }
}

struct ps_trace ps_trace_function(struct ps_callees *callees, struct ps_unwind_tables *tables,
                                  const struct ps_function *function)
{
    const struct ps_image_part *part = ps_analysis_part_at(callees->analysis, function->start);
    struct tracer tracer = {callees, tables, part->code, .functions = &part->functions};
    tracer.trace.instructions = ps_alloc(FIRST_INSTRUCTION, sizeof *tracer.trace.instructions);
    tracer.trace.capacity = tracer.trace.count = FIRST_INSTRUCTION;
    trace_entry(&tracer, ps_analysis_whole(callees->analysis, function));
    trace_unreached(&tracer, function);
    ps_memo_free(&tracer.by_rva);
    free(tracer.pending.items);
    free(tracer.after_calls.items);
    return tracer.trace;
}
