// Text, errors and files as Windows has them. Our own strings are UTF-8.
#ifndef PROFSTREAM_RECORD_WINDOWS_WIN32_H
#define PROFSTREAM_RECORD_WINDOWS_WIN32_H

#include "profstream/base/digest.h"
#include "profstream/base/text.h"

#include <windows.h>
#include <winternl.h>

// Each returns a string for the caller to free.
wchar_t *ps_win32_wide(const char *text);
char *ps_win32_utf8(const wchar_t *text);

// Puts `: ` and the text of the last error after the message. Returns false.
bool ps_win32_fail(struct ps_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Returns a function that only some systems have, or NULL. Cast it to its own type.
typedef void ps_win32_function(void);
ps_win32_function *ps_win32_find(const wchar_t *library, const char *name);

bool ps_win32_is_wine(void);

// Reads all `size` bytes of a process's memory, or returns false.
bool ps_win32_read(HANDLE process, uint64_t address, void *bytes, size_t size);

// Opens a file to read, whoever else has it open. Returns NULL if it cannot.
HANDLE ps_win32_open(const wchar_t *path);

// Returns the path under which ps-resolve will find the file, for the caller to free: under Wine, the host's.
char *ps_win32_host_path(const wchar_t *path);

// Returns the hash of the whole file, or the empty one.
struct ps_sha256 ps_win32_sha256(HANDLE file);

#endif
