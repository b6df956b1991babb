// Reuses large blocks, through the linker's --wrap. ASan maps each afresh, and those page faults would take
// most of a run. A block that waits here is poisoned, so a use after free still shows.
#include <sanitizer/allocator_interface.h>
#include <sanitizer/asan_interface.h>
#include <stdint.h>
#include <string.h>

enum { LARGE_BYTES = 100 << 10, POOL_BLOCKS = 16 };

void *__real_calloc(size_t count, size_t item_size);
void *__real_realloc(void *block, size_t size);
void __real_free(void *block);

static struct {
    void *block;
    size_t size;
} pool[POOL_BLOCKS];

static void *reuse(size_t size)
{
    for (size_t i = 0; size >= LARGE_BYTES && i < POOL_BLOCKS; i++) {
        if (pool[i].size == size) {
            void *block = pool[i].block;
            pool[i].block = NULL;
            pool[i].size = 0;
            ASAN_UNPOISON_MEMORY_REGION(block, size);
            return block;
        }
    }
    return NULL;
}

void *__wrap_calloc(size_t count, size_t item_size)
{
    size_t size = 0;
    void *block = __builtin_mul_overflow(count, item_size, &size) ? NULL : reuse(size);
    return block ? memset(block, 0, size) : __real_calloc(count, item_size);
}

void *__wrap_realloc(void *old, size_t size)
{
    void *block = old ? NULL : reuse(size);
    return block ? block : __real_realloc(old, size);
}

void __wrap_free(void *block)
{
    static size_t turn;
    const size_t size = block ? __sanitizer_get_allocated_size(block) : 0;
    if (size < LARGE_BYTES) {
        __real_free(block);
        return;
    }
    // Reading it shows a second free.
    (void)*(volatile char *)block;
    for (size_t tries = 0; tries <= POOL_BLOCKS && pool[turn].block; tries++)
        turn = (turn + 1) % POOL_BLOCKS;
    __real_free(pool[turn].block);
    pool[turn].block = block;
    pool[turn].size = size;
    ASAN_POISON_MEMORY_REGION(block, size);
}
