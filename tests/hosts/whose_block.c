/* Starts a thread, and prints whether its own blocks and libc's come from libmarked.so. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/host.h"

int main(void)
{
    int (*is_marked)(const void *) = (int (*)(const void *))dlsym(RTLD_DEFAULT, "is_marked");
    CHECK(is_marked);
    void *own = malloc(8), *libcs = strdup("text");

    become_threaded();
    printf("own %d, libc's %d\n", is_marked(own), is_marked(libcs));
    _Exit(fflush(stdout)); /* It can't know which free() takes libc's block. */
}
