/* Stands before the real allocator, and counts the calls that reach it. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

#include "tests/hosts/counting.h"

#define REAL(name)                                                                                 \
    ({                                                                                             \
        static __typeof__(name) *real;                                                             \
        if (!real)                                                                                 \
            real = (__typeof__(name) *)find_next(#name);                                           \
        real;                                                                                      \
    })

static _Thread_local unsigned long calls __attribute__((tls_model("initial-exec")));
static volatile bool is_finding;

static void *find_next(const char *name)
{
    is_finding = true;
    void *function = dlsym(RTLD_NEXT, name);
    is_finding = false;
    return function;
}

void *malloc(size_t bytes)
{
    calls++;
    return REAL(malloc)(bytes);
}

void *calloc(size_t count, size_t bytes)
{
    /* Before glibc 2.34 dlsym() calls this, and can do without. */
    if (is_finding)
        return NULL;
    calls++;
    return REAL(calloc)(count, bytes);
}

void *realloc(void *block, size_t bytes)
{
    calls++;
    return REAL(realloc)(block, bytes);
}

void free(void *block)
{
    calls++;
    REAL(free)(block);
}

unsigned long counting_calls(void)
{
    return calls;
}
