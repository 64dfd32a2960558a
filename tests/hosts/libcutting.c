/* An allocator that maps too much for each block and cuts off both ends, as one does to align a
 * mapping. The size is kept in front of the block. */
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HEADER_BYTES _Alignof(max_align_t)

/* heapjam watches the system calls only of an allocator that it knows. */
void mi_collect(void);
void mi_collect(void)
{
}

void *malloc(size_t bytes)
{
    size_t page = (size_t)getpagesize();
    size_t kept = (bytes + HEADER_BYTES + page - 1) / page * page;
    char *mapped =
        mmap(NULL, kept + 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (mapped == MAP_FAILED)
        return NULL;
    munmap(mapped, page);
    munmap(mapped + page + kept, page);
    *(size_t *)(void *)(mapped + page) = kept;
    return mapped + page + HEADER_BYTES;
}

void *calloc(size_t count, size_t bytes)
{
    return malloc(count * bytes);
}

void free(void *block)
{
    if (!block)
        return;
    size_t *header = (void *)((char *)block - HEADER_BYTES);
    munmap(header, *header);
}
