// Text and scales for SVG.
#include "markup.h"

#include "profstream/base/unicode.h"

#include <math.h>

static void add_character(struct ps_buffer *out, struct ps_text character)
{
    if (ps_text_is(character, "<"))
        ps_buffer_add_string(out, "&lt;");
    else if (ps_text_is(character, ">"))
        ps_buffer_add_string(out, "&gt;");
    else if (ps_text_is(character, "&"))
        ps_buffer_add_string(out, "&amp;");
    else if (ps_text_is(character, "\xef\xbf\xbe") || ps_text_is(character, "\xef\xbf\xbf"))
        ps_buffer_add_byte(out, '?'); // valid in UTF-8, but not in XML
    else
        ps_buffer_add_printable(out, character);
}

void ps_svg_add_text(struct ps_buffer *out, struct ps_text name, size_t most)
{
    for (size_t count = 1; name.length > 0; count++) {
        const struct ps_character next = ps_take_character(&name);
        if (count == most && name.length > 0) {
            ps_buffer_add_string(out, "&#8230;");
            return;
        }
        add_character(out, next.bytes);
    }
}

double ps_svg_round_step(double least)
{
    const double power = pow(10, floor(log10(least)));
    if (least <= power)
        return power;
    if (least <= 2 * power)
        return 2 * power;
    return least <= 5 * power ? 5 * power : 10 * power;
}
