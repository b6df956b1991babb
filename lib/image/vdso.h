// The vdso is the kernel's code in every process. It has no file, but the same kernel gives us the same one.
#ifndef PROFSTREAM_IMAGE_VDSO_H
#define PROFSTREAM_IMAGE_VDSO_H

#include <stdio.h>

// Returns a temporary file that holds this process's vdso, or NULL if it has none.
FILE *ps_copy_own_vdso(void);

#endif
