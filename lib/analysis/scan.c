// The one decoding pass over an image's code.
//
// It sweeps in address order, which is fast and misses nothing, and stays in step through data by way of
// anchors: known function starts, and the targets of the calls and jumps seen so far. Code that is not yet
// known to be reached gives way to any anchor inside its instruction; code that is, only to a known start.
// An anchor that turns up after the sweep has misread or skipped its bytes gets a short second reading.
#include "code_pointers.h"
#include "patches.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"

enum { WINDOW_BYTES = 256 << 10, LOOKAHEAD_BYTES = 64, BOUND_REACH_BYTES = 48 };
enum { PATCH_WINDOW_BYTES = 512 };
enum { ENTRIES = PS_TRAIT_START | PS_TRAIT_CALLED, ANCHORS = ENTRIES | PS_TRAIT_JUMPED | PS_TRAIT_BRANCHED };

struct scan {
    struct ps_code *code;
    const struct ps_image *image;
    struct ps_decoder *decoder;
    struct ps_code_section *section;
    struct ps_buffer window;
    uint32_t window_start, window_end, window_bytes;

    uint32_t at;     // the RVA of the next instruction
    bool is_reached; // control is known to get there
    bool is_flowing; // the instruction before may go on to it
    bool is_between; // nothing but padding has come since a call or the end of a run
    uint8_t flags;   // for the next mark

    struct ps_values values;
    uint32_t furthest_branch;
    uint64_t compared; // with, last
    uint32_t bound, bound_rva;
    uint64_t pushed; // by the instruction before, if it pushed a constant
    uint32_t recent_slots[1024];
};

static uint8_t *traits_here(const struct scan *scan)
{
    return &scan->section->traits[scan->at - scan->section->rva];
}

static uint32_t section_end(const struct scan *scan)
{
    return scan->section->rva + scan->section->size;
}

// Returns the bytes from the present address on, or NULL if they cannot be read or the map is full.
static const uint8_t *bytes_here(struct scan *scan)
{
    if (scan->code->mark_count > PS_MAX_MARKS)
        return NULL;
    if (scan->at >= scan->window_end ||
        (scan->window_end - scan->at < LOOKAHEAD_BYTES && scan->window_end < section_end(scan))) {
        const struct ps_cursor read =
            ps_image_read(scan->image, scan->image->base + scan->at,
                          PS_MIN(scan->window_bytes, section_end(scan) - scan->at), &scan->window);
        scan->window_start = scan->at;
        scan->window_end = scan->at + (uint32_t)read.size;
    }
    return scan->at < scan->window_end ? (const uint8_t *)scan->window.bytes + (scan->at - scan->window_start)
                                       : NULL;
}

static void note_stop(struct scan *scan, const struct ps_mark *mark)
{
    if (ps_mark_stops(mark))
        scan->is_reached = scan->is_flowing = false;
}

static void add_mark(struct scan *scan, enum ps_mark_kind kind, uint8_t length, uint64_t target)
{
    struct ps_code *code = scan->code;
    if (code->mark_count == code->mark_capacity)
        code->marks = ps_grow(code->marks, &code->mark_capacity, code->mark_count + 1, sizeof *code->marks);
    struct ps_mark *mark = &code->marks[code->mark_count++];
    scan->flags |= scan->is_reached ? PS_MARK_IS_REACHED : 0;
    *mark =
        (struct ps_mark){scan->at, (uint32_t)PS_MIN(target, UINT32_MAX), length, (uint8_t)kind, scan->flags};
    scan->flags = 0;
    scan->is_between = kind != PS_MARK_BRANCH;
    note_stop(scan, mark);
}

// Passes over bytes that are padding or data.
static void skip(struct scan *scan, enum ps_mark_kind kind, uint32_t length, bool traps)
{
    struct ps_code *code = scan->code;
    const size_t count = code->mark_count;
    // No gap runs on from one section into the next.
    if (count == 0 || scan->at == scan->section->rva || code->marks[count - 1].kind != kind ||
        code->marks[count - 1].target != scan->at)
        add_mark(scan, kind, 0, 0);
    struct ps_mark *mark = &code->marks[code->mark_count - 1];
    mark->flags |= traps ? PS_MARK_TRAPS : 0;
    mark->target = scan->at += length;
    note_stop(scan, mark);
}

static bool is_jump_over_nops(const struct scan *scan, const uint8_t *bytes)
{
    if (bytes[0] != 0xeb || scan->is_reached || bytes[1] < 2 || bytes[1] > scan->window_end - scan->at - 2)
        return false;
    for (uint32_t i = 0; i < bytes[1]; i++)
        if (bytes[2 + i] != 0x90)
            return false;
    return true;
}

// Besides true no-ops, assemblers fill with `lea esi, [esi]`, `mov edi, edi` and `add eax, 0`.
static bool is_filler(const struct scan *scan, const struct ps_instruction *instruction, const uint8_t *bytes)
{
    const struct ps_operand *source = &instruction->source;
    const bool is_same = source->base == instruction->destination && source->index == PS_X86_NO_REGISTER;
    if (instruction->operation == PS_OP_NOP || instruction->operation == PS_OP_BREAKPOINT)
        return true;
    if (instruction->operation == PS_OP_JUMP)
        return is_jump_over_nops(scan, bytes);
    if (scan->image->bits == 64 || source->value != 0)
        return false;
    // A function that can be patched while it runs starts with `mov edi, edi`.
    if (instruction->operation == PS_OP_MOVE)
        return is_same && source->kind == PS_OPERAND_REGISTER && scan->at % PS_FUNCTION_ALIGNMENT != 0 &&
               (instruction->destination != 7 ||
                scan->at % PS_FUNCTION_ALIGNMENT == PS_FUNCTION_ALIGNMENT - 2);
    return instruction->operation == PS_OP_LOAD_ADDRESS ? is_same : bytes[0] == 0x05;
}

// After a call, one zero may begin `add al, al`; two, `add [eax], al`, are no compiler's.
static bool is_trap_filler(const struct scan *scan, const uint8_t *bytes)
{
    return bytes[0] == 0xcc ||
           (bytes[0] == 0 && (!scan->is_reached || scan->at + 1 == scan->window_end || bytes[1] == 0));
}

// Returns the offset of an anchor that the instruction would straddle, or 0.
static uint32_t straddled_anchor(const struct scan *scan, uint32_t length)
{
    const uint8_t *traits = traits_here(scan);
    const uint8_t stronger = scan->is_reached ? PS_TRAIT_START : ANCHORS | PS_TRAIT_DATA;
    for (uint32_t i = 1; i < length; i += 8) {
        const uint64_t found = ps_eight_traits(traits + i, stronger);
        const uint32_t offset = i + (uint32_t)__builtin_ctzll(found | UINT64_C(1) << 63) / 8;
        if (found && offset < length)
            return offset;
    }
    return 0;
}

static uint32_t present_bound(const struct scan *scan)
{
    return scan->at - scan->bound_rva < BOUND_REACH_BYTES ? scan->bound : 0;
}

static void mark_direct(struct scan *scan, enum ps_mark_kind kind, uint8_t length, uint64_t va)
{
    const uint64_t target = va - scan->image->base;
    // A call to the next instruction only fetches its address.
    if (kind == PS_MARK_CALL && target == (uint64_t)scan->at + length)
        return;
    ps_code_add_traits(scan->code, target,
                       kind == PS_MARK_CALL   ? PS_TRAIT_CALLED
                       : kind == PS_MARK_JUMP ? PS_TRAIT_JUMPED
                                              : PS_TRAIT_BRANCHED);
    add_mark(scan, kind, length, target);
}

// In 32-bit position-independent code any base register is taken for the GOT, and only an import's slot bears
// that out. The slots above the GOT are the PLT's,
// so elsewhere such an offset is a method's or an argument's.
static bool is_through_got(const struct scan *scan, const struct ps_instruction *instruction, uint64_t slot)
{
    enum { EBX = 3 };
    const struct ps_operand *operand = &instruction->source;
    const bool is_memory = operand->kind == PS_OPERAND_MEMORY;
    if (!ps_image_import_at(scan->image, slot) || (is_memory && operand->base == PS_X86_FRAME_POINTER))
        return false;
    return slot < scan->values.got ||
           (instruction->operation == PS_OP_JUMP && is_memory && operand->base == EBX);
}

static void mark_indirect(struct scan *scan, const struct ps_instruction *instruction)
{
    const bool is_call = instruction->operation == PS_OP_CALL;
    const struct ps_operand *operand = &instruction->source;
    struct ps_value value = ps_values_read(&scan->values, operand);
    if (value.kind == PS_VALUE_SLOT &&
        (!scan->values.got || is_through_got(scan, instruction, value.address))) {
        add_mark(scan, is_call ? PS_MARK_CALL_SLOT : PS_MARK_JUMP_SLOT, instruction->length,
                 value.address - scan->image->base);
    } else if (!is_call && (value.kind == PS_VALUE_POINTER || value.kind == PS_VALUE_SUM) &&
               ps_tables_add_switch(scan->code, scan->at, value, present_bound(scan))) {
        add_mark(scan, PS_MARK_SWITCH, instruction->length, scan->code->switch_count - 1);
    } else {
        add_mark(scan, is_call ? PS_MARK_CALL_INDIRECT : PS_MARK_JUMP_INDIRECT, instruction->length,
                 value.kind == PS_VALUE_FIELD ? value.address / (scan->image->bits / 8) + 1 : 0);
    }
}

static void mark_branch(struct scan *scan, const struct ps_instruction *instruction)
{
    const uint64_t target = instruction->source.value - scan->image->base;
    scan->bound = scan->compared < UINT16_MAX ? (uint32_t)scan->compared + 1 : 0;
    scan->bound_rva = scan->at;
    scan->compared = UINT64_MAX;
    if (target - scan->at < UINT16_MAX)
        scan->furthest_branch = PS_MAX(scan->furthest_branch, (uint32_t)target);
    mark_direct(scan, PS_MARK_BRANCH, instruction->length, instruction->source.value);
}

static void note_stack(struct scan *scan, bool grows, bool restores)
{
    if (!(scan->flags & (PS_MARK_PUSHES_FIRST | PS_MARK_POPS_FIRST)))
        scan->flags |= grows ? PS_MARK_PUSHES_FIRST : PS_MARK_POPS_FIRST;
    scan->flags = (uint8_t)((scan->flags & ~PS_MARK_RESTORES_LAST) | (restores ? PS_MARK_RESTORES_LAST : 0));
}

// A switch with many equal cases first looks its index up in a table of bytes.
static void note_byte_table(struct scan *scan, const struct ps_operand *source)
{
    const uint64_t rva =
        (source->index == PS_X86_NO_REGISTER ? source->value : ps_values_address(&scan->values, source)) -
        scan->image->base;
    if (source->kind == PS_OPERAND_MEMORY && present_bound(scan) && rva - scan->at < UINT16_MAX)
        ps_tables_add_data(scan->code, rva, present_bound(scan));
}

static void note_addresses(struct scan *scan, const struct ps_instruction *instruction)
{
    const struct ps_operand *source = &instruction->source;
    uint64_t address = scan->image->is_position_independent ? 0 : instruction->constant;
    if (instruction->operation == PS_OP_LOAD_ADDRESS && source->index == PS_X86_NO_REGISTER)
        address = ps_values_address(&scan->values, source);
    struct ps_code *code = scan->code;
    const uint64_t rva = address - scan->image->base;
    if (!address || rva >= scan->image->size)
        return;
    ps_code_add_traits(code, rva, PS_TRAIT_POINTED);
    if (code->is_whole && rva % 4 == 0) {
        code->mentions =
            ps_grow(code->mentions, &code->mention_capacity, code->mention_count + 1, sizeof(uint32_t));
        code->mentions[code->mention_count++] = (uint32_t)rva;
    }
}

static void follow(struct scan *scan, const struct ps_instruction *instruction)
{
    const enum ps_operation operation = instruction->operation;
    const struct ps_operand *source = &instruction->source;
    const bool is_immediate = source->kind == PS_OPERAND_IMMEDIATE;
    if ((operation == PS_OP_CALL || operation == PS_OP_JUMP) && is_immediate)
        mark_direct(scan, operation == PS_OP_CALL ? PS_MARK_CALL : PS_MARK_JUMP, instruction->length,
                    source->value);
    else if (operation == PS_OP_CALL || operation == PS_OP_JUMP)
        mark_indirect(scan, instruction);
    else if (operation == PS_OP_BRANCH)
        mark_branch(scan, instruction);
    else if (operation == PS_OP_RETURN && scan->pushed) // a jump in disguise
        mark_direct(scan, PS_MARK_JUMP, instruction->length, scan->pushed);
    else if (operation == PS_OP_RETURN || operation == PS_OP_HALT)
        add_mark(scan, operation == PS_OP_RETURN ? PS_MARK_RETURN : PS_MARK_HALT, instruction->length, 0);
    else if (operation == PS_OP_PUSH || operation == PS_OP_POP || operation == PS_OP_LEAVE)
        note_stack(scan, operation == PS_OP_PUSH, operation != PS_OP_PUSH);
    else if (operation == PS_OP_ADD && is_immediate && instruction->destination == PS_X86_STACK_POINTER)
        note_stack(scan, (int64_t)source->value < 0, false);
    else if (operation == PS_OP_COMPARE)
        scan->compared = source->value;
    else if (operation == PS_OP_MOVE_BYTE)
        note_byte_table(scan, source);
}

static void take(struct scan *scan, const struct ps_instruction *instruction)
{
    uint8_t *traits = traits_here(scan);
    if ((*traits & ENTRIES) || (!scan->is_flowing && scan->furthest_branch < scan->at))
        ps_values_forget(&scan->values);
    *traits |= PS_TRAIT_INSTRUCTION;
    scan->is_between = false;
    scan->is_flowing = true;
    note_addresses(scan, instruction);
    follow(scan, instruction);
    ps_values_step(&scan->values, instruction);
    scan->pushed = instruction->operation == PS_OP_PUSH ? instruction->constant : 0;
    scan->at += instruction->length;
}

static void step(struct scan *scan, const uint8_t *bytes)
{
    const uint8_t traits = *traits_here(scan);
    const bool may_pad = scan->is_between && !(traits & ENTRIES);
    struct ps_instruction instruction;
    uint32_t straddled = 0;
    scan->is_reached |= (traits & ANCHORS) != 0;
    if (((traits & PS_TRAIT_DATA) && !(traits & ENTRIES)) ||
        (!scan->is_reached && !scan->section->is_surely_code))
        skip(scan, PS_MARK_DATA, 1, false);
    else if (may_pad && is_trap_filler(scan, bytes))
        skip(scan, PS_MARK_PADDING, 1, true);
    else if (!ps_decode(scan->decoder, bytes, scan->window_end - scan->at, scan->image->base + scan->at,
                        &instruction) ||
             (straddled = straddled_anchor(scan, instruction.length)))
        skip(scan, PS_MARK_DATA, PS_MAX(straddled, 1), false);
    else if (may_pad && is_filler(scan, &instruction, bytes))
        skip(scan, PS_MARK_PADDING, instruction.length, false);
    else
        take(scan, &instruction);
}

static void move_to(struct scan *scan, uint32_t rva, bool is_reached, uint32_t window_bytes)
{
    scan->section = ps_code_section_at(scan->code, rva);
    scan->at = scan->window_start = scan->window_end = rva;
    scan->window_bytes = window_bytes;
    scan->is_reached = is_reached;
    scan->is_between = !is_reached;
    scan->is_flowing = false;
    scan->flags = 0;
    scan->furthest_branch = 0;
    scan->pushed = 0;
}

static void scan_section(struct scan *scan, const struct ps_code_section *section)
{
    move_to(scan, section->rva, false, WINDOW_BYTES);
    for (const uint8_t *bytes; scan->at < section_end(scan) && (bytes = bytes_here(scan));)
        step(scan, bytes);
}

// Reads from `rva` until control stops, or runs into code that was read in step.
static void patch(struct scan *scan, struct ps_patches *patches, uint64_t rva, bool is_entry)
{
    const uint8_t settled = PS_TRAIT_INSTRUCTION | PS_TRAIT_DATA;
    const struct ps_code_section *section = ps_code_section_at(scan->code, rva);
    if (!section || (section->traits[rva - section->rva] & settled) ||
        ps_patches_hold(patches, (uint32_t)rva))
        return;
    // What was misread as the instruction around an entry is data, and does not run on into it.
    if (is_entry && ps_patches_cut_instruction(patches, (uint32_t)rva)) {
        move_to(scan, (uint32_t)rva - 1, false, PATCH_WINDOW_BYTES);
        add_mark(scan, PS_MARK_DATA, 0, rva);
    }
    move_to(scan, (uint32_t)rva, true, PATCH_WINDOW_BYTES);
    for (const uint8_t *bytes; scan->is_reached && scan->at < section_end(scan) &&
                               !(*traits_here(scan) & settled) && !ps_patches_hold(patches, scan->at) &&
                               (bytes = bytes_here(scan));) {
        const uint32_t start = scan->at;
        step(scan, bytes);
        ps_patches_add(patches, start, scan->at);
    }
}

// A word that a call or a jump goes through is surely a pointer, which few of those that look like one are.
static void patch_behind_slot(struct scan *scan, struct ps_patches *patches, uint32_t slot)
{
    const struct ps_image *image = scan->image;
    uint32_t *recent = &scan->recent_slots[slot / 4 % PS_COUNT(scan->recent_slots)];
    if (!scan->code->is_whole || *recent == slot || ps_image_import_at(image, image->base + slot))
        return;
    *recent = slot;
    struct ps_cursor cursor = ps_image_read(image, image->base + slot, 8, &scan->window);
    const uint64_t target = ps_cursor_word(&cursor, image->bits) - image->base;
    ps_code_add_traits(scan->code, target, PS_TRAIT_POINTED);
    patch(scan, patches, target, true);
}

static void patch_missed_targets(struct scan *scan)
{
    struct ps_code *code = scan->code;
    struct ps_patches patches = ps_patches_start(code);
    for (size_t i = 0; i < code->mark_count; i++) {
        const struct ps_mark mark = code->marks[i];
        // Any data reads as short jumps to somewhere near, but seldom as long ones that land in the code.
        const bool is_short = mark.length > 1 && mark.length < PS_X86_LONG_JUMP;
        if (mark.kind == PS_MARK_CALL_SLOT || mark.kind == PS_MARK_JUMP_SLOT)
            patch_behind_slot(scan, &patches, mark.target);
        else if ((mark.kind == PS_MARK_CALL || mark.kind == PS_MARK_JUMP || mark.kind == PS_MARK_BRANCH) &&
                 (!is_short || (mark.flags & PS_MARK_IS_REACHED)))
            patch(scan, &patches, mark.target, mark.kind != PS_MARK_BRANCH);
    }
    ps_patches_finish(&patches);
}

bool ps_code_scan(struct ps_code *code, struct ps_error *error)
{
    const struct ps_image *image = code->image;
    struct scan scan = {.code = code, .image = image, .decoder = ps_decoder_of_thread(image->bits)};
    scan.values = (struct ps_values){
        .bits = image->bits, .got = image->bits == 32 && image->is_position_independent ? image->got : 0};
    if (code->is_whole)
        ps_tables_find_pointers(code);
    for (size_t i = 0; i < code->section_count; i++)
        scan_section(&scan, &code->sections[i]);
    patch_missed_targets(&scan);
    ps_code_index_marks(code);
    ps_tables_find_thunks(code);
    ps_tables_finish(code);
    ps_buffer_free(&scan.window);
    if (code->mark_count > PS_MAX_MARKS)
        return ps_fail_placed(
            error, "%s: more calls, jumps and returns than the limit of %d; if it is packed, give a dump",
            image->path, PS_MAX_MARKS);
    return ps_image_check(image, error);
}
