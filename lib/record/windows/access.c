// Files and a process's memory on Windows, for watching and dumping modules.
#include "../dump/access.h"

#include "win32.h"

#include "profstream/base/alloc.h"

static HANDLE handle_of(intptr_t number)
{
    return (HANDLE)number; // NOLINT(performance-no-int-to-ptr): it was a handle
}

static size_t read_file(intptr_t file, uint64_t place, void *bytes, size_t size)
{
    OVERLAPPED position = {.Offset = (DWORD)place, .OffsetHigh = (DWORD)(place >> 32)};
    DWORD count = 0;
    return ReadFile(handle_of(file), bytes, (DWORD)size, &count, &position) ? count : 0;
}

static size_t read_memory(intptr_t process, uint64_t address, void *bytes, size_t size)
{
    return ps_win32_read(handle_of(process), address, bytes, size) ? size : 0;
}

// Under Wine a module's path is the host's, which Wine opens too.
static HANDLE open_file(const char *path)
{
    wchar_t *wide = ps_win32_wide(path);
    HANDLE file = ps_win32_open(wide);
    const DWORD cause = GetLastError();
    free(wide);
    SetLastError(cause);
    return file;
}

bool ps_byte_source_open_file(struct ps_byte_source *source, const char *path, uint64_t *size)
{
    HANDLE file = path ? open_file(path) : NULL;
    if (!file)
        return false;
    LARGE_INTEGER length = {0};
    GetFileSizeEx(file, &length);
    *source = (struct ps_byte_source){.read = read_file, .handle = (intptr_t)file};
    *size = (uint64_t)length.QuadPart;
    return true;
}

void ps_byte_source_open_memory(struct ps_byte_source *source, intptr_t handle)
{
    HANDLE self = GetCurrentProcess(), copy = NULL;
    DuplicateHandle(self, handle_of(handle), self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS);
    *source = (struct ps_byte_source){read_memory, (intptr_t)copy, .is_loaded = true};
}

void ps_byte_source_close(const struct ps_byte_source *source)
{
    CloseHandle(handle_of(source->handle));
}

bool ps_sha256_of_file(const char *path, struct ps_sha256 *hash, struct ps_error *error)
{
    HANDLE file = open_file(path);
    if (!file)
        return ps_win32_fail(error, "%s", path);
    *hash = ps_win32_sha256(file);
    CloseHandle(file);
    return hash->hex[0] || ps_fail_placed(error, "%s: cannot hash it", path);
}

bool ps_make_folder(const char *path, struct ps_error *error)
{
    wchar_t *wide = ps_win32_wide(path);
    const bool ok = GetFileAttributesW(wide) != INVALID_FILE_ATTRIBUTES || CreateDirectoryW(wide, NULL) ||
                    ps_win32_fail(error, "%s", path);
    free(wide);
    return ok;
}

bool ps_replace_file(const char *from, const char *to, struct ps_error *error)
{
    wchar_t *wide_from = ps_win32_wide(from), *wide_to = ps_win32_wide(to);
    const bool ok =
        MoveFileExW(wide_from, wide_to, MOVEFILE_REPLACE_EXISTING) || ps_win32_fail(error, "%s", to);
    free(wide_from);
    free(wide_to);
    return ok;
}

void ps_remove_file(const char *path)
{
    wchar_t *wide = ps_win32_wide(path);
    DeleteFileW(wide);
    free(wide);
}
