/* The table as a file. */
#include "preload/exit/exit.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "collector/common/variables.h"
#include "collector/run_folder.h"
#include "preload/base/invocation.h"
#include "preload/base/settings.h"
#include "preload/state/state.h"
#include "preload/unwind/unwind.h"

#define TABLE_BYTES sizeof(struct capture_table)
#define SPARE_BYTES (UINT64_C(8) << 20)

static struct output_file output;
static struct capture_table *mapped;

static struct budget *budget; /* NULL unless `heapjam run` has set one */
static _Atomic uint64_t refused_ns;
static atomic_bool is_paid_for[TABLE_BYTES / PAGE_BYTES + 1];

/* Returns 0 or -errno. A forked child inherits the mapping. */
static long map_budget(void)
{
    static char path[PATH_MAX];
    long start = run_folder_map(BUDGET_FILE, sizeof *budget, path);

    if (start < 0)
        return start;
    budget = (struct budget *)start;
    return 0;
}

bool mapped_capture_has_room(void)
{
    return !*settings.run_folder ||
           (exec_note_reaches_folder() && (budget || !map_budget()) &&
            budget->bytes_left >= SPARE_BYTES && memory_limit(RLIMIT_FSIZE) >= TABLE_BYTES);
}

/* Threads may ask for the same pages at once, and only the first pays for each. */
static bool pay_for_page(size_t page)
{
    if (is_paid_for[page])
        return true;
    if (budget && !budget_take(budget, page_bytes()))
        return false;
    if (!atomic_exchange(&is_paid_for[page], true))
        mapped->process.reserved_bytes += page_bytes();
    else if (budget)
        budget->bytes_left += page_bytes();
    return true;
}

static bool reserve_within_budget(void *start, size_t bytes)
{
    size_t offset = (size_t)((char *)start - (char *)mapped);

    if (!memory_reserve(&mapped->process.reserved_bytes, 1))
        return false;
    for (size_t page = offset / page_bytes(); page * page_bytes() < offset + bytes; page++)
        if (!pay_for_page(page) || !memory_reserve((char *)mapped + page * page_bytes(), 1))
            return false;
    return true;
}

/* A table_reserver. After a refusal it doesn't try for a second, since every wait could ask. */
static bool reserve(void *start, size_t bytes)
{
    uint64_t now = os_clock_ns(CLOCK_MONOTONIC);

    if (refused_ns && now - refused_ns < SECOND)
        return false;
    if (reserve_within_budget(start, bytes))
        return true;
    /* A seccomp filter that is the cause has a remark of its own. */
    if (!atomic_exchange(&refused_ns, now) && session.collector &&
        SECCOMP_ALLOWS(futex, (long)start, FUTEX_WAKE_OP_PRIVATE))
        session_remark_here("The capture could not grow: No space left on its device, or in its "
                            "run's share of it. Waits kept their counts and times, but may lack "
                            "their stack or lock.");
    return false;
}

/* Returns 0 or -errno. */
static long begin_in(int fd)
{
    if (!walk_prepare())
        return -ENOMEM;
    long error = *settings.run_folder && !budget ? map_budget() : 0;
    if (error)
        return error;

    signal_mask mask = os_block_signals();
    error = SYSCALL(ftruncate, fd, TABLE_BYTES);
    os_discard_write_signal(error);
    os_restore_signals(mask);
    long start = error ? error : memory_map(TABLE_BYTES, fd);
    if (start < 0)
        return start;

    mapped = (struct capture_table *)start;
    refused_ns = 0;
    memset(is_paid_for, 0, sizeof is_paid_for);
    if (session_begin(mapped, reserve))
        return 0;
    if (budget && os_is_readable((uintptr_t)&mapped->process.reserved_bytes))
        budget->bytes_left += mapped->process.reserved_bytes;
    return refused_ns ? -ENOSPC : -ENOMEM;
}

bool mapped_capture_begin(void)
{
    output.inode = 0;
    int fd = output_file_open(&output, settings.capture, true);
    if (fd < 0) {
        exec_note_lost_capture();
        return false;
    }

    long error = begin_in(fd);
    if (error) {
        /* The empty file tells `heapjam run` that a process went unseen, and it says so. */
        SYSCALL(ftruncate, fd, 0);
        if (!*settings.run_folder)
            warn("cannot keep the capture in %s: %s; recording in memory only", output.path,
                 os_error(error));
    }
    SYSCALL(close, fd);
    return !error;
}

bool mapped_capture_leave_if_truncated(void)
{
    static _Atomic uint64_t abandoned_ns;

    if (!session.is_mapped)
        return false;
    if (os_is_readable((uintptr_t)(mapped + 1) - sizeof(uint64_t)))
        /* Several threads may have faulted at once. If the fault was the host's own, it recurs, and
         * is fatal after that second. */
        return abandoned_ns && os_clock_ns(CLOCK_MONOTONIC) - abandoned_ns < SECOND;

    abandoned_ns = os_clock_ns(CLOCK_MONOTONIC);
    if (SYSCALL(mmap, mapped, TABLE_BYTES, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) < 0)
        return false;
    output.inode = 0;
    session_restart();
    return true;
}

/* Other threads may still run, and the kernel could copy half of a change to a queue. */
static int write_locks(int fd, const struct capture_lock *locks, size_t count, uint64_t deadline_ns)
{
    struct capture_lock some[8];
    int error = 0;

    for (size_t done = 0; !error && done < count; done += LENGTH(some)) {
        size_t taken = smaller(count - done, LENGTH(some));
        memcpy(some, &locks[done], taken * sizeof *some);
        for (size_t i = 0; i < taken; i++)
            some[i].unfinished = queue_load(&locks[done + i].unfinished);
        error = os_write(fd, some, taken * sizeof *some, deadline_ns);
    }
    return error;
}

int capture_write(int fd, uint64_t deadline_ns)
{
    struct capture_pieces pieces;
    collector_pieces(session.collector, &pieces);

    int error = os_write(fd, &pieces.header, sizeof pieces.header, deadline_ns);
    for (size_t i = 0; !error && i < SECTION_COUNT; i++) {
        struct capture_section section = pieces.header.sections[i];
        const void *start = pieces.sections[i].start;
        error = section.tag == SECTION_LOCKS
                    ? write_locks(fd, start, section.items, deadline_ns)
                    : os_write(fd, start, pieces.sections[i].bytes, deadline_ns);
        /* Pairs with the collector's releases: later sections have all that this one refers to. */
        atomic_thread_fence(memory_order_acquire);
    }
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
    long error = capture_write((int)fd, os_clock_ns(CLOCK_MONOTONIC));
    output_file_set_time((int)fd);
    if (SYSCALL(close, fd) < 0 || error ||
        SYSCALL(renameat, AT_FDCWD, path, AT_FDCWD, output.path) < 0)
        SYSCALL(unlinkat, AT_FDCWD, path, 0);
}
