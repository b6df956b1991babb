// Text, errors and files as Windows has them.
#include "win32.h"

#include "profstream/base/alloc.h"
#include "profstream/base/buffer.h"

#include <bcrypt.h>
#include <stdio.h>

enum { LONGEST_PATH = 32768, BLOCK_BYTES = 1 << 20 };

wchar_t *ps_win32_wide(const char *text)
{
    const int count = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
    wchar_t *wide = ps_alloc((size_t)count, sizeof *wide);
    MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
    return wide;
}

char *ps_win32_utf8(const wchar_t *text)
{
    const int count = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *utf8 = ps_alloc((size_t)count, 1);
    WideCharToMultiByte(CP_UTF8, 0, text, -1, utf8, count, NULL, NULL);
    return utf8;
}

bool ps_win32_fail(struct ps_error *error, const char *format, ...)
{
    const DWORD code = GetLastError();
    wchar_t wide[512] = L"";
    FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK,
                   NULL, code, 0, wide, PS_COUNT(wide), NULL);
    char *cause = ps_win32_utf8(wide);
    struct ps_buffer what = {0};
    va_list arguments;
    va_start(arguments, format);
    ps_buffer_vformat(&what, format, arguments);
    va_end(arguments);
    ps_fail_placed(error, "%s: %.*s (error %lu)", ps_buffer_string(&what),
                   PS_QUOTE(ps_text_trim(ps_text_of(cause))), code);
    ps_buffer_free(&what);
    free(cause);
    return false;
}

ps_win32_function *ps_win32_find(const wchar_t *library, const char *name)
{
    return (ps_win32_function *)GetProcAddress(GetModuleHandleW(library), name);
}

bool ps_win32_is_wine(void)
{
    return ps_win32_find(L"ntdll", "wine_get_version") != NULL;
}

bool ps_win32_read(HANDLE process, uint64_t address, void *bytes, size_t size)
{
    const uintptr_t place = (uintptr_t)address;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's
    return place == address && ReadProcessMemory(process, (const void *)place, bytes, size, NULL);
}

HANDLE ps_win32_open(const wchar_t *path)
{
    HANDLE file = CreateFileW(path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                              NULL, OPEN_EXISTING, 0, NULL);
    return file == INVALID_HANDLE_VALUE ? NULL : file;
}

// A 32-bit process names its libraries in system32, though they lie in syswow64. An open file tells which.
static wchar_t *final_path(const wchar_t *path)
{
    wchar_t *final = ps_alloc(LONGEST_PATH, sizeof *final);
    HANDLE file = ps_win32_open(path);
    const DWORD length = file ? GetFinalPathNameByHandleW(file, final, LONGEST_PATH, 0) : 0;
    if (file)
        CloseHandle(file);
    if (length == 0 || length >= LONGEST_PATH)
        lstrcpynW(final, path, LONGEST_PATH);
    return final;
}

char *ps_win32_host_path(const wchar_t *path)
{
    typedef char *CDECL translator(const wchar_t *);
    translator *to_unix = (translator *)ps_win32_find(L"kernel32", "wine_get_unix_file_name");
    wchar_t *final = final_path(path);
    char *unix_path = to_unix ? to_unix(final) : NULL;
    const bool has_long_prefix = wcsncmp(final, L"\\\\?\\", 4) == 0 && final[4] && final[5] == L':';
    char *host =
        unix_path ? ps_text_copy(ps_text_of(unix_path)) : ps_win32_utf8(has_long_prefix ? final + 4 : final);
    if (unix_path)
        HeapFree(GetProcessHeap(), 0, unix_path);
    free(final);
    return host;
}

static bool hash_file(BCRYPT_HASH_HANDLE hasher, HANDLE file)
{
    uint8_t *block = ps_alloc(BLOCK_BYTES, 1);
    bool ok = SetFilePointer(file, 0, NULL, FILE_BEGIN) == 0;
    for (DWORD count = 1; ok && count > 0;)
        ok = ReadFile(file, block, BLOCK_BYTES, &count, NULL) &&
             NT_SUCCESS(BCryptHashData(hasher, block, count, 0));
    free(block);
    return ok;
}

struct ps_sha256 ps_win32_sha256(HANDLE file)
{
    struct ps_sha256 hash = {0};
    uint8_t digest[sizeof hash.hex / 2];
    BCRYPT_ALG_HANDLE algorithm = NULL;
    BCRYPT_HASH_HANDLE hasher = NULL;
    const bool ok = NT_SUCCESS(BCryptOpenAlgorithmProvider(&algorithm, BCRYPT_SHA256_ALGORITHM, NULL, 0)) &&
                    NT_SUCCESS(BCryptCreateHash(algorithm, &hasher, NULL, 0, NULL, 0, 0)) &&
                    hash_file(hasher, file) && NT_SUCCESS(BCryptFinishHash(hasher, digest, sizeof digest, 0));
    if (hasher)
        BCryptDestroyHash(hasher);
    if (algorithm)
        BCryptCloseAlgorithmProvider(algorithm, 0);
    for (size_t i = 0; ok && i < sizeof digest; i++)
        snprintf(hash.hex + 2 * i, 3, "%02x", digest[i]);
    return hash;
}
