/* Reads the process's mappings and threads from /proc. */
#include "preload/base/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "preload/base/os.h"

bool lines_open(struct lines *lines, const char *path, char *buffer, size_t capacity)
{
    *lines = (struct lines){.fd = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC),
                            .buffer = buffer,
                            .capacity = capacity};
    return lines->fd >= 0;
}

void lines_close(const struct lines *lines)
{
    SYSCALL(close, lines->fd);
}

const char *lines_next(struct lines *lines)
{
    for (;;) {
        char *line = lines->buffer + lines->start;
        size_t held = lines->end - lines->start;
        char *end = memchr(line, '\n', held);

        if (end || held == lines->capacity) {
            bool is_rest_of_line = lines->is_cut;
            lines->is_cut = !end;
            end = end ? end : line + held - 1;
            *end = '\0';
            lines->start += (size_t)(end + 1 - line);
            if (!is_rest_of_line)
                return line;
            continue;
        }
        memmove(lines->buffer, line, held);
        long got = SYSCALL(read, lines->fd, lines->buffer + held, lines->capacity - held);
        if (got <= 0)
            return NULL;
        lines->start = 0;
        lines->end = held + (size_t)got;
    }
}

bool maps_next(struct lines *maps, struct mapping *mapping)
{
    const char *line = lines_next(maps);

    if (!line)
        return false;
    *mapping = mapping_parse(line);
    mapping->path = maps->is_cut ? "" : mapping->path;
    return true;
}

size_t maps_total_pages(void)
{
    char line[24];
    const char *pages = os_read_file(PROC_SELF "statm", line, sizeof line);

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
