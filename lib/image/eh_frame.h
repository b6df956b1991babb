// The records of .eh_frame, as the Linux Standard Base lays them out.
#ifndef PROFSTREAM_IMAGE_EH_FRAME_H
#define PROFSTREAM_IMAGE_EH_FRAME_H

#include "profstream/image/image.h"

// These fill the image's records: from the .eh_frame at `va`,
// or from the sorted table in the .eh_frame_hdr there.
void ps_eh_frame_index(struct ps_image *image, uint64_t va);
void ps_eh_frame_index_by_header(struct ps_image *image, uint64_t va);

// Set the image and zero the rest. Free both windows when done.
struct ps_eh_frame {
    const struct ps_image *image;
    struct ps_image_window fdes, cies;
};

// As in unwind_tables.h. `record` is the index of one of the image's.
uint32_t ps_eh_frame_function_size(struct ps_eh_frame *frames, size_t record);

// Adds a whole .eh_frame that holds just this record and its CIE, and sets the address at which it must lie.
// Returns false if either is damaged. libdw must not see such a one, since it makes room for every register
// up to the highest that is named, and so can be made to take gigabytes.
bool ps_eh_frame_extract(struct ps_eh_frame *frames, size_t record, struct ps_buffer *section, uint64_t *va);

#endif
