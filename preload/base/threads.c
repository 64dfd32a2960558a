#include "preload/base/threads.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>

#include "collector/common/text.h"
#include "preload/base/os.h"

void threads_visit(void (*visit)(long thread, unsigned count), unsigned most)
{
    alignas(struct dirent64) char entries[512];
    long directory = SYSCALL(openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_CLOEXEC);
    unsigned count = 0;

    if (directory < 0)
        return;
    for (long bytes;
         count < most && (bytes = SYSCALL(getdents64, directory, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < bytes && count < most;) {
            const struct dirent64 *entry = (const void *)&entries[at];
            const char *name = entry->d_name;
            long thread = (long)text_read_number(&name, 10);
            if (thread)
                visit(thread, count++);
            at += entry->d_reclen;
        }
    }
    SYSCALL(close, directory);
}

/* As pthread_getcpuclockid() makes it. The kernel refuses that of another process's thread. */
static clockid_t clock_of(long thread)
{
    return (clockid_t)(~(unsigned long)thread << 3 | 6);
}

uint64_t threads_cpu_ns(long thread)
{
    return os_clock_ns(clock_of(thread));
}

bool threads_has_ended(long thread)
{
    struct timespec unused;
    return SYSCALL(clock_gettime, clock_of(thread), &unused) == -EINVAL;
}
