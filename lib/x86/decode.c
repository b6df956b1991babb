// Decoding instructions with Zydis. Only its minimal mode is used, which is several times as fast as decoding
// operands; the few operands that matter are read from the raw ModRM and SIB fields.
#include "profstream/x86/decode.h"

#include "profstream/base/alloc.h"
#include "profstream/base/cursor.h"

#include <Zydis/Zydis.h>
#include <pthread.h>
#include <string.h>

enum { CACHE_BITS = 13, LONGEST_HEAD = 7 };

// An instruction's head is all that comes before its displacement and immediates. A program has few different
// heads, so Zydis sees each once, and for the next instruction with that head only the numbers are read.
struct number {
    uint8_t offset, bits;
    bool is_signed;
    int8_t factor; // with which it counts in the source's value: 1, -1 or 0
};

struct cache_entry {
    uint64_t key;                      // the head's bytes, with their count above them
    struct ps_instruction instruction; // as it would be if its numbers and its address were 0
    struct number displacement, immediate;
    bool is_relative;  // the source's value counts from the next instruction
    bool is_truncated; // to 32 bits
    bool has_constant;
};

struct ps_decoder {
    ZydisDecoder zydis;
    bool is_64;
    // By the first two bytes after any REX prefix, a bit for each length that the head was seen
    // to have from there.
    uint8_t head_lengths[UINT8_MAX + 1][UINT8_MAX + 1];
    struct cache_entry cache[1 << CACHE_BITS];
};

// One instruction on its way from Zydis's form to ours.
struct reading {
    const ZydisDecodedInstruction *raw;
    bool is_64;
    uint64_t next_va;
};

struct ps_decoder *ps_decoder_create(uint32_t bits)
{
    struct ps_decoder *decoder = ps_alloc(1, sizeof *decoder);
    decoder->is_64 = bits == 64;
    ZydisDecoderInit(&decoder->zydis,
                     decoder->is_64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                     decoder->is_64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    ZydisDecoderEnableMode(&decoder->zydis, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    return decoder;
}

void ps_decoder_destroy(struct ps_decoder *decoder)
{
    free(decoder);
}

static pthread_key_t thread_decoders[2]; // of 32 and of 64 bits

static void make_keys(void)
{
    for (size_t i = 0; i < PS_COUNT(thread_decoders); i++)
        pthread_key_create(&thread_decoders[i], free);
}

struct ps_decoder *ps_decoder_of_thread(uint32_t bits)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_keys);
    const pthread_key_t key = thread_decoders[bits == 64];
    if (!pthread_getspecific(key))
        pthread_setspecific(key, ps_decoder_create(bits));
    return pthread_getspecific(key);
}

static uint64_t as_address(const struct reading *reading, uint64_t value)
{
    return reading->is_64 ? value : (uint32_t)value;
}

static uint8_t reg_field(const struct reading *reading)
{
    return (uint8_t)(reading->raw->raw.modrm.reg | reading->raw->raw.rex.R << 3);
}

static uint8_t opcode_register(const struct reading *reading)
{
    return (uint8_t)((reading->raw->opcode & 7) | reading->raw->raw.rex.B << 3);
}

static struct ps_operand operand(enum ps_operand_kind kind, uint8_t base, uint64_t value)
{
    return (struct ps_operand){kind, base, PS_X86_NO_REGISTER, 1, value};
}

static struct ps_operand immediate(const struct reading *reading)
{
    const uint64_t value = reading->raw->raw.imm[0].value.u;
    const bool is_relative = reading->raw->raw.imm[0].is_relative;
    return operand(PS_OPERAND_IMMEDIATE, PS_X86_NO_REGISTER,
                   is_relative ? as_address(reading, reading->next_va + value) : value);
}

static struct ps_operand rm_field(const struct reading *reading)
{
    const ZydisDecodedInstructionRaw *raw = &reading->raw->raw;
    const bool has_sib = raw->modrm.mod != 3 && raw->modrm.rm == 4;
    const uint8_t low = has_sib ? raw->sib.base : raw->modrm.rm;
    struct ps_operand result = operand(raw->modrm.mod == 3 ? PS_OPERAND_REGISTER : PS_OPERAND_MEMORY,
                                       (uint8_t)(low | raw->rex.B << 3), (uint64_t)raw->disp.value);
    if (has_sib && (raw->sib.index != 4 || raw->rex.X)) {
        result.index = (uint8_t)(raw->sib.index | raw->rex.X << 3);
        result.scale = (uint8_t)(1 << raw->sib.scale);
    }
    if (raw->modrm.mod == 0 && low == 5) {
        result.base = PS_X86_NO_REGISTER;
        result.value =
            as_address(reading, result.value + (reading->is_64 && !has_sib ? reading->next_va : 0));
    }
    return result;
}

static uint8_t rm_register(const struct reading *reading)
{
    return reading->raw->raw.modrm.mod == 3 ? rm_field(reading).base : (uint8_t)PS_X86_NO_REGISTER;
}

static void set(struct ps_instruction *instruction, enum ps_operation operation, uint8_t destination,
                struct ps_operand source)
{
    instruction->operation = operation;
    instruction->destination = destination;
    instruction->source = source;
}

static void read_transfer(const struct reading *reading, enum ps_operation operation,
                          struct ps_instruction *instruction)
{
    // A far pointer in the instruction leads nowhere that we can follow.
    instruction->operation = operation;
    if (reading->raw->opcode == 0xff)
        instruction->source = rm_field(reading);
    else if (reading->raw->raw.imm[0].is_relative)
        instruction->source = immediate(reading);
}

static void read_move(const struct reading *reading, struct ps_instruction *instruction)
{
    const uint8_t opcode = reading->raw->opcode;
    if (reading->raw->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
        return;
    if (opcode == 0x8b || opcode == 0x63)
        set(instruction, PS_OP_MOVE, reg_field(reading), rm_field(reading));
    else if (opcode == 0x8a)
        set(instruction, PS_OP_MOVE_BYTE, PS_X86_NO_REGISTER, rm_field(reading));
    else if (opcode == 0x89)
        set(instruction, PS_OP_MOVE, rm_register(reading),
            operand(PS_OPERAND_REGISTER, reg_field(reading), 0));
    else if (opcode == 0xa1)
        set(instruction, PS_OP_MOVE, 0,
            operand(PS_OPERAND_MEMORY, PS_X86_NO_REGISTER,
                    as_address(reading, (uint64_t)reading->raw->raw.disp.value)));
    else if (opcode == 0xc7 || (opcode & 0xf8) == 0xb8)
        set(instruction, PS_OP_MOVE, opcode == 0xc7 ? rm_register(reading) : opcode_register(reading),
            immediate(reading));
}

static void read_sum(const struct reading *reading, bool subtracts, struct ps_instruction *instruction)
{
    const uint8_t opcode = reading->raw->opcode;
    if (opcode == 0x81 || opcode == 0x83 || opcode == 0x05) {
        set(instruction, PS_OP_ADD, opcode == 0x05 ? 0 : rm_register(reading), immediate(reading));
        instruction->source.value = subtracts ? -instruction->source.value : instruction->source.value;
    } else if (opcode == 0x2b || opcode == 0x29) {
        set(instruction, PS_OP_SUBTRACT, opcode == 0x2b ? reg_field(reading) : rm_register(reading),
            opcode == 0x2b ? rm_field(reading) : operand(PS_OPERAND_REGISTER, reg_field(reading), 0));
    } else if (opcode == 0x03) {
        set(instruction, PS_OP_ADD, reg_field(reading), rm_field(reading));
    } else if (opcode == 0x01) {
        set(instruction, PS_OP_ADD, rm_register(reading),
            operand(PS_OPERAND_REGISTER, reg_field(reading), 0));
    }
}

static bool is_branch(const ZydisDecodedInstruction *raw)
{
    return raw->raw.imm[0].is_relative;
}

// For the operations whose operands do not matter.
static enum ps_operation bare_operation(ZydisMnemonic mnemonic)
{
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_LEAVE:
        return PS_OP_LEAVE;
    case ZYDIS_MNEMONIC_NOP:
        return PS_OP_NOP;
    case ZYDIS_MNEMONIC_INT3:
        return PS_OP_BREAKPOINT;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD2:
        return PS_OP_HALT;
    default:
        return PS_OP_OTHER;
    }
}

static void move_stack(struct ps_instruction *instruction, int64_t bytes)
{
    set(instruction, PS_OP_MOVE_STACK, PS_X86_NO_REGISTER,
        operand(PS_OPERAND_IMMEDIATE, PS_X86_NO_REGISTER, (uint64_t)bytes));
}

// Returns false if the instruction is none of those that work on the stack.
static bool read_stack_operation(const struct reading *reading, struct ps_instruction *instruction)
{
    const ZydisDecodedInstruction *raw = reading->raw;
    const bool names_register = (raw->opcode & 0xf0) == 0x50;
    switch (raw->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        instruction->operation = PS_OP_PUSH;
        if (names_register)
            instruction->source = operand(PS_OPERAND_REGISTER, opcode_register(reading), 0);
        else if (raw->raw.imm[0].size)
            instruction->source = immediate(reading);
        return true;
    case ZYDIS_MNEMONIC_POP:
        instruction->operation = PS_OP_POP;
        if (names_register)
            instruction->destination = opcode_register(reading);
        return true;
    case ZYDIS_MNEMONIC_RET:
    case ZYDIS_MNEMONIC_ENTER:
        set(instruction, raw->mnemonic == ZYDIS_MNEMONIC_RET ? PS_OP_RETURN : PS_OP_ENTER, PS_X86_NO_REGISTER,
            immediate(reading));
        return true;
    case ZYDIS_MNEMONIC_PUSHAD:
    case ZYDIS_MNEMONIC_POPAD:
        move_stack(instruction, raw->mnemonic == ZYDIS_MNEMONIC_POPAD ? 32 : -32);
        return true;
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
        move_stack(instruction, reading->is_64 ? -8 : -4);
        return true;
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ:
        move_stack(instruction, reading->is_64 ? 8 : 4);
        return true;
    default:
        return false;
    }
}

static void read_operation(const struct reading *reading, struct ps_instruction *instruction)
{
    const ZydisDecodedInstruction *raw = reading->raw;
    switch (raw->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        read_transfer(reading, PS_OP_CALL, instruction);
        break;
    case ZYDIS_MNEMONIC_JMP:
        read_transfer(reading, PS_OP_JUMP, instruction);
        break;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSXD:
        read_move(reading, instruction);
        break;
    case ZYDIS_MNEMONIC_MOVZX:
        set(instruction, PS_OP_MOVE_BYTE, reg_field(reading), rm_field(reading));
        break;
    case ZYDIS_MNEMONIC_LEA:
        set(instruction, PS_OP_LOAD_ADDRESS, reg_field(reading), rm_field(reading));
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        read_sum(reading, raw->mnemonic == ZYDIS_MNEMONIC_SUB, instruction);
        break;
    case ZYDIS_MNEMONIC_AND:
        if (raw->opcode == 0x81 || raw->opcode == 0x83)
            set(instruction, PS_OP_ALIGN, rm_register(reading), immediate(reading));
        break;
    case ZYDIS_MNEMONIC_XCHG:
        if (raw->opcode == 0x94)
            set(instruction, PS_OP_OVERWRITE, PS_X86_STACK_POINTER, (struct ps_operand){0});
        break;
    case ZYDIS_MNEMONIC_CMP:
        if (raw->raw.imm[0].size)
            set(instruction, PS_OP_COMPARE, PS_X86_NO_REGISTER, immediate(reading));
        break;
    default:
        if (is_branch(raw))
            set(instruction, PS_OP_BRANCH, PS_X86_NO_REGISTER, immediate(reading));
        else if (!read_stack_operation(reading, instruction))
            instruction->operation = bare_operation(raw->mnemonic);
    }
}

static uint64_t cache_key(const uint8_t *bytes, uint8_t length)
{
    const uint64_t word = ps_cursor_u64(&(struct ps_cursor){.bytes = bytes, .size = sizeof word});
    return (word & ((UINT64_C(1) << 8 * length) - 1)) | (uint64_t)length << 8 * LONGEST_HEAD;
}

static struct cache_entry *cache_entry_of(struct ps_decoder *decoder, uint64_t key)
{
    return &decoder->cache[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CACHE_BITS)];
}

static struct ps_instruction instruction_of(const ZydisDecodedInstruction *raw, bool is_64, uint64_t next_va)
{
    const struct reading reading = {raw, is_64, next_va};
    const bool is_wide = raw->raw.imm[0].size >= 32 && !raw->raw.imm[0].is_relative;
    struct ps_instruction instruction = {
        .length = raw->length,
        .destination = PS_X86_NO_REGISTER,
        .constant = is_wide ? as_address(&reading, raw->raw.imm[0].value.u) : 0,
    };
    read_operation(&reading, &instruction);
    return instruction;
}

// Eight bytes must be readable at the number's offset.
static inline uint64_t read_number(const uint8_t *bytes, struct number number)
{
    const uint64_t word =
        ps_cursor_u64(&(struct ps_cursor){.bytes = bytes + number.offset, .size = sizeof word});
    const uint64_t top_bit = number.bits ? UINT64_C(1) << (number.bits - 1) : 0;
    const uint64_t sign = number.is_signed ? top_bit : 0;
    return number.bits ? ((word & (2 * top_bit - 1)) ^ sign) - sign : 0;
}

static uint8_t rex_length(const struct ps_decoder *decoder, const uint8_t *bytes)
{
    return decoder->is_64 & ((bytes[0] & 0xf0) == 0x40);
}

// No head is the start of another, so one that matches is the instruction's.
static bool recall(struct ps_decoder *decoder, const uint8_t *bytes, uint64_t va,
                   struct ps_instruction *instruction)
{
    const uint8_t rex = rex_length(decoder, bytes);
    for (uint8_t lengths = (uint8_t)(decoder->head_lengths[bytes[rex]][bytes[rex + 1]] << rex); lengths;
         lengths &= (uint8_t)(lengths - 1)) {
        const uint64_t key = cache_key(bytes, (uint8_t)__builtin_ctz(lengths));
        const struct cache_entry *entry = cache_entry_of(decoder, key);
        if (entry->key != key)
            continue;
        const uint64_t immediate = read_number(bytes, entry->immediate);
        const uint64_t value =
            entry->instruction.source.value +
            read_number(bytes, entry->displacement) * (uint64_t)entry->displacement.factor +
            immediate * (uint64_t)entry->immediate.factor +
            (entry->is_relative ? va + entry->instruction.length : 0);
        const uint64_t constant = decoder->is_64 ? immediate : (uint32_t)immediate;
        *instruction = entry->instruction;
        instruction->source.value = entry->is_truncated ? (uint32_t)value : value;
        instruction->constant = entry->has_constant ? constant : 0;
        return true;
    }
    return false;
}

// Reads the instruction as if it had these numbers, to see what each adds to the source's value.
static struct ps_instruction read_with(ZydisDecodedInstruction *raw, bool is_64, int64_t displacement,
                                       int64_t immediate, uint64_t next_va)
{
    raw->raw.disp.value = displacement;
    raw->raw.imm[0].value.s = immediate;
    return instruction_of(raw, is_64, next_va);
}

static void remember(struct ps_decoder *decoder, const uint8_t *bytes, ZydisDecodedInstruction *raw)
{
    const ZydisDecodedInstructionRaw *parts = &raw->raw;
    const uint8_t length =
        (uint8_t)(raw->length - (parts->disp.size + parts->imm[0].size + parts->imm[1].size) / 8);
    // 3DNow! has its opcode at the end.
    if (length > LONGEST_HEAD || raw->encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW)
        return;
    const bool is_64 = decoder->is_64;
    const uint64_t key = cache_key(bytes, length);
    const uint8_t rex = rex_length(decoder, bytes);
    // A head of one byte is the same whatever follows it.
    if (length == rex + 1)
        memset(decoder->head_lengths[bytes[rex]], 1 << 1, sizeof *decoder->head_lengths);
    else
        decoder->head_lengths[bytes[rex]][bytes[rex + 1]] |= (uint8_t)(1U << (length - rex));
    struct cache_entry *entry = cache_entry_of(decoder, key);
    entry->key = key;
    entry->instruction = read_with(raw, is_64, 0, 0, 0);
    const uint64_t base = entry->instruction.source.value;
    const struct ps_instruction with_immediate = read_with(raw, is_64, 0, 1, 0);
    entry->has_constant = with_immediate.constant != 0;
    entry->immediate = (struct number){parts->imm[0].offset, parts->imm[0].size, parts->imm[0].is_signed,
                                       (int8_t)(with_immediate.source.value - base)};
    entry->displacement = (struct number){parts->disp.offset, parts->disp.size, true,
                                          (int8_t)(read_with(raw, is_64, 1, 0, 0).source.value - base)};
    entry->is_relative = read_with(raw, is_64, 0, 0, 1).source.value != base;
    entry->is_truncated = read_with(raw, is_64, -1, -1, 0).source.value == UINT32_MAX;
}

bool ps_decode(struct ps_decoder *decoder, const uint8_t *bytes, size_t size, uint64_t va,
               struct ps_instruction *instruction)
{
    const bool has_room = size >= PS_X86_LONGEST + sizeof(uint64_t);
    if (has_room && recall(decoder, bytes, va, instruction))
        return true;
    ZydisDecodedInstruction raw;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder->zydis, NULL, bytes, size, &raw)))
        return false;
    *instruction = instruction_of(&raw, decoder->is_64, va + raw.length);
    if (has_room)
        remember(decoder, bytes, &raw);
    return true;
}

// Returns the length of the `FF /2` that starts at `code`, which has `room` bytes, or 0.
static size_t indirect_call_length(const uint8_t *code, size_t room)
{
    const uint32_t mod = code[1] >> 6, reg = code[1] >> 3 & 7, rm = code[1] & 7;
    const bool has_sib = mod != 3 && rm == 4;
    if (code[0] != 0xff || reg != 2 || (has_sib && room < 3))
        return 0;
    const size_t length = 2U + has_sib;
    const bool is_absolute = mod == 0 && (has_sib ? code[2] & 7 : rm) == 5;
    if (mod == 2 || is_absolute)
        return length + 4;
    return mod == 1 ? length + 1 : length;
}

bool ps_x86_ends_in_indirect_call(const uint8_t *bytes, size_t size)
{
    for (size_t length = 2; length <= size; length++)
        if (indirect_call_length(bytes + size - length, length) == length)
            return true;
    return false;
}
