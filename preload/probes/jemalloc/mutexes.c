/* In jemalloc, every acquisition starts with pthread_mutex_trylock(). After a failure,
 * malloc_mutex_lock_slow() spins on further ones and at last calls pthread_mutex_lock(). Only
 * jemalloc's own imports are redirected, so the host's mutexes cost nothing.
 *
 * Some trylocks give up instead of waiting, and may be tried again later. So a wait is a failure
 * that is followed by an attempt on the same mutex from within the slow path. */
#include "preload/probes/jemalloc/mutexes.h"

#include <pthread.h>

#include "preload/elf/redirect.h"
#include "preload/elf/symbols.h"
#include "preload/libc/glibc.h"
#include "preload/record/release.h"

/* The state of `call` during jemalloc_trace(). CALL_BLOCK sends every trylock to after_attempt().
 */
#define CALL_TRACED (OP_MALLCTL | CALL_BLOCK)

static THREAD_LOCAL struct {
    pthread_mutex_t *mutex; /* whose last attempt failed, or NULL */
    uintptr_t site;
    struct wait wait; /* that began with that failure, if a retry follows */
} attempt;

/* Of the mutexes that the thread holds, the outermost that it must note. */
static THREAD_LOCAL struct {
    pthread_mutex_t *awaited;       /* whose wait is pending, with no wrapper to record it */
    pthread_mutex_t *with_sleepers; /* that had some when the thread took it */
    uint64_t since_ticks;           /* when that was */
} held;

/* Found by name. In a program built without -fPIE, our own imports of these may point to its PLT
 * stubs, and so to the hooks. */
static struct {
    int (*trylock)(pthread_mutex_t *), (*lock)(pthread_mutex_t *), (*unlock)(pthread_mutex_t *);
    int (*wait)(pthread_cond_t *, pthread_mutex_t *);
    int (*timedwait)(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
} plain;

static struct range slow_path;
static const struct allocator *jemalloc;
static uintptr_t lock_slot;
static struct mutex_trace *current_trace;

/* Without symbols, the slow path is the one function that goes on to pthread_mutex_lock(). */
static NOINLINE bool identify_slow_path(uintptr_t site)
{
    const struct object *object = &jemalloc->object;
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

static void end_wait(pthread_mutex_t *mutex)
{
    if (!call.state && !call.pending)
        held.awaited = mutex;
    attempt.mutex = NULL;
    wait_end(&attempt.wait, ticks_now());
}

static NOINLINE int after_attempt(pthread_mutex_t *mutex, int busy, uintptr_t site)
{
    if (call.state == CALL_TRACED) {
        if (!busy && current_trace->count < LENGTH(current_trace->mutexes))
            current_trace->mutexes[current_trace->count++] = (uintptr_t)mutex;
        return busy;
    }
    if (is_retry(mutex, site)) {
        if (busy)
            wait_spin(&attempt.wait);
        else
            end_wait(mutex);
    } else if (busy) {
        wait_begin(&attempt.wait, mutex, jemalloc, ticks_now());
        attempt.mutex = mutex;
        attempt.site = site;
        wait_measure_block();
        record_make_room();
    } else {
        attempt.mutex = NULL;
    }
    /* Once the call has had a lock, its block may be gone. */
    call.state &= ~(uint32_t)CALL_BLOCK;
    return busy;
}

/* A free that gets its first lock may wait for a later one, when its block is gone. */
static inline void measure_block_early(const struct capture_lock *lock)
{
    /* With no thread cache every free comes here, and a bin that it locks first is its block's. */
    if (lock && lock->block_bytes && !jemalloc->facts.thread_cache_max)
        call_begin((call.state & CALL_OPERATION) | CALL_SIZE, lock->block_bytes);
    else if (atomic_load_explicit(&session.has_waited, memory_order_relaxed))
        wait_measure_block();
}

/* What can be done before the attempt doesn't lengthen the hold. */
static int hooked_trylock(pthread_mutex_t *mutex)
{
    struct collector *collector = atomic_load_explicit(&session.collector, memory_order_acquire);
    unsigned index = collector ? lock_index(collector, (uintptr_t)mutex) : 0;
    bool has_sleepers = index && charge_has_sleepers(&collector->charges[index]);

    if (call.state & CALL_BLOCK && call.state != CALL_TRACED)
        measure_block_early(index ? &collector->table->locks[index] : NULL);
    int busy = plain.trylock(mutex);
    if (unlikely(has_sleepers) && !busy && !held.with_sleepers) {
        held.with_sleepers = mutex;
        held.since_ticks = ticks_now();
    }
    if (unlikely(busy || attempt.mutex || call.state & CALL_BLOCK))
        return after_attempt(mutex, busy, (uintptr_t)__builtin_return_address(0));
    return 0;
}

static int hooked_lock(pthread_mutex_t *mutex)
{
    if (!is_retry(mutex, (uintptr_t)__builtin_return_address(0)))
        return plain.lock(mutex);

    wait_sleep(&attempt.wait);
    int error = plain.lock(mutex);
    end_wait(mutex);
    return error;
}

static NOINLINE int unlock_and_wake(pthread_mutex_t *mutex)
{
    struct held_release release;

    /* A mutex that was taken while the noted one was held can't have been held for longer. */
    release_before_unlock(&release, mutex, held.with_sleepers ? held.since_ticks : 0);
    int error = plain.unlock(mutex);
    release_after_unlock(&release);
    return error;
}

static void after_release(pthread_mutex_t *mutex)
{
    if (unlikely(held.with_sleepers == mutex))
        held.with_sleepers = NULL;
    if (record_is_left_to_probe() && (!held.awaited || held.awaited == mutex)) {
        held.awaited = NULL;
        record_here();
    }
}

static int hooked_unlock(pthread_mutex_t *mutex)
{
    if (!call.pending)
        held.awaited = NULL;
    int error;
    if (unlikely(libc_mutex_has_sleepers(mutex))) {
        error = unlock_and_wake(mutex);
    } else {
        error = plain.unlock(mutex);
        release_to_spinners(mutex);
    }
    after_release(mutex);
    return error;
}

/* A background thread releases its mutex only in these, and may then sleep until the process ends.
 */

static int hooked_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    after_release(mutex);
    return plain.wait(condition, mutex);
}

static int hooked_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                            const struct timespec *until)
{
    after_release(mutex);
    return plain.timedwait(condition, mutex, until);
}

void jemalloc_trace(struct mutex_trace *trace)
{
    if (trace) {
        trace->count = 0;
        current_trace = trace;
    }
    call.state = trace ? CALL_TRACED : 0;
}

int jemalloc_hook_mutexes(const struct allocator *allocator, struct range known_slow_path)
{
    const struct object *object = &allocator->object;

    slow_path = known_slow_path;
    jemalloc = allocator;
    plain.trylock = objects_find("pthread_mutex_trylock", NULL, NULL);
    plain.lock = objects_find("pthread_mutex_lock", NULL, NULL);
    plain.unlock = objects_find("pthread_mutex_unlock", NULL, NULL);
    plain.wait = objects_find("pthread_cond_wait", NULL, NULL);
    plain.timedwait = objects_find("pthread_cond_timedwait", NULL, NULL);
    redirect_import(object, "pthread_cond_wait", hooked_wait);
    redirect_import(object, "pthread_cond_timedwait", hooked_timedwait);
    lock_slot = (uintptr_t)import_slot(object, "pthread_mutex_lock");
    int error = redirect_import(object, "pthread_mutex_lock", hooked_lock);
    if (!error)
        error = redirect_import(object, "pthread_mutex_unlock", hooked_unlock);
    if (!error)
        error = redirect_import(object, "pthread_mutex_trylock", hooked_trylock);
    return error;
}
