// Showing text to the user. The recorder for Windows has its own way, in lib/record/windows.
#ifndef PROFSTREAM_BASE_CONSOLE_H
#define PROFSTREAM_BASE_CONSOLE_H

#include <stdio.h>

// Writes UTF-8 text to standard error.
#ifdef _WIN32
void ps_console_write(const char *text);
#else
static inline void ps_console_write(const char *text)
{
    fputs(text, stderr);
}
#endif

#endif
