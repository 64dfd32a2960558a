/* All access to the kernel. It bypasses libc, whose functions set errno, act on a pending
 * cancellation, and may have been replaced by the host. Everything here is safe from any thread
 * and from a signal handler. docs/safety.md lists every system call that we make. */
#ifndef PRELOAD_BASE_OS_H
#define PRELOAD_BASE_OS_H

#include <stdalign.h>
#include <sys/syscall.h>
#include <time.h>

#include "preload/arch/arch.h"
#include "preload/base/seccomp.h"

/* Takes the name of a call and its arguments. Returns the result, or -errno. */
#define SYSCALL(...) SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSCALL_PADDED(name, a, b, c, d, e, f, ...)                                                \
    seccomp_call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

typedef uint64_t signal_mask;
#define SIGNAL_BIT(signal) ((signal_mask)1 << ((signal)-1))
#define SIGNALS_OF_FAULTS                                                                          \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGTRAP))

/* Takes the vDSO's clock_gettime(), or NULL. Without it, reading the time is a system call. */
void os_use_clock(void *vdso_clock);

uint64_t os_clock_ns(clockid_t clock);
struct timespec os_timespec(uint64_t ns);
void os_sleep(uint64_t ns);

/* The vDSO makes a system call where it can't read the clock source. If a seccomp filter forbids
 * that call, and the source is not known to be readable, the clocks are the coarse ones. */
extern HIDDEN bool os_vdso_reads_source;
bool os_clock_is_precise(void);

/* Whether an allocator's sleep on a lock may be given a limit. A filter allows the host's own call,
 * but perhaps not ours. */
bool os_may_limit_waits(void);

/* For a process of our own: SIGALRM is sent to it at this time on the monotonic clock. */
void os_alarm_at(uint64_t deadline_ns);

/* Whether the 8 bytes at an address can be read. It costs a system call. */
bool os_is_readable(uintptr_t address);

/* Whether memory has these bytes, as far as the aligned 4-byte words among them go. The kernel does
 * the reading, so the memory may be unmapped meanwhile. It costs a system call for each word. */
bool os_memory_matches(uintptr_t address, const uint8_t *bytes, size_t size);

/* The threads that the process has now, or 0 if /proc doesn't say. */
unsigned os_count_threads(void);

/* Returns the buffer, with the start of a small file as a string: "" if it can't be read. */
const char *os_read_file(const char *path, char *buffer, size_t capacity);

/* For a file of /proc that is one line of numbers. A kernel that keeps no such figures has no such
 * file, or only zeros in it. */
#define OS_NO_NUMBER UINT64_MAX
uint64_t os_second_number_in(const char *path);

/* For a file of /proc with lines like "Name:  12 kB". `label` is as in "\nName:". */
uint64_t os_number_after(const char *path, const char *label);

/* Blocks every signal but those that report a fault, and returns the mask to restore. */
signal_mask os_block_signals(void);
void os_restore_signals(signal_mask mask);

/* Returns 0 or -errno. It waits for room in a pipe, socket or terminal only until the deadline, on
 * the monotonic clock. */
int os_write(int fd, const void *bytes, size_t size, uint64_t deadline_ns);

/* With signals blocked, discards the SIGPIPE or SIGXFSZ that a failed write raised, if any. */
void os_discard_write_signal(long negative_errno);

/* The second calls the first, which libc_start() sets. strerror() may lock and allocate. */
extern HIDDEN const char *(*os_error_text)(int number);
const char *os_error(long negative_errno);

#endif
