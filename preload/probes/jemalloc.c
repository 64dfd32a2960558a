/* jemalloc. Every acquisition starts with pthread_mutex_trylock(). After a failure,
 * malloc_mutex_lock_slow() spins on further ones and at last calls pthread_mutex_lock(). Only
 * jemalloc's own imports are redirected, so the host's mutexes cost nothing.
 *
 * Some trylocks give up, so a failure proves nothing, and nor does the same mutex again. A wait is
 * a failure followed by an attempt from within the slow path. */
#include "preload/probes/jemalloc.h"

#include <pthread.h>

#include "preload/call.h"
#include "preload/loader/redirect.h"
#include "preload/probes/probe.h"
#include "preload/wait.h"

/* A state of `call` that takes every trylock off the fast path, as a block to measure does. */
#define CALL_TRACED (OP_MALLCTL | CALL_BLOCK)

static THREAD_LOCAL struct {
    pthread_mutex_t *mutex; /* whose last attempt failed, or NULL */
    uintptr_t site;
    uint64_t failed_ns;
    struct wait wait;
} attempt;

/* Not our own imports: in a program built without -fPIE they may lead through its slots to us. */
static struct {
    int (*trylock)(pthread_mutex_t *), (*lock)(pthread_mutex_t *), (*unlock)(pthread_mutex_t *);
} plain;

static struct linked_jemalloc known;
static uintptr_t lock_slot;
static struct mutex_trace *current_trace;

/* Without symbols, the slow path is the one function that goes on to pthread_mutex_lock(). */
static NOINLINE bool finds_slow_path(uintptr_t site)
{
    const struct object *object = &allocator.object;
    struct range function = object_function_at(object, site);
    const ElfW(Phdr) *text = object_segment(object, PT_LOAD, site);

    /* With no unwind table either, all we know is that retries come from another place. */
    if (!function.start || !text)
        return true;
    if (!arch_calls_import(function, object_segment_range(object, text), lock_slot))
        return false;
    known.slow_path.start = function.start;
    __atomic_store_n(&known.slow_path.end, function.end, __ATOMIC_RELEASE);
    return true;
}

static inline bool is_retry(pthread_mutex_t *mutex, uintptr_t site)
{
    if (attempt.mutex != mutex || attempt.site == site)
        return false;
    /* Acquire pairs with the release above, and then sees the start. */
    if (likely(__atomic_load_n(&known.slow_path.end, __ATOMIC_ACQUIRE)))
        return range_has(known.slow_path, site);
    return finds_slow_path(site);
}

static void begin_once(pthread_mutex_t *mutex)
{
    if (!attempt.wait.lock)
        wait_begin(&attempt.wait, mutex, jemalloc_describe, attempt.failed_ns);
}

/* Once a call has had a lock, its block may be gone. Before there is contention, we don't ask. */
static void settle_block(bool failed)
{
    if (failed || atomic_load_explicit(&session.has_waited, memory_order_relaxed)) {
        size_t size = jemalloc_block_size(call.argument);
        if (size)
            call_begin((call.state & CALL_OPERATION) | CALL_SIZE, size);
        else if (call.allocations) /* jemalloc_sizes.c says why other threads may not ask */
            wait_measure_block();
    }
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
        settle_block(busy);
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

static void hook_mutexes(void)
{
    const struct object *object = &allocator.object;

    plain.trylock = objects_find("pthread_mutex_trylock", NULL, NULL);
    plain.lock = objects_find("pthread_mutex_lock", NULL, NULL);
    plain.unlock = objects_find("pthread_mutex_unlock", NULL, NULL);
    lock_slot = (uintptr_t)import_slot(object, "pthread_mutex_lock");
    int error = redirect_import(object, "pthread_mutex_lock", hooked_lock);
    if (!error)
        error = redirect_import(object, "pthread_mutex_unlock", hooked_unlock);
    if (!error)
        error = redirect_import(object, "pthread_mutex_trylock", hooked_trylock);
    if (error)
        probe_was_refused(error);
}

static void attach(void)
{
    known.mallctl = object_find(&allocator.object, "mallctl");
    hook_mutexes();
}

void jemalloc_attach_linked(const struct linked_jemalloc *linked)
{
    known = *linked;
    if (!known.slow_path.end) {
        probe_falls_short(COVERAGE_NONE,
                          "jemalloc is linked into the program, which is stripped, so its locks "
                          "can't be told from the program's own and its waits are unseen. Run a "
                          "build that has its symbols, or link jemalloc as a shared library.");
        return;
    }
    hook_mutexes();
    session_remark("jemalloc is linked into the program, so a block's size is known only where "
                   "its call waited for a bin.");
}

/* jemalloc starts its background threads with its own locks held. */
static bool survey(const void *routine)
{
    if (routine == known.background_routine ||
        (!object_is_program(&allocator.object) &&
         range_has(allocator.object.extent, (uintptr_t)routine)))
        return false;
    if (known.mallctl)
        jemalloc_survey(known.mallctl);
    return true;
}

const struct probe jemalloc_probe = {
    .name = "jemalloc",
    .marks = {"mallctl"},
    .attach = attach,
    .survey = survey,
};
