// The .pdata and .xdata of a 64-bit PE image, as Microsoft's "x64 exception handling" lays them out.
#ifndef PROFSTREAM_IMAGE_PDATA_H
#define PROFSTREAM_IMAGE_PDATA_H

#include "profstream/image/frame_rule.h"
#include "profstream/image/image.h"

struct ps_pdata {
    const struct ps_image *image;
    struct ps_buffer bytes, scratch;
    struct ps_cursor entries; // empty in any other kind of image
};

struct ps_pdata ps_pdata_open(const struct ps_image *image);
void ps_pdata_close(struct ps_pdata *pdata);

struct ps_frame_rule ps_pdata_rule(struct ps_pdata *pdata, uint64_t va);

// Adds an unnamed symbol for each function in the table.
void ps_pdata_add_symbols(struct ps_image *image);

#endif
