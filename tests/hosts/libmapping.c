/* Interposes mmap(), and says on exit how often it was called for 300 MiB or more. */
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic unsigned calls;

void *mmap(void *at, size_t bytes, int protection, int flags, int fd, off_t offset);

void *mmap(void *at, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    calls += bytes >= (size_t)300 << 20;
    return (void *)syscall(SYS_mmap, at, bytes, protection, flags, fd, offset);
}

__attribute__((destructor)) static void print_calls(void)
{
    printf("%u\n", calls);
}
