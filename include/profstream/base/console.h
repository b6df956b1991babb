// Showing text to the user. The recorder for Windows has its own way, in lib/record/windows.
#ifndef PROFSTREAM_BASE_CONSOLE_H
#define PROFSTREAM_BASE_CONSOLE_H

// Writes UTF-8 text to standard error.
void ps_console_write(const char *text);

#endif
