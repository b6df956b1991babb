// The call frame information in .eh_frame, read through libdw.
#ifndef PROFSTREAM_IMAGE_CFI_H
#define PROFSTREAM_IMAGE_CFI_H

#include "eh_frame.h"
#include "profstream/image/frame_rule.h"

struct ps_cfi;

// Opens one of the image's records. Returns NULL if it is damaged.
struct ps_cfi *ps_cfi_open(struct ps_eh_frame *frames, size_t record);
void ps_cfi_close(struct ps_cfi *cfi);

struct ps_frame_rule ps_cfi_rule(struct ps_cfi *cfi, uint64_t va);

#endif
