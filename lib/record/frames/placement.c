// Keeping a function's breakpoint away from busy code.
#include "placement.h"

#include "../linux/process/proc.h"
#include "../system.h"

#include "profstream/base/alloc.h"
#include "profstream/x86/decode.h"

enum {
    // The line is busy if it has a twenty-fifth of the samples.
    JUDGED_SAMPLES = 100,
    BUSY_SAMPLES = 4,
    MOST_HIT_US = 30, // a sample that is due during a hit lands just after it, and shows no busy code
    CODE_BYTES = 4096,
    CALL_BYTES = 5,
    SILENCE_US = 1000000, // after which the function may be being called from elsewhere
};

static bool shares_line(uint64_t a, uint64_t b)
{
    return a / PS_CACHE_LINE_BYTES == b / PS_CACHE_LINE_BYTES;
}

static void add_sample(struct ps_placement *placement, uint64_t address)
{
    if (shares_line(address, placement->place) && address != placement->place) {
        placement->busy_samples++;
        placement->busy_us += PS_BREAKPOINT_SAMPLE_US;
    }
    const uint64_t excused = (uint64_t)placement->recent_hits * MOST_HIT_US / PS_BREAKPOINT_SAMPLE_US;
    placement->must_move |= placement->busy_samples >= BUSY_SAMPLES + excused;
    if (++placement->samples == JUDGED_SAMPLES)
        placement->samples = placement->busy_samples = placement->recent_hits = 0;
}

struct ps_hit ps_placement_add(struct ps_placement *placement, struct ps_hit hit)
{
    if (hit.is_sample) {
        add_sample(placement, hit.address);
        return hit;
    }
    placement->hits += hit.lost + 1;
    placement->recent_hits += (uint32_t)hit.lost + 1;
    if (hit.address == placement->function) {
        // In 32-bit code only the low half is the return address.
        placement->has_other_callers |=
            placement->stack_top && (uint32_t)placement->stack_top != (uint32_t)hit.stack_top;
        placement->stack_top = hit.stack_top;
    }
    if (hit.address == placement->place || hit.address == placement->last_place) {
        hit.address = placement->function;
        placement->hit_us = hit.ns / 1000;
    }
    return hit;
}

// Returns the first instruction in another line if every call runs straight to it, and no jump nearby leads
// there too; otherwise 0.
static uint64_t place_in_body(struct ps_decoder *decoder, int memory, uint64_t function)
{
    uint8_t code[CODE_BYTES];
    const size_t size = ps_memory_read(memory, function, code, sizeof code);
    uint64_t place = 0;
    struct ps_instruction instruction;
    for (size_t at = 0; at < size && ps_decode(decoder, code + at, size - at, function + at, &instruction);
         at += instruction.length) {
        if (!place && !shares_line(function + at, function))
            place = function + at;
        const enum ps_operation operation = instruction.operation;
        const bool jumps = operation == PS_OP_JUMP || operation == PS_OP_BRANCH;
        const bool leaves = operation == PS_OP_CALL || operation == PS_OP_RETURN || operation == PS_OP_HALT ||
                            operation == PS_OP_BREAKPOINT;
        if (place ? jumps && instruction.source.value > function && instruction.source.value <= place
                  : jumps || leaves)
            return 0;
    }
    return place;
}

// Returns the direct call from which every call so far has come, or 0.
static uint64_t place_at_call(const struct ps_placement *placement, struct ps_decoder *decoder, int memory,
                              uint32_t bits)
{
    const uint64_t call = ps_word_at(&placement->stack_top, bits) - CALL_BYTES;
    uint8_t code[CALL_BYTES];
    struct ps_instruction instruction;
    const bool is_sole_call =
        !placement->has_other_callers && ps_memory_read(memory, call, code, sizeof code) == sizeof code &&
        ps_decode(decoder, code, sizeof code, call, &instruction) && instruction.length == CALL_BYTES &&
        instruction.operation == PS_OP_CALL && instruction.source.kind == PS_OPERAND_IMMEDIATE;
    return is_sole_call ? call : 0;
}

static void put(struct ps_placement *placement, uint64_t place)
{
    placement->last_place = placement->place;
    placement->place = place;
    placement->samples = placement->busy_samples = placement->recent_hits = 0;
    placement->must_move = false;
    placement->hit_us = ps_clock_us();
}

static void move(struct ps_placement *placement, pid_t pid, uint32_t bits)
{
    const int memory = ps_proc_open(ps_proc_live_thread(pid), "mem");
    struct ps_decoder *decoder = ps_decoder_of_thread(bits);
    uint64_t place = 0;
    if (placement->stage == PS_AT_ENTRY && (place = place_in_body(decoder, memory, placement->function)))
        placement->stage = PS_IN_BODY;
    else if (placement->stage != PS_AT_CALL && (place = place_at_call(placement, decoder, memory, bits)))
        placement->stage = PS_AT_CALL;
    ps_proc_close(memory);
    // Until the first call, the caller is unknown.
    if (place || !placement->stack_top)
        put(placement, place ? place : placement->place);
    else
        placement->is_harmful = true;
}

uint64_t ps_placement_choose(struct ps_placement *placement, uint64_t function, pid_t pid, uint32_t bits)
{
    if (function != placement->function)
        *placement = (struct ps_placement){
            .hits = placement->hits, .busy_us = placement->busy_us, .function = function, .place = function};
    if (placement->stage == PS_AT_CALL && ps_clock_us() > placement->hit_us + SILENCE_US) {
        placement->stage = PS_AT_ENTRY;
        placement->stack_top = 0;
        put(placement, function);
    }
    if (placement->must_move && function)
        move(placement, pid, bits);
    return placement->place;
}
