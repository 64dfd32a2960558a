/* An allocator that can tell its own blocks, and never reuses one. */
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static _Alignas(16) char heap[16 << 20];
static atomic_size_t used;

int is_marked(const void *block);
int is_marked(const void *block)
{
    return (uintptr_t)block - (uintptr_t)heap < sizeof heap;
}

static void *take(size_t bytes)
{
    return heap + atomic_fetch_add(&used, (bytes + 31) / 16 * 16);
}

void *malloc(size_t bytes)
{
    return take(bytes);
}

void *calloc(size_t count, size_t bytes)
{
    return take(count * bytes);
}

void *realloc(void *block, size_t bytes)
{
    return block ? memmove(take(bytes), block, bytes) : take(bytes);
}

void free(void *block)
{
    (void)block;
}
