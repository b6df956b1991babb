// Following generated code to its return, or round its loop.
//
// The walk takes both ways at each branch, passes over calls, and keeps track of the stack and frame
// pointers. At a return, the stack pointer shows where the return address was all along.
#include "profstream/x86/flow.h"

#include "profstream/base/alloc.h"
#include "profstream/base/map.h"
#include "profstream/x86/decode.h"

enum { MOST_STEPS = 2048, CHUNK_BYTES = 1024, MOST_CHUNKS_BACK = 8 };

// A place on the stack, measured from what a register held at the first instruction.
struct place {
    enum { UNKNOWN, FROM_SP, FROM_FP } origin;
    int64_t offset;
};

struct registers {
    struct place sp, fp;
    struct place fp_source; // the slot that the frame pointer was last loaded from
    bool has_pushed;        // since the last call
};

struct step {
    struct registers before;
    uint32_t next, target; // ids of steps, or PS_NO_ID
    bool leads_back;       // to the first
};

struct chunk {
    size_t size;
    uint8_t bytes[CHUNK_BYTES + PS_X86_LONGEST];
};

struct walk {
    const struct ps_flow_source *source;
    struct ps_decoder *decoder;
    struct ps_map *chunks, *steps; // by address
    uint32_t pending[MOST_STEPS], pending_count;
};

static struct step *step_of(const struct walk *walk, uint32_t id)
{
    return ps_map_value(walk->steps, id);
}

static uint64_t address_of(const struct walk *walk, uint32_t id)
{
    return *(const uint64_t *)ps_map_key_struct(walk->steps, id);
}

static const struct chunk *chunk_at(struct walk *walk, uint64_t address)
{
    const uint64_t start = address - address % CHUNK_BYTES;
    bool is_new = false;
    struct chunk *chunk = ps_map_value(walk->chunks, ps_map_add(walk->chunks, PS_KEY(start), &is_new));
    if (is_new)
        chunk->size = walk->source->read(walk->source->context, start, chunk->bytes, sizeof chunk->bytes);
    return chunk;
}

static bool decode(struct walk *walk, uint64_t address, struct ps_instruction *instruction)
{
    const struct chunk *chunk = chunk_at(walk, address);
    const uint64_t at = address % CHUNK_BYTES;
    return at < chunk->size &&
           ps_decode(walk->decoder, chunk->bytes + at, chunk->size - at, address, instruction);
}

static uint32_t reach(struct walk *walk, uint64_t address, struct registers registers)
{
    if (ps_map_count(walk->steps) == MOST_STEPS)
        return ps_map_find(walk->steps, PS_KEY(address));
    bool is_new = false;
    const uint32_t id = ps_map_add(walk->steps, PS_KEY(address), &is_new);
    if (is_new) {
        *step_of(walk, id) = (struct step){registers, PS_NO_ID, PS_NO_ID, false};
        walk->pending[walk->pending_count++] = id;
    }
    return id;
}

// The lowest address goes first. Calls that never return lie at a function's end,
// and another function follows.
static uint32_t take_pending(struct walk *walk)
{
    uint32_t *lowest = walk->pending;
    for (uint32_t *id = lowest; id < walk->pending + walk->pending_count; id++)
        if (address_of(walk, *id) < address_of(walk, *lowest))
            lowest = id;
    const uint32_t taken = *lowest;
    *lowest = walk->pending[--walk->pending_count];
    return taken;
}

static struct place place_in(const struct registers *registers, uint8_t number, uint64_t displacement)
{
    if (number != PS_X86_STACK_POINTER && number != PS_X86_FRAME_POINTER)
        return (struct place){0};
    const struct place held = number == PS_X86_STACK_POINTER ? registers->sp : registers->fp;
    return (struct place){held.origin, held.offset + (int32_t)displacement};
}

static void assign(struct registers *registers, const struct ps_instruction *instruction)
{
    const struct ps_operand *source = &instruction->source;
    const bool is_slot = source->kind == PS_OPERAND_MEMORY && source->index == PS_X86_NO_REGISTER;
    struct place value = {0}, slot = {0};
    if (instruction->operation == PS_OP_MOVE && source->kind == PS_OPERAND_REGISTER)
        value = place_in(registers, source->base, 0);
    else if (instruction->operation == PS_OP_MOVE && is_slot)
        slot = place_in(registers, source->base, source->value);
    else if (instruction->operation == PS_OP_LOAD_ADDRESS && is_slot)
        value = place_in(registers, source->base, source->value);
    else if (instruction->operation == PS_OP_ADD && source->kind == PS_OPERAND_IMMEDIATE)
        value = place_in(registers, instruction->destination, source->value);
    else if (instruction->operation == PS_OP_POP)
        slot = registers->sp;
    if (instruction->destination == PS_X86_STACK_POINTER) {
        registers->sp = value;
    } else if (instruction->destination == PS_X86_FRAME_POINTER) {
        registers->fp = value;
        registers->fp_source = slot;
    }
}

static struct registers run(struct registers registers, const struct ps_instruction *instruction,
                            uint32_t bits)
{
    const int64_t word = bits / 8;
    switch (instruction->operation) {
    case PS_OP_PUSH:
        registers.sp.offset -= word;
        registers.has_pushed = true;
        return registers;
    case PS_OP_CALL:
        // A 32-bit callee may remove its arguments.
        if (bits == 32 && registers.has_pushed)
            registers.sp.origin = UNKNOWN;
        registers.has_pushed = false;
        return registers;
    case PS_OP_MOVE_STACK:
        registers.sp.offset += (int32_t)instruction->source.value;
        return registers;
    case PS_OP_LEAVE:
        return (struct registers){{registers.fp.origin, registers.fp.offset + word},
                                  .fp_source = registers.fp};
    case PS_OP_ENTER:
        return (struct registers){0};
    default:
        assign(&registers, instruction);
        registers.sp.offset += instruction->operation == PS_OP_POP ? word : 0;
        return registers;
    }
}

static struct ps_frame_rule rule_at_return(const struct registers *registers)
{
    const struct place sp = registers->sp, source = registers->fp_source;
    if (sp.origin == UNKNOWN || sp.offset < 0 || sp.offset > PS_MAX_FRAME_BYTES)
        return (struct ps_frame_rule){0};
    struct ps_frame_rule rule = {.kind = PS_RULE_CALLER};
    if (sp.origin == FROM_SP) {
        ps_frame_rule_set_height(&rule, (uint32_t)sp.offset);
    } else {
        rule.has_fp = true;
        rule.above_fp = (int32_t)sp.offset;
    }
    if (source.origin == sp.origin && source.offset < sp.offset) {
        rule.callers_fp = PS_FP_ON_STACK;
        rule.callers_fp_at = (int32_t)(source.offset - sp.offset);
    } else if (registers->fp.origin == FROM_FP && registers->fp.offset == 0) {
        rule.callers_fp = PS_FP_IN_REGISTER;
    }
    return rule;
}

// Returns the step at `goal`, or if that is 0 the step of the first return that is met; or PS_NO_ID.
static uint32_t walk_from(struct walk *walk, uint64_t start, uint64_t goal)
{
    ps_map_clear(walk->steps);
    walk->pending_count = 0;
    reach(walk, start, (struct registers){.sp = {FROM_SP, 0}, .fp = {FROM_FP, 0}});
    while (walk->pending_count > 0) {
        const uint32_t id = take_pending(walk);
        const uint64_t address = address_of(walk, id);
        struct ps_instruction instruction;
        if (!decode(walk, address, &instruction))
            continue;
        const enum ps_operation operation = instruction.operation;
        if (goal ? address == goal : operation == PS_OP_RETURN)
            return id;
        const struct registers after = run(step_of(walk, id)->before, &instruction, walk->source->bits);
        uint32_t next = PS_NO_ID, target = PS_NO_ID;
        if (operation != PS_OP_JUMP && operation != PS_OP_RETURN && operation != PS_OP_HALT &&
            operation != PS_OP_BREAKPOINT)
            next = reach(walk, address + instruction.length, after);
        if ((operation == PS_OP_JUMP || operation == PS_OP_BRANCH) &&
            instruction.source.kind == PS_OPERAND_IMMEDIATE)
            target = reach(walk, instruction.source.value, after);
        step_of(walk, id)->next = next;
        step_of(walk, id)->target = target;
    }
    return PS_NO_ID;
}

static bool leads_back(const struct walk *walk, uint32_t id)
{
    return id == 0 || (id != PS_NO_ID && step_of(walk, id)->leads_back);
}

// A trace and the side traces that jump back to it are one loop. Its highest piece stands for it, since
// LuaJIT puts each new trace below the older ones.
static uint32_t find_end_of_loop(const struct walk *walk)
{
    uint32_t last = 0;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (uint32_t id = ps_map_count(walk->steps); id-- > 1;) {
            struct step *step = step_of(walk, id);
            if (step->leads_back || !(leads_back(walk, step->next) || leads_back(walk, step->target)))
                continue;
            step->leads_back = has_grown = true;
            last = address_of(walk, id) > address_of(walk, last) ? id : last;
        }
    }
    while (step_of(walk, last)->next != PS_NO_ID)
        last = step_of(walk, last)->next;
    return last;
}

// Returns the nearest `push fp; mov fp, sp` at or before the address, or 0.
static uint64_t find_prologue(struct walk *walk, uint64_t address)
{
    enum { PUSH_FP = 0x55 };
    for (int count = 0; count < MOST_CHUNKS_BACK; count++) {
        const uint64_t start = address - address % CHUNK_BYTES;
        // Decoding may read another chunk, which moves this one.
        const struct chunk chunk = *chunk_at(walk, start);
        for (size_t at = PS_MIN(address - start + 1, chunk.size); at-- > 0;) {
            struct ps_instruction next;
            if (chunk.bytes[at] == PUSH_FP && decode(walk, start + at + 1, &next) &&
                next.operation == PS_OP_MOVE && next.destination == PS_X86_FRAME_POINTER &&
                next.source.kind == PS_OPERAND_REGISTER && next.source.base == PS_X86_STACK_POINTER)
                return start + at;
        }
        address = start - 1;
    }
    return 0;
}

// The way in from a prologue shows the frame where there is no return. It also shows the frame's size, which
// serves where the frame pointer is lost on the way out to it.
static void read_prologue(struct walk *walk, uint64_t address, struct ps_frame_rule *rule)
{
    const int32_t word = (int32_t)walk->source->bits / 8;
    const uint64_t prologue = find_prologue(walk, address);
    const uint32_t id = prologue ? walk_from(walk, prologue, address) : PS_NO_ID;
    if (id == PS_NO_ID)
        return;
    const struct place sp = step_of(walk, id)->before.sp, fp = step_of(walk, id)->before.fp;
    if (fp.origin != FROM_SP || fp.offset != -word)
        return;
    *rule = (struct ps_frame_rule){PS_RULE_CALLER, .has_fp = true, .above_fp = word,
                                   .callers_fp = PS_FP_ON_STACK, .callers_fp_at = -word};
    if (sp.origin == FROM_SP && sp.offset < 0 && -sp.offset <= PS_MAX_FRAME_BYTES)
        ps_frame_rule_set_height(rule, (uint32_t)-sp.offset);
}

struct ps_flow ps_follow_flow(const struct ps_flow_source *source, uint64_t address)
{
    struct walk walk = {source, ps_decoder_of_thread(source->bits), ps_map_create(sizeof(struct chunk)),
                        .steps = ps_map_create(sizeof(struct step))};
    const uint32_t end = walk_from(&walk, address, 0);
    struct ps_flow flow = {.region = address_of(&walk, end == PS_NO_ID ? find_end_of_loop(&walk) : end)};
    flow.never_returns = end == PS_NO_ID;
    if (end != PS_NO_ID)
        flow.rule = rule_at_return(&step_of(&walk, end)->before);
    if (!flow.rule.has_height)
        read_prologue(&walk, address, &flow.rule);
    ps_map_destroy(walk.steps);
    ps_map_destroy(walk.chunks);
    return flow;
}
