// The .pdata and .xdata of a 64-bit PE image, as Microsoft's "x64 exception handling" lays them out.
#ifndef PROFSTREAM_IMAGE_PDATA_H
#define PROFSTREAM_IMAGE_PDATA_H

#include "profstream/image/frame_rule.h"
#include "profstream/image/image.h"

// Fills the image's records, if it has this table.
void ps_pdata_index(struct ps_image *image);

// Set the image and zero the rest. Free both windows when done.
struct ps_pdata {
    const struct ps_image *image;
    struct ps_image_window entries, codes;
};

// These are as in unwind_tables.h. `record` is the index of one of the image's.
uint32_t ps_pdata_function_size(struct ps_pdata *pdata, size_t record);
struct ps_frame_rule ps_pdata_rule(struct ps_pdata *pdata, size_t record, uint64_t va);

#endif
