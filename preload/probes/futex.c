#include "preload/probes/futex.h"

#include <linux/futex.h>
#include <unistd.h>

#include "preload/elf/redirect.h"
#include "preload/record/release.h"

static const struct allocator *watched;

static THREAD_LOCAL struct {
    struct wait *enclosing; /* see futex_within() */
    struct wait wait;       /* which may go on with another sleep */
    uint64_t woke_ticks;
} sleeper;

/* A thread that waited in fork() still has that wait in the child. */
static void drop_parents_wait(void)
{
    if (sleeper.wait.session != session.id)
        sleeper.wait.lock = 0;
}

static void before_sleep(const void *lock)
{
    drop_parents_wait();
    if (sleeper.wait.lock != (uintptr_t)lock) {
        wait_end(&sleeper.wait, sleeper.woke_ticks);
        wait_begin(&sleeper.wait, lock, watched, ticks_now());
        wait_measure_block();
        record_make_room();
    }
    wait_sleep(&sleeper.wait);
}

static void after_wake(const void *lock, const struct release *release)
{
    drop_parents_wait();
    if (sleeper.wait.lock == (uintptr_t)lock)
        wait_end(&sleeper.wait, sleeper.woke_ticks);
    release_after_wake(release);
    if (record_is_left_to_probe())
        record_here();
}

/* syscall() takes up to six arguments, and passing on unused ones does no harm. */
static long hooked_syscall(long number, void *lock, long operation, long c, long d, long e, long f)
{
    int command = number == SYS_futex ? (int)operation & FUTEX_CMD_MASK : -1;
    struct release release = {0};

    if (command == FUTEX_WAIT && sleeper.enclosing)
        wait_sleep(sleeper.enclosing);
    else if (command == FUTEX_WAIT)
        before_sleep(lock);
    else if (command == FUTEX_WAKE)
        release_before_wake(&release, lock);

    long result = syscall(number, lock, operation, c, d, e, f);

    if (command == FUTEX_WAIT && !sleeper.enclosing) {
        wait_wake(&sleeper.wait);
        sleeper.woke_ticks = ticks_now();
    } else if (command == FUTEX_WAKE) {
        after_wake(lock, &release);
    }
    return result;
}

int futex_watch(const struct allocator *allocator)
{
    watched = allocator;
    return redirect_import(&allocator->object, "syscall", hooked_syscall);
}

void futex_within(struct wait *wait)
{
    sleeper.enclosing = wait;
}
