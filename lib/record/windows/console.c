// Showing text to the user on Windows, where a console would read UTF-8 in its own code page.
#include "profstream/base/console.h"

#include "win32.h"

#include <stdio.h>
#include <stdlib.h>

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
