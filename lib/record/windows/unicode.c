// Decoding characters, with Windows's own converter.
#include "profstream/base/unicode.h"

#include "win32.h"

struct ps_character ps_take_character(struct ps_text *text)
{
    // The converter does not say how many bytes made a character, so it is given one more at a time.
    struct ps_character found = {PS_REPLACEMENT_CHARACTER, {text->bytes, 1}};
    for (size_t length = 1; length <= 4 && length <= text->length; length++) {
        wchar_t units[2];
        const int count =
            MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text->bytes, (int)length, units, 2);
        if (count > 0) {
            found.code = count == 1 ? units[0] : 0x10000U + ((units[0] & 0x3ffU) << 10) + (units[1] & 0x3ffU);
            found.bytes.length = length;
            break;
        }
    }
    *text = (struct ps_text){text->bytes + found.bytes.length, text->length - found.bytes.length};
    return found;
}
