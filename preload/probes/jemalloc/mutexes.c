/* Hooks jemalloc's mutexes.
 *
 * In jemalloc, every acquisition starts with pthread_mutex_trylock(). After a failure,
 * malloc_mutex_lock_slow() spins on further ones and at last calls pthread_mutex_lock(). Only the
 * imports of the objects that hold a jemalloc are redirected, so other mutexes cost nothing.
 *
 * Some trylocks give up instead of waiting, and may be tried again later. So a wait is a failure
 * that is followed by an attempt on the same mutex from within the slow path. */
#include "preload/probes/jemalloc/jemalloc.h"

#include <pthread.h>
#include <string.h>

#include "preload/libc/libc.h"
#include "preload/probes/probes.h"

/* The state of `call` during jemalloc_trace(). CALL_BLOCK sends every trylock to
 * after_attempt(). */
#define CALL_TRACED (OP_MALLCTL | CALL_BLOCK)

static THREAD_LOCAL struct {
    pthread_mutex_t *mutex; /* whose last attempt failed, or NULL */
    struct wait wait;       /* that began with that failure, if a retry follows */
} attempt;

/* Of the mutexes that the thread holds, the outermost that it must note. */
static THREAD_LOCAL struct {
    pthread_mutex_t *awaited;       /* whose wait is pending, with no wrapper to record it */
    pthread_mutex_t *with_sleepers; /* that had some when the thread took it */
    uint64_t since_ticks;           /* when that was */
} held;

/* By the allocator's index. With a length in place of an end, a thread that sees half of a change
 * still sees only a few bytes. */
static struct {
    _Atomic uintptr_t start, bytes;
} slow_paths[CAPTURE_ALLOCATORS];

static struct mutex_trace *current_trace;

/* If it is one, the wait learns which copy of jemalloc it belongs to. */
static inline bool is_retry(pthread_mutex_t *mutex, uintptr_t site)
{
    for (unsigned i = 0; attempt.mutex == mutex && i < allocator_count; i++) {
        if (site - slow_paths[i].start < slow_paths[i].bytes) {
            attempt.wait.allocator = &allocators[i];
            return true;
        }
    }
    return false;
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
        wait_begin(&attempt.wait, mutex, NULL, ticks_now());
        attempt.mutex = mutex;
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
    if (lock && lock->block_bytes && !allocators[0].facts.thread_cache_max)
        call_set((call.state & CALL_OPERATION) | CALL_SIZE, lock->block_bytes);
    else if (atomic_load_explicit(&session.has_waited, memory_order_relaxed))
        wait_measure_block();
}

/* What can be done before the attempt doesn't lengthen the hold. */
static int hooked_trylock(pthread_mutex_t *mutex)
{
    struct collector *collector = atomic_load_explicit(&session.collector, memory_order_acquire);
    unsigned index = collector ? lock_index(collector, (uintptr_t)mutex) : 0;
    bool has_sleepers = index && charge_has_sleepers(&collector->charges[index]);

    if (query_is_running()) {
        query_lock(mutex);
        return after_attempt(mutex, 0, 0);
    }
    if (call.state & CALL_BLOCK && call.state != CALL_TRACED)
        measure_block_early(index ? &collector->table->locks[index] : NULL);
    int busy = unhooked.trylock(mutex);
    if (unlikely(has_sleepers) && !busy && !held.with_sleepers) {
        held.with_sleepers = mutex;
        held.since_ticks = ticks_now();
    }
    if (unlikely(busy || attempt.mutex || call.state & CALL_BLOCK))
        return after_attempt(mutex, busy, (uintptr_t)__builtin_return_address(0));
    return 0;
}

/* In jemalloc only the slow path sleeps, so the compiler has made a second copy of that. */
static NOINLINE void note_unknown_sleep(uintptr_t site)
{
    static atomic_bool is_noted[CAPTURE_ALLOCATORS];
    const struct allocator *allocator = allocator_at(site);

    if (!allocator || !slow_paths[allocator->index].bytes ||
        atomic_exchange(&is_noted[allocator->index], true))
        return;
    allocator_limit_coverage(&allocators[allocator->index], COVERAGE_PARTIAL,
                             "The jemalloc in %s has slept on a lock outside the function that "
                             "heapjam knows, so some of its waits are unseen. Try a build without "
                             "link-time or profile-guided optimisation.",
                             allocator_module_name(allocator));
    session_describe();
}

static int hooked_lock(pthread_mutex_t *mutex)
{
    uintptr_t site = (uintptr_t)__builtin_return_address(0);

    if (!is_retry(mutex, site)) {
        if (unlikely(attempt.mutex == mutex))
            note_unknown_sleep(site);
        return unhooked.lock(mutex);
    }

    int error = wait_on_mutex(&attempt.wait, mutex, unhooked.lock);
    end_wait(mutex);
    return error;
}

static NOINLINE int unlock_and_wake(pthread_mutex_t *mutex)
{
    struct mutex_unlock unlock;

    /* A mutex that was taken while the noted one was held can't have been held for longer. */
    unlock_before_mutex(&unlock, mutex, held.with_sleepers ? held.since_ticks : 0);
    int error = unhooked.unlock(mutex);
    unlock_after_mutex(&unlock);
    return error;
}

static void after_unlock(pthread_mutex_t *mutex)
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
    if (query_is_running())
        query_note_unlock(mutex);
    if (!call.pending)
        held.awaited = NULL;
    int error;
    if (unlikely(libc_mutex_has_sleepers(mutex))) {
        error = unlock_and_wake(mutex);
    } else {
        error = unhooked.unlock(mutex);
        unlock_without_wake(mutex);
    }
    after_unlock(mutex);
    return error;
}

/* A background thread releases its mutex only in these, and may then sleep until the
 * process ends. */

static int hooked_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    after_unlock(mutex);
    return unhooked.wait(condition, mutex);
}

static int hooked_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                            const struct timespec *until)
{
    after_unlock(mutex);
    return unhooked.timedwait(condition, mutex, until);
}

void jemalloc_trace(struct mutex_trace *trace)
{
    if (trace) {
        trace->count = 0;
        current_trace = trace;
    }
    call.state = trace ? CALL_TRACED : 0;
}

/* libc may have older ones too, for another kind of condition variable. */
static void hook_if_newest(const struct object *object, const char *name, void *hook)
{
    const char *wanted = import_version(object, name);
    const char *newest = object_symbol_version(libc_object(), object_symbol(libc_object(), name));

    if (!newest || (wanted && strcmp(wanted, newest) == 0))
        redirect_import(object, name, hook);
}

int jemalloc_hook_mutexes(const struct allocator *allocator, struct range slow_path)
{
    const struct object *object = &allocator->object;

    unhooked_find();
    for (unsigned i = 0; i < allocator_count; i++)
        if (allocators[i].is_unloaded || i == allocator->index)
            slow_paths[i].bytes = 0;
    slow_paths[allocator->index].start = slow_path.start;
    slow_paths[allocator->index].bytes = slow_path.end - slow_path.start;

    hook_if_newest(object, "pthread_cond_wait", hooked_wait);
    hook_if_newest(object, "pthread_cond_timedwait", hooked_timedwait);
    int error = redirect_import(object, "pthread_mutex_lock", hooked_lock);
    if (!error)
        error = redirect_import(object, "pthread_mutex_unlock", hooked_unlock);
    if (!error)
        error = redirect_import(object, "pthread_mutex_trylock", hooked_trylock);
    return error;
}
