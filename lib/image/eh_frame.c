// Reading the records of .eh_frame, as the Linux Standard Base lays them out. cfi.c has libdw run their
// instructions.
#include "format.h"

#include "profstream/base/alloc.h"

#include <dwarf.h>

enum {
    FORM_MASK = 0x0f,
    FORM_WORD = 0x00,
    FORM_ULEB = 0x01,
    FORM_U16 = 0x02,
    FORM_U32 = 0x03,
    FORM_U64 = 0x04,
    FORM_SLEB = 0x09,
    FORM_S16 = 0x0a,
    FORM_S32 = 0x0b,
    FORM_S64 = 0x0c,
    ORIGIN_MASK = 0x70,
    ORIGIN_HERE = 0x10,
    ENCODING_NONE = 0xff,
    LONGEST_AUGMENTATION = 8,
};

struct frames {
    const struct ps_image *image;
    uint64_t va; // of the first byte that the cursors hold
};

static uint64_t read_leb(struct ps_cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        const uint8_t byte = ps_cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && byte & 0x40 ? value | ~UINT64_C(0x7f) << shift : value;
    }
    return value;
}

// A record's length is 0 at the end of the section.
static uint64_t read_length(struct ps_cursor *cursor)
{
    const uint32_t length = ps_cursor_u32(cursor);
    return length == UINT32_MAX ? ps_cursor_u64(cursor) : length;
}

static uint64_t read_number(struct ps_cursor *cursor, uint8_t encoding, uint32_t bits)
{
    switch (encoding & FORM_MASK) {
    case FORM_WORD:
        return ps_cursor_word(cursor, bits);
    case FORM_ULEB:
        return read_leb(cursor, false);
    case FORM_SLEB:
        return read_leb(cursor, true);
    case FORM_U16:
        return ps_cursor_u16(cursor);
    case FORM_S16:
        return (uint64_t)(int16_t)ps_cursor_u16(cursor);
    case FORM_U32:
        return ps_cursor_u32(cursor);
    case FORM_S32:
        return (uint64_t)(int32_t)ps_cursor_u32(cursor);
    case FORM_U64:
    case FORM_S64:
        return ps_cursor_u64(cursor);
    default:
        cursor->failed = true;
        return 0;
    }
}

static uint64_t read_address(const struct frames *frames, struct ps_cursor *cursor, uint8_t encoding)
{
    const uint8_t origin = encoding & ORIGIN_MASK;
    uint64_t address = origin == ORIGIN_HERE ? frames->va + cursor->at : 0;
    address += read_number(cursor, encoding, frames->image->bits);
    cursor->failed |= origin != 0 && origin != ORIGIN_HERE;
    return frames->image->bits == 32 ? (uint32_t)address : address;
}

// Returns the next record, from just past its length up to its end. It has failed if there is none.
static struct ps_cursor take_record(struct ps_cursor *section)
{
    const uint64_t length = read_length(section);
    const size_t start = section->at;
    const bool is_whole = length != 0 && ps_cursor_take(section, length);
    return (struct ps_cursor){section->bytes, is_whole ? section->at : start, start, !is_whole};
}

// A common information entry, which the records of many functions share.
struct cie {
    uint8_t encoding; // of their addresses, or ENCODING_NONE if the entry cannot be read
    bool has_data;    // it and they have a block of data before their instructions
    bool is_signal;   // they are of a signal's trampoline, and start before its code
    struct ps_cursor instructions;
};

static struct cie read_cie(const struct frames *frames, struct ps_cursor section, uint64_t offset)
{
    ps_cursor_seek(&section, offset);
    struct ps_cursor record = take_record(&section);
    const uint32_t id = ps_cursor_u32(&record);
    const uint8_t version = ps_cursor_u8(&record);
    struct ps_text letters = ps_cursor_string(&record, LONGEST_AUGMENTATION);
    if (version == 4)
        ps_cursor_u16(&record); // the sizes of an address and of a segment
    if (ps_text_skip(&letters, "eh"))
        ps_cursor_word(&record, frames->image->bits); // GCC 2's pointer to its exception table
    // The alignments of code and data, and the return register, which on x86 is one byte in every version.
    read_leb(&record, false);
    read_leb(&record, true);
    record.failed |= ps_cursor_u8(&record) > INT8_MAX;
    struct cie cie = {FORM_WORD, .has_data = ps_text_skip(&letters, "z")};
    const uint64_t data_size = cie.has_data ? read_leb(&record, false) : 0;
    cie.instructions = record;
    ps_cursor_take(&cie.instructions, data_size);
    for (size_t i = 0; i < letters.length; i++) {
        if (letters.bytes[i] == 'R')
            cie.encoding = ps_cursor_u8(&record);
        else if (letters.bytes[i] == 'L')
            ps_cursor_u8(&record);
        else if (letters.bytes[i] == 'P')
            read_number(&record, ps_cursor_u8(&record), frames->image->bits);
        else if (letters.bytes[i] == 'S')
            cie.is_signal = true;
        else
            record.failed = true;
    }
    if (record.failed || id != 0 || version > 4 || (letters.length > 0 && !cie.has_data))
        cie.encoding = ENCODING_NONE;
    return cie;
}

// A function's record, or frame description entry.
struct fde {
    struct cie cie;
    uint64_t va, size;
    struct ps_cursor instructions; // it has failed if the record cannot be read
};

// Returns false if the record is a CIE.
static bool read_fde(const struct frames *frames, struct ps_cursor record, struct fde *fde)
{
    const uint64_t place = record.at, distance = ps_cursor_u32(&record);
    if (distance == 0)
        return false;
    fde->cie = read_cie(frames, record, place - distance);
    fde->va = read_address(frames, &record, fde->cie.encoding);
    fde->size = read_number(&record, fde->cie.encoding, frames->image->bits);
    if (fde->cie.has_data)
        ps_cursor_take(&record, read_leb(&record, false));
    fde->instructions = record;
    return true;
}

// Linkers give one record to a whole PLT. It starts with a jump through a slot, after at most a push of
// another slot or an ENDBR, and perhaps with a BND prefix.
static bool is_plt(const struct ps_image *image, uint64_t va, uint64_t size)
{
    if (image->format != PS_IMAGE_ELF || va % 8 != 0 || size % 8 != 0)
        return false;
    struct ps_buffer scratch = {0};
    const struct ps_cursor cursor = ps_image_read(image, va, 9, &scratch);
    struct ps_text code = {(const char *)cursor.bytes, cursor.size};
    if (code.length > 6 && (ps_text_starts(code, "\xff\x35") || ps_text_starts(code, "\xff\xb3")))
        code = (struct ps_text){code.bytes + 6, code.length - 6};
    else if (!ps_text_skip(&code, "\xf3\x0f\x1e\xfa"))
        ps_text_skip(&code, "\xf3\x0f\x1e\xfb");
    ps_text_skip(&code, "\xf2");
    const bool jumps = ps_text_starts(code, "\xff\x25") || ps_text_starts(code, "\xff\xa3");
    ps_buffer_free(&scratch);
    return jumps;
}

void ps_eh_frame_read(struct ps_image *image, uint64_t va)
{
    const struct frames frames = {image, va};
    image->file->eh_frame_va = va;
    struct ps_buffer scratch = {0};
    struct ps_cursor section = ps_image_read(image, va, UINT32_MAX, &scratch);
    struct fde fde;
    for (struct ps_cursor record; !(record = take_record(&section)).failed;)
        if (read_fde(&frames, record, &fde) && !fde.instructions.failed && !fde.cie.is_signal &&
            fde.size > 0 && !is_plt(image, fde.va, fde.size))
            ps_image_add_symbol(image, fde.va, fde.size, (struct ps_text){0}, false);
    ps_buffer_free(&scratch);
}

void ps_eh_frame_read_by_header(struct ps_image *image, uint64_t va)
{
    struct ps_buffer scratch = {0};
    struct ps_cursor cursor = ps_image_read(image, va, 16, &scratch);
    const uint8_t version = ps_cursor_u8(&cursor), encoding = ps_cursor_u8(&cursor);
    ps_cursor_u16(&cursor);
    const uint64_t frames_va = read_address(&(struct frames){image, va}, &cursor, encoding);
    ps_buffer_free(&scratch);
    if (version == 1 && !cursor.failed)
        ps_eh_frame_read(image, frames_va);
}

// Checking the instructions

// Returns a letter for each operand, or NULL if the opcode is unknown: `r` for a register, `n` for another
// LEB128 number, `b` for a block, `a` for an address, and a digit for so many bytes.
static const char *operands_of(uint8_t opcode)
{
    static const char *const operands[] = {
        [DW_CFA_nop] = "",
        [DW_CFA_set_loc] = "a",
        [DW_CFA_advance_loc1] = "1",
        [DW_CFA_advance_loc2] = "2",
        [DW_CFA_advance_loc4] = "4",
        [DW_CFA_offset_extended] = "rn",
        [DW_CFA_restore_extended] = "r",
        [DW_CFA_undefined] = "r",
        [DW_CFA_same_value] = "r",
        [DW_CFA_register] = "rr",
        [DW_CFA_remember_state] = "",
        [DW_CFA_restore_state] = "",
        [DW_CFA_def_cfa] = "rn",
        [DW_CFA_def_cfa_register] = "r",
        [DW_CFA_def_cfa_offset] = "n",
        [DW_CFA_def_cfa_expression] = "b",
        [DW_CFA_expression] = "rb",
        [DW_CFA_offset_extended_sf] = "rn",
        [DW_CFA_def_cfa_sf] = "rn",
        [DW_CFA_def_cfa_offset_sf] = "n",
        [DW_CFA_val_offset] = "rn",
        [DW_CFA_val_offset_sf] = "rn",
        [DW_CFA_val_expression] = "rb",
        [DW_CFA_GNU_args_size] = "n",
        [DW_CFA_GNU_negative_offset_extended] = "rn",
    };
    // These three hold their first operand in the opcode.
    if (opcode >= DW_CFA_advance_loc)
        return opcode >= DW_CFA_offset && opcode < DW_CFA_restore ? "n" : "";
    return opcode < PS_COUNT(operands) ? operands[opcode] : NULL;
}

static bool are_sound(const struct frames *frames, struct ps_cursor instructions, uint8_t encoding)
{
    enum { MOST_REGISTERS = 256, MOST_STATES = 1024 };
    int64_t states = 0;
    while (!instructions.failed && ps_cursor_left(&instructions) > 0) {
        const uint8_t opcode = ps_cursor_u8(&instructions);
        const char *operand = operands_of(opcode);
        states += (opcode == DW_CFA_remember_state) - (opcode == DW_CFA_restore_state);
        if (!operand || states > MOST_STATES)
            return false;
        for (; *operand; operand++) {
            if (*operand == 'r' && read_leb(&instructions, false) >= MOST_REGISTERS)
                return false;
            if (*operand == 'n')
                read_leb(&instructions, false);
            else if (*operand == 'b')
                ps_cursor_take(&instructions, read_leb(&instructions, false));
            else if (*operand == 'a')
                read_number(&instructions, encoding, frames->image->bits);
            else if (*operand != 'r')
                ps_cursor_take(&instructions, (uint64_t)(*operand - '0'));
        }
    }
    return !instructions.failed;
}

static bool is_sound(const struct frames *frames, const struct fde *fde)
{
    enum { MOST_CIE_BYTES = 1024 }; // they are checked again for each function
    return ps_cursor_left(&fde->cie.instructions) <= MOST_CIE_BYTES &&
           are_sound(frames, fde->cie.instructions, fde->cie.encoding) &&
           are_sound(frames, fde->instructions, fde->cie.encoding);
}

size_t ps_eh_frame_sound_size(const struct ps_image *image, struct ps_cursor section)
{
    const struct frames frames = {image, image->file->eh_frame_va};
    size_t size = 0;
    struct fde fde;
    for (struct ps_cursor record; !(record = take_record(&section)).failed; size = section.at)
        if (read_fde(&frames, record, &fde) && !is_sound(&frames, &fde))
            break;
    return size;
}
