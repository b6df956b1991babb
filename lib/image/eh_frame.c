// Reading the records of .eh_frame. cfi.c has libdw run their instructions.
#include "eh_frame.h"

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
    ORIGIN_HEADER = 0x30,
    ENCODING_NONE = 0xff,
    LONGEST_AUGMENTATION = 8,
    LONGEST_CIE = 1024, // it is read again for each function
    LONGEST_FDE = 16 << 20,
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

// `va` is that of the cursor's first byte.
static uint64_t read_address(const struct ps_image *image, uint64_t va, struct ps_cursor *cursor,
                             uint8_t encoding)
{
    const uint8_t origin = encoding & ORIGIN_MASK;
    uint64_t address = origin == ORIGIN_HERE ? va + cursor->at : 0;
    address += read_number(cursor, encoding, image->bits);
    cursor->failed |= origin != 0 && origin != ORIGIN_HERE;
    return image->bits == 32 ? (uint32_t)address : address;
}

// Returns the record at `va`, with the cursor just past its length. It is empty if there is none.
static struct ps_cursor read_record(const struct ps_image *image, uint64_t va, uint64_t longest,
                                    struct ps_image_window *window)
{
    struct ps_cursor head = ps_image_read_near(image, va, sizeof(uint32_t) + sizeof(uint64_t), window);
    const uint64_t length = read_length(&head);
    if (length > 0 && length <= longest) {
        const struct ps_cursor record = ps_image_read_near(image, va, head.at + (size_t)length, window);
        if (record.size == head.at + length)
            return (struct ps_cursor){record.bytes, record.size, head.at, false};
    }
    return (struct ps_cursor){.failed = true};
}

// A common information entry, which the records of many functions share.
struct cie {
    uint8_t encoding;              // of their addresses, or ENCODING_NONE if the entry cannot be read
    bool has_data;                 // it and they have a block of data before their instructions
    bool is_signal;                // they are of a signal's trampoline, and start before its code
    struct ps_cursor instructions; // over the whole entry
};

static struct cie read_cie(struct ps_eh_frame *frames, uint64_t va)
{
    struct ps_cursor record = read_record(frames->image, va, LONGEST_CIE, &frames->cies);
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
    size_t link_at;                // of its distance from the CIE
    struct ps_cursor instructions; // over the whole record. It has failed if that is a CIE, or cannot be read
};

static struct fde read_fde(struct ps_eh_frame *frames, uint64_t va)
{
    struct ps_cursor record = read_record(frames->image, va, LONGEST_FDE, &frames->fdes);
    struct fde fde = {.link_at = record.at};
    const uint32_t distance = ps_cursor_u32(&record);
    record.failed |= distance == 0;
    if (!record.failed) {
        fde.cie = read_cie(frames, va + fde.link_at - distance);
        fde.va = read_address(frames->image, va, &record, fde.cie.encoding);
        fde.size = read_number(&record, fde.cie.encoding, frames->image->bits);
    }
    if (fde.cie.has_data)
        ps_cursor_take(&record, read_leb(&record, false));
    fde.instructions = record;
    return fde;
}

// Linkers give one record to a whole PLT. It starts with a jump through a slot, after at most a push of
// another slot or an ENDBR, and perhaps with a BND prefix.
static bool is_plt(const struct ps_image *image, uint64_t va, uint64_t size)
{
    const struct ps_section *section = ps_image_section_at(image, va);
    if (image->format != PS_IMAGE_ELF || va % 8 != 0 || size % 8 != 0 || !section ||
        strcmp(section->name, ".text") == 0)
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

uint32_t ps_eh_frame_function_size(struct ps_eh_frame *frames, size_t record)
{
    const struct ps_image *image = frames->image;
    const struct fde fde = read_fde(frames, image->base + image->records[record].place);
    const uint64_t size = fde.va + fde.size - (image->base + image->records[record].rva);
    const bool is_function = !fde.instructions.failed && !fde.cie.is_signal && fde.size > 0 &&
                             size < image->size && !is_plt(image, fde.va, fde.size);
    return is_function ? (uint32_t)size : 0;
}

void ps_eh_frame_index(struct ps_image *image, uint64_t va)
{
    struct ps_eh_frame frames = {.image = image};
    size_t capacity = 0;
    for (struct fde fde; (fde = read_fde(&frames, va)).instructions.size > 0; va += fde.instructions.size) {
        if (fde.instructions.failed || fde.size == 0 || !ps_image_is_code(image, fde.va + fde.cie.is_signal))
            continue;
        image->records = ps_grow(image->records, &capacity, image->record_count + 1, sizeof *image->records);
        image->records[image->record_count++] =
            (struct ps_unwind_record){(uint32_t)(fde.va - image->base), (uint32_t)(va - image->base)};
    }
    ps_buffer_free(&frames.fdes.bytes);
    ps_buffer_free(&frames.cies.bytes);
}

void ps_eh_frame_index_by_header(struct ps_image *image, uint64_t va)
{
    enum { LONGEST_HEADER = 24, ENTRY_BYTES = 8 };
    struct ps_buffer bytes = {0};
    struct ps_cursor header = ps_image_read(image, va, LONGEST_HEADER, &bytes);
    const uint8_t version = ps_cursor_u8(&header), frames_encoding = ps_cursor_u8(&header);
    const uint8_t count_encoding = ps_cursor_u8(&header), table_encoding = ps_cursor_u8(&header);
    const uint64_t frames_va = read_address(image, va, &header, frames_encoding);
    const bool is_sound = version == 1 && !header.failed;
    const size_t count = (uint32_t)read_number(&header, count_encoding, image->bits);
    if (!is_sound || header.failed || table_encoding != (ORIGIN_HEADER | FORM_S32)) {
        ps_buffer_free(&bytes);
        if (is_sound)
            ps_eh_frame_index(image, frames_va);
        return;
    }
    // An entry is as large as a record, which takes its place.
    struct ps_cursor table = ps_image_read(image, va + header.at, count * ENTRY_BYTES, &bytes);
    image->records = (void *)bytes.bytes;
    for (const uint32_t origin = (uint32_t)(va - image->base); ps_cursor_left(&table) >= ENTRY_BYTES;) {
        const uint32_t rva = origin + ps_cursor_u32(&table);
        image->records[image->record_count++] =
            (struct ps_unwind_record){rva, origin + ps_cursor_u32(&table)};
    }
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

static bool are_sound(const struct ps_eh_frame *frames, struct ps_cursor instructions, uint8_t encoding)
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

bool ps_eh_frame_extract(struct ps_eh_frame *frames, size_t record, struct ps_buffer *section, uint64_t *va)
{
    const uint64_t place = frames->image->base + frames->image->records[record].place;
    const struct fde fde = read_fde(frames, place);
    const struct ps_cursor cie = fde.cie.instructions;
    if (!cie.bytes || !fde.instructions.bytes || !are_sound(frames, fde.instructions, fde.cie.encoding) ||
        !are_sound(frames, cie, fde.cie.encoding))
        return false;
    // The record keeps its address, since its function's counts from there.
    *va = place - cie.size;
    ps_buffer_add(section, (struct ps_text){(const char *)cie.bytes, cie.size});
    const size_t link_at = section->length + fde.link_at;
    ps_buffer_add(section, (struct ps_text){(const char *)fde.instructions.bytes, fde.instructions.size});
    for (size_t i = 0; i < sizeof(uint32_t); i++)
        section->bytes[link_at + i] = (char)((cie.size + fde.link_at) >> 8 * i);
    return true;
}
