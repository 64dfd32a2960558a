/* System calls, without libc. */
#include "preload/base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "collector/common/text.h"
#include "preload/base/valgrind.h"

#define MASK_UNCHANGED SIGNAL_BIT(SIGKILL) /* which no real mask has */

static int clock_by_syscall(clockid_t clock, struct timespec *time)
{
    return (int)SYSCALL(clock_gettime, clock, time);
}

static int (*read_clock)(clockid_t, struct timespec *) = clock_by_syscall;

void os_use_clock(void *vdso_clock)
{
    if (vdso_clock)
        read_clock = vdso_clock;
}

bool os_vdso_reads_source;

bool os_clock_is_precise(void)
{
    return os_vdso_reads_source || SECCOMP_ALLOWS(clock_gettime, CLOCK_MONOTONIC);
}

uint64_t os_clock_ns(clockid_t clock)
{
    struct timespec time = {0};

    if (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME)
        clock_by_syscall(clock, &time);
    else if (likely(!seccomp_filter_count) || os_clock_is_precise())
        read_clock(clock, &time);
    else
        read_clock(clock == CLOCK_MONOTONIC ? CLOCK_MONOTONIC_COARSE : CLOCK_REALTIME_COARSE,
                   &time);
    return timespec_ns(time);
}

/* The kernel continues a wait that has a limit with restart_syscall, after the host was stopped. */
bool os_may_limit_waits(void)
{
    long any = (long)&read_clock;

    return likely(!seccomp_filter_count) ||
           (SECCOMP_ALLOWS(futex, any, FUTEX_WAIT_PRIVATE, 2, any) &&
            SECCOMP_ALLOWS(futex, any, FUTEX_WAIT_BITSET_PRIVATE, 2, any, 0,
                           FUTEX_BITSET_MATCH_ANY) &&
            SECCOMP_ALLOWS(restart_syscall, 0));
}

struct timespec os_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / SECOND), .tv_nsec = (long)(ns % SECOND)};
}

void os_sleep(uint64_t ns)
{
    struct timespec time = os_timespec(ns);
    SYSCALL(clock_nanosleep, CLOCK_MONOTONIC, 0, &time);
}

void os_alarm_at(uint64_t deadline_ns)
{
    uint64_t now = os_clock_ns(CLOCK_MONOTONIC);
    struct timespec left =
        os_timespec(deadline_ns > now + MILLISECOND ? deadline_ns - now : MILLISECOND);
    struct itimerval timer = {.it_value = {left.tv_sec, left.tv_nsec / 1000}};
    SYSCALL(setitimer, ITIMER_REAL, &timer, NULL);
}

/* This compares the word with 0, and then wakes and moves no waiter. */
static bool futex_can_read(uintptr_t address)
{
    uintptr_t word = address - address % sizeof(int);
    long result = SYSCALL(futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0);
    return result == 0 || result == -EAGAIN;
}

static NOINLINE bool futex_can_read_word(uintptr_t address)
{
    return futex_can_read(address) && futex_can_read(address + sizeof(uint64_t) - 1);
}

/* valgrind answers rt_sigprocmask() itself, and complains of the invalid operation. */
static NOINLINE bool is_readable_under_valgrind(uintptr_t address)
{
    arch_ask_valgrind(VALGRIND_DISABLE_ERRORS, 1, 0);
    bool is_readable = futex_can_read_word(address);
    arch_ask_valgrind(VALGRIND_DISABLE_ERRORS, (uintptr_t)-1, 0);
    return is_readable;
}

/* rt_sigprocmask() reads the new mask first, and only then rejects the invalid operation. */
bool os_is_readable(uintptr_t address)
{
    if (unlikely(valgrind_is_running()))
        return is_readable_under_valgrind(address);
    long result = SYSCALL(rt_sigprocmask, -1, address, NULL, sizeof(signal_mask));
    return result == -EINVAL || (result == -EPERM && futex_can_read_word(address));
}

/* A futex wait compares the word first, and only then finds that its deadline has passed. */
bool os_memory_matches(uintptr_t address, const uint8_t *bytes, size_t size)
{
    struct timespec long_ago = {0};
    uint32_t word;

    for (size_t at = -address % sizeof word; at + sizeof word <= size; at += sizeof word) {
        __builtin_memcpy(&word, bytes + at, sizeof word);
        long result;
        do
            result = SYSCALL(futex, address + at, FUTEX_WAIT_BITSET_PRIVATE, word, &long_ago, NULL,
                             FUTEX_BITSET_MATCH_ANY);
        while (result == -EINTR);
        if (result != -ETIMEDOUT)
            return false;
    }
    return true;
}

unsigned os_count_threads(void)
{
    /* A directory has two links of its own, and one for each directory in it. */
    struct stat tasks = {0};
    SYSCALL(newfstatat, AT_FDCWD, "/proc/self/task", &tasks);
    return tasks.st_nlink > 2 ? (unsigned)tasks.st_nlink - 2 : 0;
}

const char *os_read_file(const char *path, char *buffer, size_t capacity)
{
    long fd = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);

    memset(buffer, 0, capacity);
    if (fd >= 0) {
        SYSCALL(read, fd, buffer, capacity - 1);
        SYSCALL(close, fd);
    }
    return buffer;
}

uint64_t os_second_number_in(const char *path)
{
    char line[80];
    const char *field = strchr(os_read_file(path, line, sizeof line), ' ');

    return field++ && line[strspn(line, "0 \n")] ? text_read_number(&field, 10) : OS_NO_NUMBER;
}

uint64_t os_number_after(const char *path, const char *label)
{
    char piece[256] = {0};
    const char *wanted = label;
    uint64_t number = 0;
    bool is_complete = false;
    long fd = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return OS_NO_NUMBER;
    for (long bytes; !is_complete && (bytes = SYSCALL(read, fd, piece, sizeof piece)) > 0;) {
        for (const char *at = piece; at < piece + bytes && !is_complete; at++) {
            if (*wanted)
                wanted = *at == *wanted ? wanted + 1 : label + (*at == *label);
            else if (*at >= '0' && *at <= '9')
                number = number * 10 + (uint64_t)(*at - '0');
            else
                is_complete = *at == '\n';
        }
    }
    SYSCALL(close, fd);
    return is_complete ? number : OS_NO_NUMBER;
}

signal_mask os_block_signals(void)
{
    signal_mask most = ~SIGNALS_OF_FAULTS, before = 0;
    /* A seccomp filter may allow one step and not the other. */
    if (!SECCOMP_ALLOWS(rt_sigprocmask, SIG_SETMASK, (long)&before, 0, sizeof most) ||
        SYSCALL(rt_sigprocmask, SIG_BLOCK, &most, &before, sizeof most) != 0)
        return MASK_UNCHANGED;
    return before;
}

void os_restore_signals(signal_mask mask)
{
    if (mask != MASK_UNCHANGED)
        SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

static bool becomes_writable(int fd, uint64_t deadline_ns)
{
    uint64_t now = os_clock_ns(CLOCK_MONOTONIC);
    struct timespec left = os_timespec(deadline_ns > now ? deadline_ns - now : 0);
    struct pollfd room = {.fd = fd, .events = POLLOUT};
    return SYSCALL(ppoll, &room, 1, &left) != 0;
}

int os_write(int fd, const void *bytes, size_t size, uint64_t deadline_ns)
{
    for (size_t done = 0; done < size;) {
        if (!becomes_writable(fd, deadline_ns))
            return -ETIMEDOUT;
        /* A pipe that is writable takes this much without blocking. */
        size_t count = size - done < PIPE_BUF ? size - done : PIPE_BUF;
        long result = SYSCALL(write, fd, (const char *)bytes + done, count);
        if (result >= 0)
            done += (size_t)result;
        else if ((result != -EAGAIN && result != -EINTR) ||
                 os_clock_ns(CLOCK_MONOTONIC) > deadline_ns)
            return (int)result;
    }
    return 0;
}

void os_discard_write_signal(long negative_errno)
{
    if (negative_errno != -EPIPE && negative_errno != -EFBIG)
        return;
    signal_mask raised = SIGNAL_BIT(negative_errno == -EPIPE ? SIGPIPE : SIGXFSZ);
    struct timespec at_once = {0};
    SYSCALL(rt_sigtimedwait, &raised, NULL, &at_once, sizeof raised);
}

const char *(*os_error_text)(int number);

const char *os_error(long negative_errno)
{
    const char *text = os_error_text ? os_error_text((int)-negative_errno) : NULL;
    return text ? text : "unknown error";
}
