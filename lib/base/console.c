// Showing text to the user, where a terminal takes UTF-8.
#include "profstream/base/console.h"

#include <stdio.h>

void ps_console_write(const char *text)
{
    fputs(text, stderr);
}
