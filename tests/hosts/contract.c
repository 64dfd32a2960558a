/* Prints what the allocator does at the edges of its contract, and whether jemalloc seems there.
 * Compile: -w */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "tests/support/force.h"

__attribute__((weak)) void *mallocx(size_t bytes, int flags);

static void show(const char *call, void *block)
{
    int error = errno;
    printf("%s: %s, errno %d\n", call, block ? "a block" : "null", error);
    free(block);
}

#define SHOW(call) (errno = EDOM, show(#call, call))

static void *with_posix_memalign(size_t alignment, size_t bytes)
{
    void *block = NULL;
    int result = posix_memalign(&block, alignment, bytes);
    printf("posix_memalign returned %d\n", result);
    return block;
}

static void show_edges(void)
{
    // NOLINTBEGIN(clang-analyzer-*)
    SHOW(malloc(0));
    SHOW(malloc(SIZE_MAX));
    SHOW(calloc(0, 0));
    SHOW(calloc(SIZE_MAX / 2 + 2, 2));
    SHOW(realloc(NULL, 0));
    SHOW(realloc(malloc(10), 0));
    SHOW(realloc(malloc(10), SIZE_MAX));
    SHOW(reallocarray(NULL, SIZE_MAX / 2 + 2, 2));
    SHOW(reallocarray(malloc(10), 0, 2));
    SHOW(aligned_alloc(3, 10));
    SHOW(aligned_alloc(SIZE_MAX, 10));
    SHOW(memalign(24, 10));
    SHOW(valloc(SIZE_MAX));
    SHOW(with_posix_memalign(1, 10));
    SHOW(with_posix_memalign(24, 10));
    SHOW(with_posix_memalign(64, SIZE_MAX));
    SHOW((free(NULL), NULL));
    // NOLINTEND(clang-analyzer-*)
}

static FRAME void keep_errno_and_content(void)
{
    char *block;
    errno = EDOM;
    FORCED(block = malloc(force.bytes));
    CHECK(block);
    memset(block, 'x', force.bytes);
    FORCED(block = realloc(block, 2 * force.bytes));
    CHECK(block && block[0] == 'x' && block[force.bytes - 1] == 'x');
    free(block);
    block = malloc(force.bytes);
    FORCED(free(block));
    CHECK(errno == EDOM);
}

int main(void)
{
    force_init();
    keep_errno_and_content();
    show_edges();
    printf("mallocx: %d by weak symbol, %d by dlsym\n", mallocx != NULL,
           dlsym(RTLD_DEFAULT, "mallocx") != NULL);
    return 0;
}
