// Reading small things from all over an image: words, strings and instructions.
#include "describer.h"

#include "profstream/base/alloc.h"

#include <ctype.h>

struct ps_cursor ps_peek(struct ps_describer *describer, uint32_t rva)
{
    const uint64_t va = describer->image->base + rva;
    const struct ps_section *section = rva ? ps_image_section_at(describer->image, va) : NULL;
    if (!section)
        return ps_cursor_of(NULL, 0);
    const uint64_t first = PS_MAX(va - va % PS_BLOCK_BYTES, section->va);
    struct ps_block *block = &describer->blocks[va / PS_BLOCK_BYTES % PS_BLOCK_COUNT];
    if (block->va != first || block->bytes.length == 0) {
        block->va = first;
        block->bytes.length =
            ps_image_read(describer->image, first, PS_BLOCK_BYTES + PS_PEEK_BYTES, &block->bytes).size;
    }
    const size_t skipped = (size_t)PS_MIN(va - first, block->bytes.length);
    return ps_cursor_of(block->bytes.bytes + skipped, block->bytes.length - skipped);
}

bool ps_peek_instruction(struct ps_describer *describer, uint32_t rva, struct ps_instruction *instruction)
{
    const struct ps_cursor code = ps_peek(describer, rva);
    return code.size > 0 &&
           ps_decode(describer->decoder, code.bytes, code.size, describer->image->base + rva, instruction);
}

bool ps_peek_string(struct ps_describer *describer, uint32_t rva, struct ps_string *string)
{
    struct ps_cursor cursor = ps_peek(describer, rva);
    cursor.size = PS_MIN(cursor.size, PS_PEEK_BYTES);
    // Elsewhere, a string of one letter is often followed at once by another.
    const bool is_wide = describer->image->format == PS_IMAGE_PE && cursor.size > 8 && !cursor.bytes[1] &&
                         cursor.bytes[2] && !cursor.bytes[3] && cursor.bytes[4] && !cursor.bytes[5];
    for (string->length = 0; string->length < sizeof string->text - 1;) {
        const uint16_t code = is_wide ? ps_cursor_u16(&cursor) : ps_cursor_u8(&cursor);
        if (code == 0)
            break;
        if (code > '~' || (code < ' ' && !isspace(code)))
            return false;
        string->text[string->length++] = (char)PS_MAX(code, ' ');
    }
    string->text[string->length] = '\0';
    return string->length > 0;
}

uint32_t ps_rva_of(const struct ps_describer *describer, uint64_t va)
{
    const uint64_t rva = va - describer->image->base;
    return rva < describer->image->size ? (uint32_t)rva : 0;
}

bool ps_is_code(const struct ps_describer *describer, uint32_t rva)
{
    const struct ps_section *section = ps_image_section_at(describer->image, describer->image->base + rva);
    return rva && section && section->is_code;
}

uint32_t ps_address_taken(const struct ps_describer *describer, const struct ps_instruction *instruction)
{
    const struct ps_image *image = describer->image;
    const struct ps_operand *source = &instruction->source;
    if (instruction->operation == PS_OP_LOAD_ADDRESS && source->index == PS_X86_NO_REGISTER) {
        if (source->base == PS_X86_NO_REGISTER)
            return ps_rva_of(describer, source->value);
        const bool may_be_from_got = image->bits == 32 && image->got && (int64_t)source->value < -128;
        return may_be_from_got ? ps_rva_of(describer, (uint32_t)(image->got + source->value)) : 0;
    }
    const bool copies = instruction->operation == PS_OP_MOVE || instruction->operation == PS_OP_PUSH;
    return copies && !image->is_position_independent ? ps_rva_of(describer, instruction->constant) : 0;
}
