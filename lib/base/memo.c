// Growing and clearing a memo. At most half of its slots are in use.
#include "profstream/base/memo.h"

#include "profstream/base/alloc.h"

enum { FEWEST_SLOTS = 64 };

void ps_memo_free(struct ps_memo *memo)
{
    free(memo->slots);
    *memo = (struct ps_memo){.fewest_slots = memo->fewest_slots};
}

void ps_memo_clear(struct ps_memo *memo)
{
    // A memo that was once large must not make every later clearing slow.
    if (memo->count <= memo->slot_mask / FEWEST_SLOTS)
        ps_memo_free(memo);
    else
        memset(memo->slots, 0, (memo->slot_mask + 1) * sizeof *memo->slots);
    memo->count = 0;
}

static void place(struct ps_memo *memo, struct ps_memo_slot slot)
{
    uint64_t at = slot.hash;
    while (memo->slots[at & memo->slot_mask].value_plus_one)
        at++;
    memo->slots[at & memo->slot_mask] = slot;
    memo->count++;
}

static void double_slots(struct ps_memo *memo)
{
    const size_t fewest = PS_MAX(memo->fewest_slots, FEWEST_SLOTS);
    struct ps_memo larger = {.slot_mask = PS_MAX(memo->slot_mask * 2 + 1, fewest - 1),
                             .fewest_slots = fewest};
    larger.slots = ps_alloc_slots(larger.slot_mask + 1, sizeof *larger.slots);
    for (size_t i = 0; memo->slots && i <= memo->slot_mask; i++)
        if (memo->slots[i].value_plus_one)
            place(&larger, memo->slots[i]);
    free(memo->slots);
    *memo = larger;
}

void ps_memo_add(struct ps_memo *memo, uint64_t hash, uint32_t value)
{
    if (memo->count >= memo->slot_mask / 2)
        double_slots(memo);
    place(memo, (struct ps_memo_slot){hash, value + 1});
}
