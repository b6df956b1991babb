// Trimming each sample's stack, with a cache, since the same stacks come again and again.
#include "profstream/profile/stacks/trimmer.h"

#include "profstream/base/alloc.h"
#include "profstream/base/memo.h"
#include "profstream/profile/stacks/system_code.h"
#include "profstream/stream/label.h"

#define UNCHANGED (PS_NO_ID - 1) // in place of a trimmed stack's index

struct trimmed {
    size_t start, length; // in `texts`
    uint64_t hash;
    bool has_system, ends_in_system;
};

struct ps_trimmer {
    struct ps_system_code *system;
    struct ps_label_table *labels;
    struct ps_memo known; // from a stack's hash to its index in `stacks`
    struct trimmed *stacks;
    size_t stack_count, stack_capacity;
    struct ps_buffer texts;
    uint32_t *frames;
    size_t frame_capacity;
    uint64_t image_count; // of the present capture
    struct ps_sample sample;
};

struct ps_trimmer *ps_trimmer_create(const struct ps_table_style *style)
{
    if (!ps_table_is_brief(style))
        return NULL;
    struct ps_trimmer *trimmer = ps_alloc(1, sizeof *trimmer);
    trimmer->system = ps_system_code_create();
    trimmer->labels = ps_label_table_create();
    return trimmer;
}

void ps_trimmer_destroy(struct ps_trimmer *trimmer)
{
    if (!trimmer)
        return;
    ps_system_code_destroy(trimmer->system);
    ps_label_table_destroy(trimmer->labels);
    ps_memo_free(&trimmer->known);
    free(trimmer->stacks);
    ps_buffer_free(&trimmer->texts);
    free(trimmer->frames);
    free(trimmer);
}

static void forget(struct ps_trimmer *trimmer)
{
    ps_memo_clear(&trimmer->known);
    trimmer->stack_count = trimmer->texts.length = 0;
    ps_label_table_destroy(trimmer->labels);
    trimmer->labels = ps_label_table_create();
    ps_system_code_forget_labels(trimmer->system);
}

void ps_trimmer_note(struct ps_trimmer *trimmer, const struct ps_note *note)
{
    if (!trimmer)
        return;
    ps_system_code_note(trimmer->system, note);
    if (note->kind != PS_NOTE_START && note->kind != PS_NOTE_IMAGE)
        return;
    trimmer->image_count = note->kind == PS_NOTE_START ? 0 : trimmer->image_count + 1;
    forget(trimmer);
}

static struct trimmed trim(struct ps_trimmer *trimmer, struct ps_text stack)
{
    size_t depth = 0;
    struct trimmed trimmed = {.start = trimmer->texts.length};
    for (struct ps_text label; ps_text_split(&stack, ';', &label); depth++) {
        trimmer->frames =
            ps_grow(trimmer->frames, &trimmer->frame_capacity, 2 * (depth + 1), sizeof *trimmer->frames);
        trimmer->frames[depth] = ps_label_table_add(trimmer->labels, label);
        const bool is_outside_leaf = !stack.bytes && ps_text_starts(label, "[");
        trimmed.has_system |= !is_outside_leaf && ps_code_kind_at(trimmer->system, trimmer->labels,
                                                                  trimmer->frames[depth]) >= PS_CODE_SYSTEM;
    }
    uint32_t *kept = trimmer->frames + depth;
    const size_t count = ps_stack_trim(trimmer->system, trimmer->labels, trimmer->frames, depth, kept);
    for (size_t i = 0; i < count; i++) {
        const uint32_t label = trimmer->frames[kept[i]];
        ps_buffer_add_string(&trimmer->texts, i > 0 ? ";" : "");
        ps_buffer_add(&trimmer->texts, ps_label_table_text(trimmer->labels, label));
        trimmed.ends_in_system = ps_code_kind_at(trimmer->system, trimmer->labels, label) != PS_CODE_OWN;
    }
    trimmed.length = trimmer->texts.length - trimmed.start;
    trimmed.hash = ps_hash((struct ps_text){trimmer->texts.bytes + trimmed.start, trimmed.length});
    return trimmed;
}

// A quick test, which spares most streams the trimming.
static bool may_span_modules(const struct ps_trimmer *trimmer, struct ps_text stack)
{
    const struct ps_text leaf = ps_stack_pop(&stack);
    if (trimmer->image_count == 1)
        return ps_text_last_byte(stack, ']') != NULL;
    return ps_text_last_byte(stack, '!') || ps_text_last_byte(stack, ']') ||
           (!ps_text_starts(leaf, "[") && ps_text_last_byte(leaf, '!'));
}

// Returns the index of the trimmed stack, or UNCHANGED.
static uint32_t learn(struct ps_trimmer *trimmer, struct ps_text stack, uint64_t hash)
{
    const size_t bytes =
        ps_memo_bytes(&trimmer->known) + trimmer->texts.length + ps_label_table_bytes(trimmer->labels);
    if (bytes > ps_label_table_cache_bytes(trimmer->labels))
        forget(trimmer);
    uint32_t index = UNCHANGED;
    const struct trimmed trimmed =
        may_span_modules(trimmer, stack) ? trim(trimmer, stack) : (struct trimmed){0};
    if (trimmed.has_system) {
        index = (uint32_t)trimmer->stack_count++;
        trimmer->stacks =
            ps_grow(trimmer->stacks, &trimmer->stack_capacity, trimmer->stack_count, sizeof trimmed);
        trimmer->stacks[index] = trimmed;
    }
    ps_memo_add(&trimmer->known, hash, index);
    return index;
}

const struct ps_sample *ps_trimmer_sample(struct ps_trimmer *trimmer, const struct ps_sample *sample)
{
    if (!trimmer)
        return sample;
    const uint64_t hash = ps_sample_stack_hash(sample);
    uint32_t index = ps_memo_find(&trimmer->known, hash);
    if (index == PS_NO_ID)
        index = learn(trimmer, sample->stack, hash);
    if (index == UNCHANGED)
        return sample;
    const struct trimmed *trimmed = &trimmer->stacks[index];
    struct ps_sample *copy = &trimmer->sample;
    *copy = *sample;
    ps_sample_set_stack(copy, (struct ps_text){trimmer->texts.bytes + trimmed->start, trimmed->length});
    copy->stack_hash = trimmed->hash;
    copy->flags |= trimmed->ends_in_system ? PS_FLAG_OUTSIDE : 0;
    copy->word_count = 0;
    copy->words_text = (struct ps_text){0};
    return copy;
}
