// Copying this process's own vdso.
#include "vdso.h"

#ifdef __linux__
#include <link.h>
#include <sys/auxv.h>

FILE *ps_copy_own_vdso(void)
{
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR); // NOLINT(performance-no-int-to-ptr)
    FILE *copy = header ? tmpfile() : NULL;
    if (!copy)
        return NULL;
    // The kernel maps the whole file, which ends with its section headers.
    const size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    if (fwrite(header, size, 1, copy) == 1 && fflush(copy) == 0)
        return copy;
    fclose(copy);
    return NULL;
}
#else
FILE *ps_copy_own_vdso(void)
{
    return NULL;
}
#endif
