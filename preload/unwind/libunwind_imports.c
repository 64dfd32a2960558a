#include "preload/unwind/libunwind_imports.h"

#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "collector/common/attributes.h"
#include "preload/elf/symbols.h"
#include "preload/libc/glibc.h"

/* libunwind takes about 60 KiB as it starts, and then reuses that. */
static alignas(16) char heap[128 << 10];
static size_t heap_used;

static void *allocate(size_t bytes)
{
    if (bytes > sizeof heap - heap_used)
        return NULL;
    void *block = heap + heap_used;
    heap_used += bytes + -bytes % 16;
    return block;
}

static void *allocate_array(size_t count, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? NULL : allocate(bytes);
}

static void *map_zeros(void *address, size_t bytes, int protection, int flags)
{
    (void)address, (void)protection;
    void *block = flags & MAP_ANONYMOUS ? allocate(bytes) : NULL;
    return block ? block : MAP_FAILED;
}

static long succeed(void)
{
    return 0;
}

static long fail(void)
{
    return -1;
}

/* Newer versions map memory this way. */
static long system_call(long number, void *address, size_t bytes, int protection, int flags)
{
    return number == SYS_mmap ? (long)map_zeros(address, bytes, protection, flags) : fail();
}

static const struct {
    char name[24];
    void *function;
} replacements[] = {
    {"malloc", allocate},
    {"calloc", allocate_array},
    {"free", succeed},
    {"mmap", map_zeros},
    {"mmap64", map_zeros},
    {"munmap", succeed},
    {"syscall", system_call},
    /* Its callers are one thread at a time, with signals blocked. */
    {"pthread_mutex_lock", succeed},
    {"pthread_mutex_unlock", succeed},
    {"sigprocmask", succeed},
    {"pthread_sigmask", succeed},
    /* It prepares these for its local mode, which we never use. */
    {"pipe", fail},
    {"pipe2", fail},
    {"fcntl", fail},
    {"mincore", succeed},
};

void *libunwind_find_import(const char *name, bool is_weak)
{
    struct object libc;

    for (size_t i = 0; i < LENGTH(replacements); i++)
        if (strcmp(name, replacements[i].name) == 0)
            return replacements[i].function;
    void *own = libc_find(&libc) ? object_find(&libc, name) : NULL;
    /* The rest are liblzma's, for naming functions, and more of the local mode. */
    return own || is_weak ? own : (void *)fail;
}
