// Text and scales for SVG, which the picture of ps-frames and the page of ps-why share.
#ifndef PROFSTREAM_VIEWS_FRAMES_MARKUP_H
#define PROFSTREAM_VIEWS_FRAMES_MARKUP_H

#include "profstream/base/buffer.h"

// Adds any bytes as the text of an XML or HTML element, cut to `most` characters. It is not for an attribute.
void ps_svg_add_text(struct ps_buffer *out, struct ps_text name, size_t most);

// Returns 1, 2 or 5 times a power of ten: the least that is no less than `least`.
double ps_svg_round_step(double least);

#endif
