#include "preload/base/threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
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

/* The clock is as pthread_getcpuclockid() makes it. The kernel refuses another process's thread. */
uint64_t threads_cpu_ns(long thread)
{
    return os_clock_ns((clockid_t)(~(unsigned long)thread << 3 | 6));
}

/* The file has the call's number, and then " 0x" before each argument. */
uintptr_t threads_awaited_futex(long thread)
{
    char path[48], line[80] = {0};
    struct text text = TEXT_IN(path);
    const char *at = line;
    uint64_t fields[3] = {0};

    text_add(&text, "/proc/self/task/%lu/syscall", thread);
    long fd = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    SYSCALL(read, fd, line, sizeof line - 1);
    SYSCALL(close, fd);
    for (size_t i = 0; i < LENGTH(fields); i++, at += *at == ' ' ? sizeof " 0x" - 1 : 0)
        fields[i] = text_read_number(&at, i ? 16 : 10);
    return fields[0] == SYS_futex && (uint32_t)fields[2] == FUTEX_WAIT_PRIVATE ? fields[1] : 0;
}
