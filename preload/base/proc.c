/* Reads the process's mappings and threads from /proc. */
#include "preload/base/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <string.h>

#include "collector/common/text.h"
#include "preload/base/os.h"

/* Reading the list of the process's mappings from /proc. */

/* /proc/self is empty once the main thread has exited. */
#define PROC "/proc/thread-self/"

bool maps_open(struct maps *maps, char *buffer, size_t capacity)
{
    *maps = (struct maps){.fd = SYSCALL(openat, AT_FDCWD, PROC "maps", O_RDONLY | O_CLOEXEC),
                          .buffer = buffer,
                          .capacity = capacity};
    return maps->fd >= 0;
}

void maps_close(const struct maps *maps)
{
    SYSCALL(close, maps->fd);
}

/* Returns the next line, or the part of it that fills the buffer. Returns NULL at the end. */
static char *next_piece(struct maps *maps, bool *ends_line)
{
    for (;;) {
        char *line = maps->buffer + maps->start;
        size_t held = maps->end - maps->start;
        char *end = memchr(line, '\n', held);

        if (end || held == maps->capacity) {
            *ends_line = end != NULL;
            end = end ? end : line + held - 1;
            *end = '\0';
            maps->start += (size_t)(end + 1 - line);
            return line;
        }
        memmove(maps->buffer, line, held);
        long got = SYSCALL(read, maps->fd, maps->buffer + held, maps->capacity - held);
        if (got <= 0)
            return NULL;
        maps->start = 0;
        maps->end = held + (size_t)got;
    }
}

bool maps_next(struct maps *maps)
{
    bool ends_line = false;

    for (const char *line; (line = next_piece(maps, &ends_line));) {
        bool is_rest_of_line = maps->skips_line;
        maps->skips_line = !ends_line;
        if (is_rest_of_line)
            continue;
        maps->mapping.start = text_read_number(&line, 16);
        line += *line == '-';
        maps->mapping.end = text_read_number(&line, 16);
        maps->file = ends_line ? strchr(line, '/') : NULL;
        return true;
    }
    return false;
}

size_t maps_total_pages(void)
{
    char line[24] = {0};
    const char *pages = line;
    long fd = SYSCALL(openat, AT_FDCWD, PROC "statm", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;
    SYSCALL(read, fd, line, sizeof line - 1);
    SYSCALL(close, fd);
    return text_read_number(&pages, 10);
}

/* The process's threads, as the kernel shows them. */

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
