/* Reads the process's mappings and threads from /proc. */
#include "preload/base/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "preload/base/os.h"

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
        maps->mapping = mapping_parse(line);
        maps->mapping.path = ends_line ? maps->mapping.path : "";
        return true;
    }
    return false;
}

size_t maps_total_pages(void)
{
    char line[24];
    const char *pages = os_read_file(PROC "statm", line, sizeof line);

    return text_read_number(&pages, 10);
}

long threads_visit(const char *folder, bool (*visit)(long thread, unsigned count), unsigned most)
{
    alignas(struct dirent64) char entries[512];
    long directory = SYSCALL(openat, AT_FDCWD, folder, O_RDONLY | O_CLOEXEC), accepted = 0;
    unsigned count = 0;

    if (directory < 0)
        return directory;
    for (long bytes;
         count < most && (bytes = SYSCALL(getdents64, directory, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < bytes && count < most;) {
            const struct dirent64 *entry = (const void *)&entries[at];
            const char *name = entry->d_name;
            long thread = (long)text_read_number(&name, 10);
            if (thread)
                accepted += visit(thread, count++);
            at += entry->d_reclen;
        }
    }
    SYSCALL(close, directory);
    return accepted;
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
