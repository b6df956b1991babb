// Reading the extents of functions from .eh_frame, as the Linux Standard Base lays it out.
#include "format.h"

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
    struct ps_image *image;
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

// Returns how the records of the CIE at `offset` encode addresses, or ENCODING_NONE if they are of no use.
static uint8_t encoding_of(const struct frames *frames, struct ps_cursor cie, uint64_t offset)
{
    ps_cursor_seek(&cie, offset);
    read_length(&cie);
    const uint32_t id = ps_cursor_u32(&cie);
    const uint8_t version = ps_cursor_u8(&cie);
    struct ps_text letters = ps_cursor_string(&cie, LONGEST_AUGMENTATION);
    if (version == 4)
        ps_cursor_u16(&cie); // the sizes of an address and of a segment
    if (ps_text_skip(&letters, "eh"))
        ps_cursor_word(&cie, frames->image->bits); // GCC 2's pointer to its exception table
    // The alignments of code and data, and the return register, which on x86 is one byte in every version.
    read_leb(&cie, false);
    read_leb(&cie, true);
    read_leb(&cie, false);
    uint8_t encoding = FORM_WORD;
    for (size_t i = 0; i < letters.length; i++) {
        if (letters.bytes[i] == 'z')
            read_leb(&cie, false);
        else if (letters.bytes[i] == 'R')
            encoding = ps_cursor_u8(&cie);
        else if (letters.bytes[i] == 'L')
            ps_cursor_u8(&cie);
        else if (letters.bytes[i] == 'P')
            read_number(&cie, ps_cursor_u8(&cie), frames->image->bits);
        else // Such as S: a signal's trampoline, whose record starts before its code.
            return ENCODING_NONE;
    }
    return cie.failed || id != 0 || version > 4 ? ENCODING_NONE : encoding;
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

// `record` is just past its length, and ends where the record does.
static void read_record(const struct frames *frames, struct ps_cursor record)
{
    const uint64_t place = record.at, distance = ps_cursor_u32(&record);
    const uint8_t encoding = distance ? encoding_of(frames, record, place - distance) : ENCODING_NONE;
    const uint64_t va = read_address(frames, &record, encoding);
    const uint64_t size = read_number(&record, encoding, frames->image->bits);
    if (!record.failed && size > 0 && !is_plt(frames->image, va, size))
        ps_image_add_symbol(frames->image, va, size, (struct ps_text){0}, false);
}

void ps_eh_frame_read(struct ps_image *image, uint64_t va)
{
    const struct frames frames = {image, va};
    image->file->eh_frame_va = va;
    struct ps_buffer scratch = {0};
    struct ps_cursor cursor = ps_image_read(image, va, UINT32_MAX, &scratch);
    for (uint64_t length; (length = read_length(&cursor)) != 0;) {
        const size_t start = cursor.at;
        if (ps_cursor_take(&cursor, length))
            read_record(&frames, (struct ps_cursor){cursor.bytes, cursor.at, start, false});
    }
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
