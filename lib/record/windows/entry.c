// Hands the command line to main as UTF-8.
#include "win32.h"

#include "profstream/base/alloc.h"

#include <fcntl.h>
#include <io.h>
#include <stdio.h>

int main(int argc, char **argv);

int wmain(int argc, wchar_t **wide_argv)
{
    _setmode(_fileno(stdout), _O_BINARY);
    char **argv = ps_alloc((size_t)argc + 1, sizeof *argv);
    for (int i = 0; i < argc; i++)
        argv[i] = ps_win32_utf8(wide_argv[i]);
    const int status = main(argc, argv);
    for (int i = 0; i < argc; i++)
        free(argv[i]);
    free(argv);
    return status;
}
