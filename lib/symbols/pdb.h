// The functions in a PDB, from llvm-pdbutil.
#ifndef PROFSTREAM_SYMBOLS_PDB_H
#define PROFSTREAM_SYMBOLS_PDB_H

#include "profstream/analysis/functions.h"
#include "profstream/image/image.h"

// Fills the empty `table` with the PDB's functions that lie in the image's code, sorted. Fails if the PDB's
// GUID and age are not `id`. Free the table even on failure.
bool ps_pdb_read(struct ps_functions *table, const char *path, const struct ps_image *image, const char *id,
                 struct ps_error *error);

#endif
