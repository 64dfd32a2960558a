/* The libcs. */
#include "preload/libc/libc.h"

extern HIDDEN const struct libc musl_libc, glibc_libc;

void libc_choose(void)
{
    /* A layer for glibc's programs on musl has the marks of both. */
    static const struct libc *const libcs[] = {&musl_libc, &glibc_libc};

    for (size_t i = 0; i < LENGTH(libcs) && !loader.debug; i++) {
        host_libc = *libcs[i];
        loader = (struct loader){host_libc.loader(), host_libc.loader_has_versions,
                                 host_libc.loader_relocates_dynamic, NULL};
    }
}
