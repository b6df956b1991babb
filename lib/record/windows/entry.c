// Where the recorder starts on Windows, and its command line and messages, which are UTF-8 within it.
#include "suspension.h"

#include "profstream/base/alloc.h"
#include "profstream/base/console.h"

#include <fcntl.h>
#include <io.h>
#include <stdio.h>

int main(int argc, char **argv);

int wmain(int argc, wchar_t **wide_argv)
{
    if (argc == 3 && wcscmp(wide_argv[1], L"" PS_WATCHDOG_OPTION) == 0)
        return ps_watchdog_run(wcstoul(wide_argv[2], NULL, 10));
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

// A console would read UTF-8 in its own code page.
void ps_console_write(const char *text)
{
    wchar_t *wide = ps_win32_wide(text);
    DWORD count = 0;
    // This fails unless standard error is a console.
    if (!WriteConsoleW(GetStdHandle(STD_ERROR_HANDLE), wide, (DWORD)wcslen(wide), &count, NULL)) {
        fputs(text, stderr);
        // Microsoft's C library buffers standard error when it is a file or a pipe.
        fflush(stderr);
    }
    free(wide);
}
