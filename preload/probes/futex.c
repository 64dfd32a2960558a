#include "preload/probes/futex.h"

#include <linux/futex.h>
#include <unistd.h>

#include "preload/loader/redirect.h"
#include "preload/probes/probe.h"

static lock_describer *describe_lock;
static bool measures_blocks;

static THREAD_LOCAL struct {
    struct wait *whole;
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
        if (measures_blocks)
            wait_measure_block();
    }
    wait_continue(&sleeper.wait);
}

/* syscall() takes up to six arguments, and passing on unused ones does no harm. */
static long hooked_syscall(long number, void *lock, long operation, long c, long d, long e, long f)
{
    int command = number == SYS_futex ? (int)operation & FUTEX_CMD_MASK : -1;
    struct release release = {0};

    if (command == FUTEX_WAIT && sleeper.whole)
        wait_continue(sleeper.whole);
    else if (command == FUTEX_WAIT)
        before_sleep(lock);
    else if (command == FUTEX_WAKE)
        release_begin(&release, contended_lock(lock));

    long result = syscall(number, lock, operation, c, d, e, f);

    if (command == FUTEX_WAIT && !sleeper.whole)
        sleeper.woke_ns = wait_pause(&sleeper.wait);
    if (command == FUTEX_WAKE && sleeper.lock == lock)
        end_wait();
    release_end(&release);
    return result;
}

int futex_watch(lock_describer *describe, bool may_measure)
{
    describe_lock = describe;
    measures_blocks = may_measure;
    return redirect_import(&allocator.object, "syscall", hooked_syscall);
}

void futex_within(struct wait *wait)
{
    sleeper.whole = wait;
}
