// Decoding and measuring characters, with libunistring.
#include "profstream/base/unicode.h"

#include <unistr.h>
#include <uniwidth.h>

struct ps_character ps_take_character(struct ps_text *text)
{
    ucs4_t code;
    const int length = u8_mbtoucr(&code, (const uint8_t *)text->bytes, text->length);
    const struct ps_text bytes = {text->bytes, length > 0 ? (size_t)length : 1};
    *text = (struct ps_text){text->bytes + bytes.length, text->length - bytes.length};
    return (struct ps_character){code, bytes};
}

size_t ps_character_columns(uint32_t code)
{
    // A control character is shown as `?`.
    return ps_is_control(code) ? 1 : (size_t)uc_width(code, "UTF-8");
}
