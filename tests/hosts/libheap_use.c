/* Preloaded into `heapjam report --every`. Each time that it sleeps between two windows, the file
 * "heap-use" gains a line: the bytes in its allocated blocks, and its resident bytes. */
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>

#include "tests/support/host.h"

int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    __typeof__(sigtimedwait) *real = (__typeof__(sigtimedwait) *)dlsym(RTLD_NEXT, "sigtimedwait");
    struct mallinfo2 heap = mallinfo2();
    int file = open("heap-use", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);

    CHECK(dprintf(file, "%zu %zu\n", heap.uordblks + heap.hblkhd, resident_bytes()) > 0);
    close(file);
    return real(set, info, timeout);
}
