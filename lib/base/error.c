// Errors and warnings as values.
#include "profstream/base/error.h"

#include "profstream/base/buffer.h"

#include <errno.h>
#include <stdio.h>

bool ps_fail(struct ps_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->placed = false;
    return false;
}

bool ps_fail_placed(struct ps_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->placed = true;
    return false;
}

bool ps_fail_errno(struct ps_error *error, const char *name)
{
    return ps_fail_placed(error, "%s: %s", name, strerror(errno));
}

bool ps_error_place(struct ps_error *error, const char *format, ...)
{
    if (error->placed)
        return false;
    struct ps_buffer whole = {0};
    va_list arguments;
    va_start(arguments, format);
    ps_buffer_vformat(&whole, format, arguments);
    va_end(arguments);
    ps_buffer_format(&whole, ": %s", error->message);
    ps_fail_placed(error, "%s", ps_buffer_string(&whole));
    ps_buffer_free(&whole);
    return false;
}

void ps_warn(const struct ps_error *error, const char *format, ...)
{
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (error->warn)
        error->warn(message);
}
