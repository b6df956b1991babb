// The call frame information in .eh_frame, read through libdw.
#ifndef PROFSTREAM_IMAGE_CFI_H
#define PROFSTREAM_IMAGE_CFI_H

#include "profstream/image/frame_rule.h"
#include "profstream/image/image.h"

struct ps_cfi;

// Returns NULL if the image has none.
struct ps_cfi *ps_cfi_open(const struct ps_image *image);
void ps_cfi_close(struct ps_cfi *cfi);

struct ps_frame_rule ps_cfi_rule(struct ps_cfi *cfi, uint64_t va);

#endif
