/* Eight threads of a pool wait once each, in one line of load_item() that calls a wrapper of
 * malloc. Each gets there by a stack of another depth. With -DGLIB the wrapper is GLib's.
 * Compile: -fno-optimize-sibling-calls */
#include <pthread.h>
#include <stdio.h>

#include "tests/support/force.h"

#ifdef GLIB
#include <glib.h>
#define xmalloc(bytes) g_strnfill(bytes, 'x')
#else
static __attribute__((noinline)) void *xmalloc(size_t bytes)
{
    void *block = malloc(bytes);
    if (!block)
        abort();
    return block;
}
#endif

static __attribute__((noinline)) void load_item(void)
{
    void *block;
    FORCED(block = xmalloc(force.bytes)); /* in load_item */
    free(block);
}

/* NOLINTNEXTLINE(misc-no-recursion): it is what makes the stacks differ */
static __attribute__((noinline)) void descend(unsigned depth)
{
    if (depth)
        descend(depth - 1);
    else
        load_item();
}

static void *work(void *number)
{
    char name[32];
    snprintf(name, sizeof name, "http-worker-%u", *(unsigned *)number);
    pthread_setname_np(pthread_self(), name);
    descend(*(unsigned *)number);
    return NULL;
}

int main(void)
{
    force_init();
    for (unsigned i = 0; i < 8; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, &i) != 0 || pthread_join(thread, NULL) != 0)
            return 1;
    }
    return 0;
}
