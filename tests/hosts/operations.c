/* Waits once in each entry point that the allocator has, from a function named in_ and its name.
 * It leaves out aligned_alloc and valloc, if they are among its arguments, and with pvalloc all of
 * glibc's own.
 * Compile: -Wno-deprecated-declarations */
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "tests/support/force.h"

#pragma weak mallinfo2 /* which glibc has from 2.33 */
__attribute__((weak)) void *mallocx(size_t bytes, int flags);
__attribute__((weak)) void *rallocx(void *block, size_t bytes, int flags);
__attribute__((weak)) void dallocx(void *block, int flags);
__attribute__((weak)) void sdallocx(void *block, size_t bytes, int flags);
__attribute__((weak)) void malloc_stats_print(void (*write)(void *, const char *), void *context,
                                              const char *options);

enum {
    ALIGNMENT = 64,
    TWO_PAGES = 8192, /* so that every kind of call gets a block of one size */
};

static void *block;
static FILE *sink;
static uint64_t epoch = 1;

static void discard(void *context, const char *text)
{
    (void)context;
    (void)text;
}

/* `call` finds a block of `bytes` bytes, if any, and leaves what is to be freed. */
#define OPERATION(name, bytes, call)                                                               \
    static FRAME void in_##name(void)                                                              \
    {                                                                                              \
        block = (bytes) ? malloc(bytes) : NULL;                                                    \
        FORCED(call);                                                                              \
        free(block);                                                                               \
    }

OPERATION(malloc, 0, block = malloc(TWO_PAGES))
OPERATION(calloc, 0, block = calloc(2, TWO_PAGES / 2))
OPERATION(realloc, 2000, block = realloc(block, TWO_PAGES))
OPERATION(reallocarray, 2000, block = reallocarray(block, 2, TWO_PAGES / 2))
OPERATION(posix_memalign, 0, CHECK(posix_memalign(&block, ALIGNMENT, TWO_PAGES) == 0))
OPERATION(aligned_alloc, 0, block = aligned_alloc(ALIGNMENT, TWO_PAGES))
OPERATION(memalign, 0, block = memalign(ALIGNMENT, TWO_PAGES))
OPERATION(valloc, 0, block = valloc(TWO_PAGES))
OPERATION(free, TWO_PAGES, (free(block), block = NULL))

OPERATION(pvalloc, 0, block = pvalloc(TWO_PAGES))
OPERATION(malloc_trim, 0, malloc_trim(0))
OPERATION(mallinfo, 0, CHECK(mallinfo().arena > 0))
OPERATION(mallinfo2, 0, CHECK(mallinfo2().arena > 0))
OPERATION(malloc_stats, 0, malloc_stats())
OPERATION(malloc_info, 0, CHECK(malloc_info(0, sink) == 0))
OPERATION(mallopt, 0, CHECK(mallopt(M_TOP_PAD, 1 << 17) == 1))

OPERATION(mallocx, 0, block = mallocx(TWO_PAGES, 0))
OPERATION(rallocx, 2000, block = rallocx(block, TWO_PAGES, 0))
OPERATION(dallocx, TWO_PAGES, (dallocx(block, 0), block = NULL))
OPERATION(sdallocx, TWO_PAGES, (sdallocx(block, TWO_PAGES, 0), block = NULL))
OPERATION(mallctl, 0, CHECK(mallctl("epoch", NULL, NULL, &epoch, sizeof epoch) == 0))
OPERATION(malloc_stats_print, 0, malloc_stats_print(discard, NULL, "gmdablxe"))

static bool is_among(char **names, const char *name)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

int main(__attribute__((unused)) int argc, char **argv)
{
    force_init();
    force.bytes = TWO_PAGES;
    sink = fopen("/dev/null", "w");
    CHECK(sink && setvbuf(sink, NULL, _IONBF, 0) == 0);

    in_malloc();
    in_calloc();
    in_realloc();
    in_reallocarray();
    in_posix_memalign();
    if (!is_among(argv, "aligned_alloc"))
        in_aligned_alloc();
    in_memalign();
    if (!is_among(argv, "valloc"))
        in_valloc();
    in_free();
    if (mallctl) {
        in_mallocx();
        in_rallocx();
        in_dallocx();
        in_sdallocx();
        in_mallctl();
        in_malloc_stats_print();
    } else if (!is_among(argv, "pvalloc")) {
        in_pvalloc();
        in_malloc_trim();
        in_mallinfo();
        if (mallinfo2)
            in_mallinfo2();
        in_malloc_stats();
        in_malloc_info();
        in_mallopt();
    }
    return 0;
}
