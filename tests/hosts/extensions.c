/* extensions NAME...: waits once in each of these entry points that the allocator has, and prints
 * the names of those. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "tests/support/force.h"

enum {
    ALIGNMENT = 64
};

typedef void *entry_point(uintptr_t, uintptr_t, uintptr_t);

static bool has(const char *name, const char *part)
{
    return strstr(name, part) != NULL;
}

static FRAME void *wait_in(entry_point *entry, uintptr_t a, uintptr_t b, uintptr_t c)
{
    void *result;
    FORCED(result = entry(a, b, c));
    return result;
}

static void release(const char *name, entry_point *entry)
{
    bool aligns_first = has(name, "aligned_sized");
    uintptr_t second = has(name, "sized") && !aligns_first ? force.bytes : ALIGNMENT;
    uintptr_t third = aligns_first ? force.bytes : ALIGNMENT;

    wait_in(entry, (uintptr_t)malloc(force.bytes), second, third);
}

static void *allocate(const char *name, entry_point *entry)
{
    void *block = NULL;

    if (has(name, "posix_memalign"))
        wait_in(entry, (uintptr_t)&block, ALIGNMENT, force.bytes);
    else if (has(name, "memalign") || has(name, "aligned_alloc"))
        block = wait_in(entry, ALIGNMENT, force.bytes, 0);
    else if (has(name, "calloc"))
        block = wait_in(entry, 2, force.bytes / 2, 0);
    else if (has(name, "realloc"))
        block = wait_in(entry, 0, force.bytes, 0);
    else
        block = wait_in(entry, force.bytes, ALIGNMENT, 0);
    CHECK(block);
    return block;
}

int main(int argc, char **argv)
{
    force_init();
    force.bytes += -force.bytes % ALIGNMENT;
    for (int i = 1; i < argc; i++) {
        const char *name = argv[i];
        entry_point *entry = (entry_point *)dlsym(RTLD_DEFAULT, name);
        if (!entry)
            continue;
        if (has(name, "Release"))
            wait_in(entry, 0, 0, 0);
        else if (has(name, "free") || has(name, "delete"))
            release(name, entry);
        else
            free(allocate(name, entry));
        puts(name);
    }
    return 0;
}
