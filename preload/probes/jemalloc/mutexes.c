/* In jemalloc, every acquisition starts with pthread_mutex_trylock(). After a failure,
 * malloc_mutex_lock_slow() spins on further ones and at last calls pthread_mutex_lock(). Only
 * jemalloc's own imports are redirected, so the host's mutexes cost nothing.
 *
 * Some trylocks give up instead of waiting, and may be tried again later. So a wait is a failure
 * that is followed by an attempt on the same mutex from within the slow path. */
#include "preload/probes/jemalloc/mutexes.h"

#include <pthread.h>

#include "preload/elf/redirect.h"
#include "preload/state/allocator.h"
#include "preload/state/call.h"

/* The state of `call` during jemalloc_trace(). CALL_BLOCK sends every trylock to after_attempt().
 */
#define CALL_TRACED (OP_MALLCTL | CALL_BLOCK)

static THREAD_LOCAL struct {
    pthread_mutex_t *mutex; /* whose last attempt failed, or NULL */
    uintptr_t site;
    uint64_t failed_ns;
    struct wait wait;
} attempt;

/* Found by name. In a program built without -fPIE, our own imports of these may point to its PLT
 * stubs, and so to the hooks. */
static struct {
    int (*trylock)(pthread_mutex_t *), (*lock)(pthread_mutex_t *), (*unlock)(pthread_mutex_t *);
} plain;

static struct range slow_path;
static lock_describer *describe_lock;
static uintptr_t lock_slot;
static struct mutex_trace *current_trace;

/* Without symbols, the slow path is the one function that goes on to pthread_mutex_lock(). */
static NOINLINE bool identify_slow_path(uintptr_t site)
{
    const struct object *object = &allocator.object;
    struct range function = object_function_at(object, site);
    const ElfW(Phdr) *text = object_segment(object, PT_LOAD, site);

    /* With no unwind table either, all we know is that retries come from another place. */
    if (!function.start || !text)
        return true;
    if (!arch_calls_import(function, object_segment_range(object, text), lock_slot))
        return false;
    slow_path.start = function.start;
    __atomic_store_n(&slow_path.end, function.end, __ATOMIC_RELEASE);
    return true;
}

static inline bool is_retry(pthread_mutex_t *mutex, uintptr_t site)
{
    if (attempt.mutex != mutex || attempt.site == site)
        return false;
    /* Acquire pairs with the release above, and then sees the start. */
    if (likely(__atomic_load_n(&slow_path.end, __ATOMIC_ACQUIRE)))
        return range_has(slow_path, site);
    return identify_slow_path(site);
}

static void begin_once(pthread_mutex_t *mutex)
{
    if (!attempt.wait.lock)
        wait_begin(&attempt.wait, mutex, describe_lock, attempt.failed_ns);
}

/* A free's block is measured at its first lock or never, because after that it may be gone. Until
 * the process has had a wait, that is done only if this first attempt failed. */
static void measure_block_once(bool failed)
{
    if (failed || atomic_load_explicit(&session.has_waited, memory_order_relaxed))
        wait_measure_block();
    call.state &= ~(uint32_t)CALL_BLOCK;
}

static void note_acquisition(struct capture_lock *lock)
{
    if (lock && lock_has_waiters(lock) && lock_is_in_handoff(lock))
        lock_seen_held(lock, session_now());
}

static NOINLINE int after_attempt(pthread_mutex_t *mutex, int busy, uintptr_t site)
{
    if (call.state == CALL_TRACED) {
        if (!busy && current_trace->count < LENGTH(current_trace->mutexes))
            current_trace->mutexes[current_trace->count++] = (uintptr_t)mutex;
        return busy;
    }
    if (is_retry(mutex, site)) {
        begin_once(mutex);
        if (busy) {
            wait_continue(&attempt.wait);
            return busy;
        }
        attempt.mutex = NULL;
        wait_end(&attempt.wait);
    } else if (busy) {
        attempt.failed_ns = os_clock_ns(CLOCK_MONOTONIC);
        attempt.mutex = mutex;
        attempt.site = site;
    } else {
        attempt.mutex = NULL;
    }
    if (call.state & CALL_BLOCK)
        measure_block_once(busy);
    if (!busy)
        note_acquisition(contended_lock(mutex));
    return busy;
}

static int hooked_trylock(pthread_mutex_t *mutex)
{
    int busy = plain.trylock(mutex);

    if (unlikely(busy || attempt.mutex || call.state & CALL_BLOCK))
        return after_attempt(mutex, busy, (uintptr_t)__builtin_return_address(0));
    note_acquisition(contended_lock(mutex));
    return 0;
}

static int hooked_lock(pthread_mutex_t *mutex)
{
    if (!is_retry(mutex, (uintptr_t)__builtin_return_address(0)))
        return plain.lock(mutex);

    begin_once(mutex);
    wait_continue(&attempt.wait);
    int error = plain.lock(mutex);
    attempt.mutex = NULL;
    wait_end(&attempt.wait);
    return error;
}

static NOINLINE int unlock_for_waiters(pthread_mutex_t *mutex, struct capture_lock *lock)
{
    struct release release;

    release_begin(&release, lock);
    int error = plain.unlock(mutex);
    release_end(&release);
    return error;
}

static int hooked_unlock(pthread_mutex_t *mutex)
{
    struct capture_lock *lock = contended_lock(mutex);
    return lock && lock_has_waiters(lock) ? unlock_for_waiters(mutex, lock) : plain.unlock(mutex);
}

void jemalloc_trace(struct mutex_trace *trace)
{
    if (trace) {
        trace->count = 0;
        current_trace = trace;
    }
    call.state = trace ? CALL_TRACED : 0;
}

int jemalloc_hook_mutexes(struct range known_slow_path, lock_describer *describe)
{
    const struct object *object = &allocator.object;

    slow_path = known_slow_path;
    describe_lock = describe;
    plain.trylock = objects_find("pthread_mutex_trylock", NULL, NULL);
    plain.lock = objects_find("pthread_mutex_lock", NULL, NULL);
    plain.unlock = objects_find("pthread_mutex_unlock", NULL, NULL);
    lock_slot = (uintptr_t)import_slot(object, "pthread_mutex_lock");
    int error = redirect_import(object, "pthread_mutex_lock", hooked_lock);
    if (!error)
        error = redirect_import(object, "pthread_mutex_unlock", hooked_unlock);
    if (!error)
        error = redirect_import(object, "pthread_mutex_trylock", hooked_trylock);
    return error;
}
