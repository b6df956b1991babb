// The single allocator.
#define _GNU_SOURCE // MADV_HUGEPAGE
#include "profstream/base/alloc.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

void *ps_must_exist(void *memory)
{
    if (!memory) {
        fputs("profstream: out of memory\n", stderr);
        _Exit(1);
    }
    return memory;
}

void *ps_alloc(size_t count, size_t item_size)
{
    return ps_must_exist(calloc(count ? count : 1, item_size ? item_size : 1));
}

void *ps_alloc_slots(size_t count, size_t item_size)
{
#ifdef MADV_HUGEPAGE
    enum { HUGE_PAGE_BYTES = 2 << 20 };
    size_t size;
    if (!__builtin_mul_overflow(count, item_size, &size) && size > 0 && size % HUGE_PAGE_BYTES == 0) {
        void *slots = ps_must_exist(aligned_alloc(HUGE_PAGE_BYTES, size));
        madvise(slots, size, MADV_HUGEPAGE);
        return memset(slots, 0, size);
    }
#endif
    return ps_alloc(count, item_size);
}

void *ps_resize(void *items, size_t count, size_t item_size)
{
    size_t size;
    const bool overflows = __builtin_mul_overflow(count, item_size, &size);
    return ps_must_exist(overflows ? NULL : realloc(items, size ? size : 1));
}

void *ps_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = PS_MAX(needed, *capacity + *capacity / 2 + 16);
    return ps_resize(items, *capacity, item_size);
}

char *ps_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    const size_t size = length > 0 ? (size_t)length + 1 : 1;
    char *text = ps_alloc(size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void ps_sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, item_size, compare);
}
