#include "preload/probes/futex.h"

#include <linux/futex.h>
#include <unistd.h>

#include "preload/elf/redirect.h"
#include "preload/state/allocator.h"

static lock_describer *describe_lock;

static THREAD_LOCAL struct {
    struct wait *enclosing; /* see futex_within() */
    struct wait wait;
    const void *lock; /* of a wait that may go on with another sleep */
    uint64_t woke_ns;
} sleeper;

static void end_wait(void)
{
    sleeper.lock = NULL;
    wait_end_at(&sleeper.wait, sleeper.woke_ns);
}

static void before_sleep(const void *lock)
{
    if (sleeper.lock != lock) {
        end_wait();
        sleeper.lock = lock;
        wait_begin(&sleeper.wait, lock, describe_lock, os_clock_ns(CLOCK_MONOTONIC));
        wait_measure_block();
    }
    wait_continue(&sleeper.wait);
}

/* syscall() takes up to six arguments, and passing on unused ones does no harm. */
static long hooked_syscall(long number, void *lock, long operation, long c, long d, long e, long f)
{
    int command = number == SYS_futex ? (int)operation & FUTEX_CMD_MASK : -1;
    struct release release = {0};

    if (command == FUTEX_WAIT && sleeper.enclosing)
        wait_continue(sleeper.enclosing);
    else if (command == FUTEX_WAIT)
        before_sleep(lock);
    else if (command == FUTEX_WAKE)
        release_begin(&release, contended_lock(lock));

    long result = syscall(number, lock, operation, c, d, e, f);

    if (command == FUTEX_WAIT && !sleeper.enclosing)
        sleeper.woke_ns = wait_pause(&sleeper.wait);
    if (command == FUTEX_WAKE && sleeper.lock == lock)
        end_wait();
    release_end(&release);
    return result;
}

int futex_watch(lock_describer *describe)
{
    describe_lock = describe;
    return redirect_import(&allocator.object, "syscall", hooked_syscall);
}

void futex_within(struct wait *wait)
{
    sleeper.enclosing = wait;
}
