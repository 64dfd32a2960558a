/* Stands before the real allocator, and puts a header before each block. The header makes glibc's
 * malloc_usable_size() fault, and jemalloc's answer more than the block has. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

struct header {
    size_t bytes;
    size_t bad_chunk_size;
};

static void *(*real_malloc)(size_t);
static void (*real_free)(void *);

void *malloc(size_t bytes)
{
    if (!real_malloc) {
        real_free = (void (*)(void *))dlsym(RTLD_NEXT, "free");
        real_malloc = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
    }
    struct header *header = real_malloc(sizeof *header + bytes);
    if (!header)
        return NULL;
    *header = (struct header){bytes, (size_t)1 << 60};
    return header + 1;
}

void free(void *block)
{
    if (block)
        real_free((struct header *)block - 1);
}

void *calloc(size_t count, size_t bytes)
{
    void *block = malloc(count * bytes);
    return block ? memset(block, 0, count * bytes) : NULL;
}

void *realloc(void *block, size_t bytes)
{
    void *moved = malloc(bytes);
    if (moved && block) {
        size_t old_bytes = ((struct header *)block - 1)->bytes;
        memcpy(moved, block, old_bytes < bytes ? old_bytes : bytes);
        free(block);
    }
    return moved;
}
