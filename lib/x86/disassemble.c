// Spelling instructions with Zydis's formatter.
#include "profstream/x86/disassemble.h"

#include "profstream/base/alloc.h"

#include <Zydis/Zydis.h>

struct ps_disassembler {
    ZydisDecoder decoder;
    ZydisFormatter formatter;
    bool is_att;
};

struct ps_disassembler *ps_disassembler_create(uint32_t bits, enum ps_syntax syntax)
{
    static const ZydisFormatterProperty paddings[] = {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                                                      ZYDIS_FORMATTER_PROP_DISP_PADDING,
                                                      ZYDIS_FORMATTER_PROP_IMM_PADDING};
    struct ps_disassembler *disassembler = ps_alloc(1, sizeof *disassembler);
    ZydisFormatter *formatter = &disassembler->formatter;
    disassembler->is_att = syntax == PS_SYNTAX_ATT;
    ZydisDecoderInit(&disassembler->decoder,
                     bits == 64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                     bits == 64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    ZydisFormatterInit(formatter,
                       disassembler->is_att ? ZYDIS_FORMATTER_STYLE_ATT : ZYDIS_FORMATTER_STYLE_INTEL);
    ZydisFormatterSetProperty(formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    ZydisFormatterSetProperty(formatter, ZYDIS_FORMATTER_PROP_FORCE_SIZE, !disassembler->is_att);
    for (size_t i = 0; i < PS_COUNT(paddings); i++)
        ZydisFormatterSetProperty(formatter, paddings[i], ZYDIS_PADDING_DISABLED);
    return disassembler;
}

void ps_disassembler_destroy(struct ps_disassembler *disassembler)
{
    free(disassembler);
}

static bool is_indirect(const ZydisDecodedInstruction *instruction, const ZydisDecodedOperand *first)
{
    return (instruction->mnemonic == ZYDIS_MNEMONIC_CALL || instruction->mnemonic == ZYDIS_MNEMONIC_JMP) &&
           (first->type == ZYDIS_OPERAND_TYPE_REGISTER || first->type == ZYDIS_OPERAND_TYPE_MEMORY);
}

static const char *x87_suffix(const ZydisDecodedOperand *memory, bool is_integer)
{
    if (is_integer)
        return memory->size == 16 ? "s" : memory->size == 32 ? "l" : "ll";
    if (memory->element_type == ZYDIS_ELEMENT_TYPE_FLOAT80)
        return "t";
    if (memory->element_type == ZYDIS_ELEMENT_TYPE_FLOAT64)
        return "l";
    return memory->element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ? "s" : "";
}

// Zydis 4.0 omits the star of an indirect call or jump, and the size of an x87 operand.
static void add_att(struct ps_buffer *text, const char *spelling, const ZydisDecodedInstruction *instruction,
                    const ZydisDecodedOperand *operands)
{
    const char *name = ZydisMnemonicGetString(instruction->mnemonic), *space = strrchr(spelling, ' ');
    const size_t length = strlen(name);
    const bool is_x87 = instruction->meta.category == ZYDIS_CATEGORY_X87_ALU ||
                        instruction->mnemonic == ZYDIS_MNEMONIC_FISTTP;
    if (space && is_indirect(instruction, operands) && !strchr(spelling, '*'))
        ps_buffer_format(text, "%.*s *%s", (int)(space - spelling), spelling, space + 1);
    else if (is_x87 && space == spelling + length && operands->type == ZYDIS_OPERAND_TYPE_MEMORY)
        ps_buffer_format(text, "%s%s%s", name, x87_suffix(operands, name[1] == 'i'), space);
    else
        ps_buffer_add_string(text, spelling);
}

bool ps_disassemble(const struct ps_disassembler *disassembler, const uint8_t *bytes, size_t size,
                    uint64_t va, struct ps_buffer *text)
{
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    char spelling[256];
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&disassembler->decoder, bytes, size, &instruction, operands)) ||
        !ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&disassembler->formatter, &instruction, operands,
                                                      instruction.operand_count_visible, spelling,
                                                      sizeof spelling, va, NULL)))
        return false;
    if (disassembler->is_att)
        add_att(text, spelling, &instruction, operands);
    else
        ps_buffer_add_string(text, spelling);
    return true;
}

void ps_disassemble_data(const struct ps_disassembler *disassembler, const uint8_t *bytes, size_t size,
                         struct ps_buffer *text)
{
    ps_buffer_add_string(text, disassembler->is_att ? ".byte" : "db");
    for (size_t i = 0; i < size; i++)
        ps_buffer_format(text, "%s 0x%02x", i ? "," : "", bytes[i]);
}
