// The classic rule.
#include "classic.h"

enum { LONGEST_CALL = 7, DIRECT_CALL_BYTES = 5, OPCODE_CALL = 0xe8, OPCODE_GROUP_5 = 0xff };

// Returns the length of the `FF /2` that starts at `code`, which has `room` bytes, or 0.
static size_t indirect_call_length(const uint8_t *code, size_t room)
{
    const uint32_t mod = code[1] >> 6, reg = code[1] >> 3 & 7, rm = code[1] & 7;
    const bool has_sib = mod != 3 && rm == 4;
    if (code[0] != OPCODE_GROUP_5 || reg != 2 || (has_sib && room < 3))
        return 0;
    const bool is_absolute = mod == 0 && (has_sib ? code[2] & 7 : rm) == 5;
    return 2U + has_sib + (mod == 1 ? 1U : mod == 2 || is_absolute ? 4U : 0U);
}

static bool ends_in_indirect_call(struct ps_cursor before)
{
    for (size_t length = 2; length <= before.size; length++)
        if (indirect_call_length(before.bytes + before.size - length, length) == length)
            return true;
    return false;
}

// Reads the bytes that end at `va`, as many as a call can have and their section holds.
static struct ps_cursor read_before(const struct ps_image *image, uint64_t va, struct ps_buffer *scratch)
{
    const struct ps_section *section = ps_image_section_at(image, va - 1);
    const uint64_t count = !section ? 0 : va - section->va < LONGEST_CALL ? va - section->va : LONGEST_CALL;
    return ps_image_read(image, va - count, (size_t)count, scratch);
}

bool ps_classic_judge(const struct ps_layout *layout, const struct ps_program *program, uint64_t va,
                      struct ps_return *found)
{
    *found = (struct ps_return){.va = va, .routine = ps_program_routine_at(program, va)};
    if (!found->routine)
        return false;
    struct ps_buffer scratch = {0};
    struct ps_cursor before = read_before(program->image, va, &scratch);
    bool is_return = ends_in_indirect_call(before);
    ps_cursor_seek(&before, before.size - DIRECT_CALL_BYTES);
    found->is_direct = ps_cursor_u8(&before) == OPCODE_CALL && !before.failed;
    if (found->is_direct) {
        const uint64_t sum = va + (uint64_t)(int32_t)ps_cursor_u32(&before);
        const uint64_t target = program->image->bits == 32 ? (uint32_t)sum : sum;
        is_return |= ps_layout_is_code(layout, program, target);
        found->callee = ps_program_routine_at(program, target);
        found->target_section = ps_image_section_at(program->image, target);
    }
    ps_buffer_free(&scratch);
    return is_return;
}

// Each routine's `place` is the count of callers up to its last occurrence, and its step's link the one
// before, so that finding a function among the callers takes one step.
static uint32_t last_occurrence(const struct ps_walk *walk, const struct ps_routine *routine)
{
    return routine && routine->stamp == walk->stamp ? routine->place : 0;
}

static void keep(struct ps_walk *walk, uint32_t index)
{
    struct ps_routine *routine = walk->places[index]->routine;
    walk->steps[walk->caller_count].link = last_occurrence(walk, routine);
    walk->callers[walk->caller_count++] = index;
    routine->stamp = walk->stamp;
    routine->place = walk->caller_count;
}

static void drop_down_to(struct ps_walk *walk, uint32_t count)
{
    for (; walk->caller_count > count; walk->dropped++) {
        walk->caller_count--;
        walk->places[walk->callers[walk->caller_count]]->routine->place =
            walk->steps[walk->caller_count].link;
    }
}

static struct ps_routine *inner_of(const struct ps_walk *walk)
{
    return walk->caller_count ? walk->places[walk->callers[walk->caller_count - 1]]->routine
                              : walk->places[0]->routine;
}

static bool cannot_be_checked(const struct ps_return *word, const struct ps_routine *inner)
{
    if (word->callee && word->callee->function->is_thunk)
        return true;
    const struct ps_section *own = ps_image_section_at(inner->program->image, inner->function->start);
    const struct ps_section *target = word->target_section;
    return own != target && (!own || !target || inner->program != word->routine->program ||
                             strcmp(own->name, target->name) != 0);
}

// Drops the callers that a direct call shows to be stale. Returns false if the call itself is.
static bool check_link(struct ps_walk *walk, const struct ps_return *word, const struct ps_routine *inner)
{
    if (word->callee && word->callee == walk->places[0]->routine)
        drop_down_to(walk, 0);
    else if (last_occurrence(walk, word->callee))
        drop_down_to(walk, word->callee->place);
    else
        return cannot_be_checked(word, inner);
    return true;
}

void ps_classic_choose(struct ps_walk *walk, bool keeps_recursion)
{
    walk->caller_count = walk->dropped = 0;
    for (uint32_t i = 1; i < walk->place_count; i++) {
        const struct ps_return *word = walk->places[i];
        const struct ps_routine *inner = inner_of(walk);
        const bool recurses = keeps_recursion && inner && word->routine == inner && word->callee == inner;
        if (word->is_direct && inner && !recurses && !check_link(walk, word, inner))
            walk->dropped++;
        else if (recurses || word->routine != inner_of(walk))
            keep(walk, i);
    }
}
