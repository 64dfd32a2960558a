/* Preloaded, makes any program wait under glibc or jemalloc. A thread takes one of the allocator's
 * locks, and keeps it until a thread of the program is about to sleep on it. It does so before
 * main(), and again whenever the process has used another millisecond of CPU time. After each hold,
 * the file "holds" grows by a byte.
 *
 * The lock is the main arena's, or under jemalloc that of the bin for HELD_BYTES, a variable.
 * force.h needs SIGSEGV or stderr, which are the program's own. So it is used only once, before
 * main(), for a wait in find_lock() that gives away the lock's address. */
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>

#include "tests/support/force.h"

/* An arena's lock, and the first word of a pthread mutex, have these values. */
enum {
    FREE,
    HELD,
    CONTENDED,
};

enum {
    PAUSE_US = 200,
};

static atomic_int *lock;
static atomic_bool has_held;

static void note_lock(void)
{
    AWAIT(lock = (atomic_int *)thread_futex_word(getpid()));
}

static FRAME void find_lock(void)
{
    const char *bytes = getenv("HELD_BYTES");

    force_init();
    if (mallctl && bytes)
        force.bytes = strtoul(bytes, NULL, 10);
    force.while_blocked = note_lock;
    FORCE_MALLOC();
    force_finish();
}

static void hold_until_wanted(void)
{
    AWAIT(atomic_compare_exchange_strong(lock, &(int){FREE}, HELD));
    has_held = true;
    while (*lock != CONTENDED)
        sleep_us(PAUSE_US);
    *lock = FREE;
    syscall(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1);
}

static void *hold_often(void *unused)
{
    int holds = open("holds", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    for (;;) {
        hold_until_wanted();
        CHECK(write(holds, ".", 1) == 1);
        for (clock_t end = clock() + CLOCKS_PER_SEC / 1000; clock() < end;)
            sleep_us(PAUSE_US);
    }
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    find_lock();
    thread_start(hold_often, NULL);
    AWAIT(has_held);
}
