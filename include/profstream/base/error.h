// Errors and warnings as values. The library never prints: it describes, and the caller decides.
#ifndef PROFSTREAM_BASE_ERROR_H
#define PROFSTREAM_BASE_ERROR_H

#include <stdbool.h>

struct ps_error {
    char message[2048];                // why the last failing call failed
    bool placed;                       // the message already says where, or needs no place
    void (*warn)(const char *message); // receives warnings; may be NULL
};

// Sets the message and returns false, so that a failing function can end with `return ps_fail(...)`.
bool ps_fail(struct ps_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Like ps_fail, for a message that starts with its own place. Callers will add no other.
bool ps_fail_placed(struct ps_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Fails with `name: ` and the text of errno.
bool ps_fail_errno(struct ps_error *error, const char *name);

// Puts a place and `: ` before the message, unless it has one. Returns false.
bool ps_error_place(struct ps_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Tells the user of something that does not stop the work.
void ps_warn(const struct ps_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
