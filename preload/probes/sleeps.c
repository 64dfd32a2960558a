/* Sees an allocator sleep on a pthread mutex, or through syscall(SYS_futex). */
#include "preload/probes/probes.h"

#include <errno.h>
#include <linux/futex.h>

#include "preload/libc/libc.h"

static struct {
    bool is_watched, has_futex_locks;
    atomic_bool has_slept;
} watched[CAPTURE_ALLOCATORS];

static THREAD_LOCAL struct {
    struct wait *enclosing; /* see sleeps_within() */
    struct wait wait;       /* on a futex lock, which may go on with another sleep */
    uint64_t woke_ticks;
} sleeper;

struct unhooked unhooked;

void unhooked_find(void)
{
    if (unhooked.trylock)
        return;
    unhooked.lock = objects_find("pthread_mutex_lock", NULL, NULL);
    unhooked.unlock = objects_find("pthread_mutex_unlock", NULL, NULL);
    unhooked.wait = objects_find("pthread_cond_wait", NULL, NULL);
    unhooked.timedwait = objects_find("pthread_cond_timedwait", NULL, NULL);
    unhooked.syscall = objects_find("syscall", NULL, NULL);
    unhooked.trylock = objects_find("pthread_mutex_trylock", NULL, NULL);
}

/* The allocator whose sleep a call from here would be, or NULL. */
static const struct allocator *caller_at(const void *return_address)
{
    const struct allocator *allocator = allocator_at((uintptr_t)return_address);

    if (!allocator || !watched[allocator->index].is_watched)
        return NULL;
    /* A library that nobody has recognised may do more than allocate, or have an idle thread. */
    return allocator->probe || call.state ? allocator : NULL;
}

static void note_first_sleep(struct allocator *allocator)
{
    if (allocator->facts.coverage == COVERAGE_FULL)
        allocator_limit_coverage(allocator, COVERAGE_PARTIAL,
                                 "This build of %s slept outside the lock code that heapjam hooks. "
                                 "Those sleeps are counted, but waits that ended there while "
                                 "spinning are unseen. A CPU profile shows them.",
                                 allocator->facts.name);
    allocator->facts.coverage = COVERAGE_PARTIAL;
    session_describe();
}

static void begin(struct wait *wait, const void *lock, const struct allocator *allocator)
{
    atomic_bool *has_slept = &watched[allocator->index].has_slept;

    wait_begin(wait, lock, allocator, ticks_now());
    wait_measure_block();
    record_make_room();
    if (!*has_slept && !atomic_exchange(has_slept, true))
        note_first_sleep(&allocators[allocator->index]);
}

/* A thread that waited in fork() still has that wait in the child. */
static void drop_parents_wait(void)
{
    if (sleeper.wait.session != session.id)
        sleeper.wait.lock = 0;
}

static void before_futex_wait(const void *word, const struct allocator *allocator)
{
    drop_parents_wait();
    if (sleeper.wait.lock != (uintptr_t)word) {
        wait_end(&sleeper.wait, sleeper.woke_ticks);
        begin(&sleeper.wait, word, allocator);
    }
}

static void after_futex_wait(const struct allocator *allocator)
{
    wait_wake(&sleeper.wait);
    sleeper.woke_ticks = ticks_now();
    if (watched[allocator->index].has_futex_locks)
        return;
    /* Nothing will show when it has the lock, or lets go of it. */
    wait_end(&sleeper.wait, sleeper.woke_ticks);
    if (record_is_left_to_probe())
        record_here();
}

static void after_futex_wake(const void *word, const struct unlock *unlock)
{
    drop_parents_wait();
    if (sleeper.wait.lock == (uintptr_t)word)
        wait_end(&sleeper.wait, sleeper.woke_ticks);
    unlock_after_wake(unlock);
    if (record_is_left_to_probe())
        record_here();
}

/* syscall() takes up to six arguments, and passing on unused ones does no harm. */
static long hooked_syscall(long number, void *word, long operation, long c, long d, long e, long f)
{
    int command = number == SYS_futex ? (int)operation & FUTEX_CMD_MASK : -1;
    bool waits = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
    const struct allocator *allocator = waits ? caller_at(__builtin_return_address(0)) : NULL;
    long result;

    if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET) {
        struct unlock unlock;
        unlock_before_wake(&unlock, word);
        result = unhooked.syscall(number, word, operation, c, d, e, f);
        after_futex_wake(word, &unlock);
    } else if (waits && sleeper.enclosing) {
        result = wait_on_futex(sleeper.enclosing, word, operation, c, (void *)d, f);
    } else if (allocator) {
        before_futex_wait(word, allocator);
        result = wait_on_futex(&sleeper.wait, word, operation, c, (void *)d, f);
        after_futex_wait(allocator);
    } else {
        result = unhooked.syscall(number, word, operation, c, d, e, f);
    }
    return result;
}

static int hooked_lock(pthread_mutex_t *mutex)
{
    const struct allocator *allocator = caller_at(__builtin_return_address(0));
    if (!allocator)
        return unhooked.lock(mutex);
    int error = unhooked.trylock(mutex);
    if (error != EBUSY)
        return error;

    struct wait wait;
    begin(&wait, mutex, allocator);
    error = wait_on_mutex(&wait, mutex, unhooked.lock);
    wait_end(&wait, ticks_now());
    return error;
}

/* A function often ends in a jump to this, so the return address says nothing. But only a mutex
 * that an allocator has waited for has charges. */
static int hooked_unlock(pthread_mutex_t *mutex)
{
    struct mutex_unlock unlock = {0};

    if (unlikely(libc_mutex_has_sleepers(mutex)))
        unlock_before_mutex(&unlock, mutex, 0);
    int error = unhooked.unlock(mutex);
    if (unlikely(unlock.lock))
        unlock_after_mutex(&unlock);
    if (record_is_left_to_probe())
        record_here();
    return error;
}

static bool hook_mutexes(const struct object *object)
{
    void **slot = import_slot(object, "pthread_mutex_lock");

    /* That may be in libpthread, and a host without it has no threads. */
    if (!unhooked.trylock)
        return false;
    /* The probe of a jemalloc in the same object needs to see its own callers. */
    if (!slot || (*slot != hooked_lock && memory_is_own((uintptr_t)*slot)))
        return false;
    return redirect_import(object, "pthread_mutex_unlock", hooked_unlock) == 0 &&
           redirect_import(object, "pthread_mutex_lock", hooked_lock) == 0;
}

static int hook_futexes(struct allocator *allocator)
{
    unhooked_find();
    watched[allocator->index].is_watched = true;
    return redirect_import(&allocator->object, "syscall", hooked_syscall);
}

enum coverage sleeps_watch(struct allocator *allocator)
{
    if (!allocator->code.end)
        return COVERAGE_NONE;
    hook_futexes(allocator);
    return hook_mutexes(&allocator->object) ? COVERAGE_PARTIAL : COVERAGE_NONE;
}

int sleeps_watch_futex_locks(struct allocator *allocator)
{
    watched[allocator->index].has_futex_locks = true;
    int error = hook_futexes(allocator);
    if (allocator->code.end)
        hook_mutexes(&allocator->object);
    return error;
}

struct wait *sleeps_within(struct wait *wait)
{
    struct wait *outer = sleeper.enclosing;

    sleeper.enclosing = wait;
    return outer;
}
