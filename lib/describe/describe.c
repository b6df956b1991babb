// Asking each source of evidence in turn.
#include "describer.h"

#include "profstream/base/alloc.h"

#include <stdio.h>

enum {
    MOST_CODE_BYTES = 1 << 18, // that are read of one function
    SMALLEST_METHOD = 8,       // a smaller one is often folded with equal code that is in no virtual table
};

struct ps_describer *ps_describer_create(const struct ps_image *image)
{
    struct ps_describer *describer = ps_alloc(1, sizeof *describer);
    describer->image = image;
    describer->word = image->bits / 8;
    return describer;
}

void ps_describer_destroy(struct ps_describer *describer)
{
    if (!describer)
        return;
    ps_references_free(&describer->pointers);
    ps_references_free(&describer->mentions);
    ps_references_free(&describer->thunks);
    for (size_t i = 0; i < PS_BLOCK_COUNT; i++)
        ps_buffer_free(&describer->blocks[i].bytes);
    free(describer);
}

static enum ps_clue find_evidence(struct ps_describer *describer, uint32_t start, uint32_t end,
                                  struct ps_buffer *text)
{
    if (ps_describe_registered(describer, start, text))
        return PS_CLUE_REGISTERED;
    if (end - start >= SMALLEST_METHOD && ps_describe_method(describer, start, text))
        return PS_CLUE_METHOD;
    const enum ps_clue evidence =
        describer->is_indexed ? ps_describe_strings(describer, start, end, text) : PS_CLUE_NONE;
    return !evidence && ps_describe_imports(describer, start, end, text) ? PS_CLUE_IMPORTS : evidence;
}

struct ps_description ps_describe(struct ps_describer *describer, uint64_t start, uint64_t size)
{
    struct ps_description description = {0};
    const uint32_t rva = ps_rva_of(describer, start);
    if (!rva)
        return description;
    if (!describer->decoder)
        ps_references_read(describer);
    describer->decoder = ps_decoder_of_thread(describer->image->bits);
    const uint64_t end = PS_MIN(rva + PS_MIN(size, MOST_CODE_BYTES), UINT32_MAX - PS_X86_LONGEST);
    struct ps_buffer text = {0};
    description.evidence = find_evidence(describer, rva, (uint32_t)end, &text);
    snprintf(description.text, sizeof description.text, "%s", ps_buffer_string(&text));
    ps_buffer_free(&text);
    return description;
}
