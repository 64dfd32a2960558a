#include "preload/exit/mapped_capture.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "collector/common/text.h"
#include "preload/base/settings.h"
#include "preload/base/warn.h"
#include "preload/exit/output_file.h"
#include "preload/state/session.h"

#define TABLE_BYTES sizeof(struct capture_table)

static struct output_file output;
static struct capture_table *mapped;

/* A write to a page that the file system has no room for would kill the host with SIGBUS. */
static long reserve(int fd)
{
    static char zeros[64 << 10];
    long error;

    do
        error = SYSCALL(fallocate, fd, 0, 0, TABLE_BYTES);
    while (error == -EINTR);
    if (error != -EOPNOTSUPP)
        return error;
    error = 0;
    for (size_t done = 0; !error && done < TABLE_BYTES; done += sizeof zeros) {
        size_t left = TABLE_BYTES - done;
        error = os_write(fd, zeros, left < sizeof zeros ? left : sizeof zeros, 0);
    }
    return error;
}

static long map(int fd)
{
    signal_mask mask = os_block_signals();
    long error = reserve(fd);
    os_discard_write_signal(error);
    os_restore_signals(mask);
    if (error)
        return error;

    long table = SYSCALL(mmap, NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (table >= 0) {
        SYSCALL(madvise, table, TABLE_BYTES, MADV_DONTFORK);
        SYSCALL(madvise, table, TABLE_BYTES, MADV_RANDOM);
    }
    return table;
}

struct capture_table *mapped_capture_create(void)
{
    output.inode = 0;
    int fd = output_file_open(&output, settings.capture, "capture");
    if (fd < 0)
        return NULL;

    long table = map(fd);
    if (table < 0) {
        warn("cannot keep the capture in %s, which needs %lu MB: %s; recording in memory only",
             output.path, TABLE_BYTES / 1000000 + 1, os_error(table));
        /* The empty file tells `heapjam run` that a process went unseen. */
        SYSCALL(ftruncate, fd, 0);
    }
    SYSCALL(close, fd);
    mapped = table < 0 ? NULL : (struct capture_table *)table;
    return mapped;
}

bool mapped_capture_leave_if_truncated(void)
{
    static _Atomic uint64_t abandoned_ns;

    if (!session.is_mapped)
        return false;
    if (os_is_readable((uintptr_t)(mapped + 1) - sizeof(uint64_t)))
        /* Several threads may have faulted at once. The host's own fault will come again. */
        return abandoned_ns && os_clock_ns(CLOCK_MONOTONIC) - abandoned_ns < SECOND;

    abandoned_ns = os_clock_ns(CLOCK_MONOTONIC);
    if (SYSCALL(mmap, mapped, TABLE_BYTES, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) < 0)
        return false;
    output.inode = 0;
    session_restart();
    return true;
}

int capture_write(int fd, uint64_t deadline_ns)
{
    struct capture_pieces pieces;
    collector_pieces(session.collector, &pieces);

    int error = os_write(fd, &pieces.header, sizeof pieces.header, deadline_ns);
    for (size_t i = 0; !error && i < SECTION_COUNT; i++)
        error = os_write(fd, pieces.sections[i].start, pieces.sections[i].bytes, deadline_ns);
    return error;
}

void mapped_capture_compact(void)
{
    char path[PATH_MAX + 32];
    struct text text = TEXT_IN(path);
    struct stat file = {0};

    if (SYSCALL(newfstatat, AT_FDCWD, output.path, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
        file.st_ino != output.inode)
        return;
    text_add(&text, "%s.%u.part", output.path, session.pid);
    long fd = SYSCALL(openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                      file.st_mode & ACCESSPERMS);
    if (fd < 0)
        return;
    long error = capture_write((int)fd, 0);
    output_file_set_time((int)fd);
    if (SYSCALL(close, fd) < 0 || error ||
        SYSCALL(renameat, AT_FDCWD, path, AT_FDCWD, output.path) < 0)
        SYSCALL(unlinkat, AT_FDCWD, path, 0);
}
