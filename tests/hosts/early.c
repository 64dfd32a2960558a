/* Allocates before any constructor, and later grows and frees those blocks.
 * Link: libearly */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/hosts/early.h"
#include "tests/support/force.h"

const char *malloc_conf = FORCE_JEMALLOC_OPTIONS;

static char *first_block, *second_block;

static void before_constructors(void)
{
    /* The failure allocates its message, and may be the process's first allocation. */
    CHECK(!dlsym(RTLD_DEFAULT, "missing_early"));
    first_block = strdup("the first block");
    second_block = calloc(10, 10);
}

__attribute__((section(".preinit_array"),
               used)) static void (*const preinit)(void) = before_constructors;

int main(void)
{
    early_finish();
    first_block = realloc(first_block, 100000);
    puts(first_block);
    free(first_block);
    free(second_block);
    free(realloc(early_block, 100000));

    puts(dlsym(RTLD_DEFAULT, "missing_late") ? "found" : dlerror());
    puts(dlerror() ? "a stale error" : "no error is left");
    return 0;
}
