// Names from a module's PDB or its separate ELF debug file. Only local files are read.
#ifndef PROFSTREAM_SYMBOLS_DEBUG_FILE_H
#define PROFSTREAM_SYMBOLS_DEBUG_FILE_H

#include "profstream/analysis/functions.h"
#include "profstream/image/image.h"

// Adds the functions of the image's debug file to `table`, which is sorted. The table's names and sizes hold,
// and so do the image's own names. The file is sought beside the image, in the two folders, which
// may be NULL, and in the system's directory. One that cannot be used is a warning.
bool ps_debug_file_add(struct ps_functions *table, const struct ps_image *image, const char *symbols_folder,
                       const char *images_folder, struct ps_error *error);

#endif
