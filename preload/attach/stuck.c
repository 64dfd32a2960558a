#include "preload/attach/stuck.h"

#include "collector/locks.h"
#include "preload/base/threads.h"
#include "preload/record/record.h"
#include "preload/state/session.h"
#include "preload/unwind/modules.h"

enum {
    THREADS_MAX = 4096
};

static struct sleeper {
    long thread; /* 0 if it is of no more interest */
    uintptr_t futex;
    uint64_t cpu_ns;
    struct capture_lock *lock; /* once it is listed there */
} sleepers[THREADS_MAX];
static unsigned sleeper_count;

static void note_if_asleep(long thread, unsigned count)
{
    uint64_t cpu_ns = threads_cpu_ns(thread);
    uintptr_t futex = threads_awaited_futex(thread);

    (void)count;
    if (futex)
        sleepers[sleeper_count++] = (struct sleeper){thread, futex, cpu_ns, NULL};
}

void stuck_find(void)
{
    sleeper_count = 0;
    threads_visit(note_if_asleep, THREADS_MAX);
}

static struct capture_lock *lock_if_allocators(uintptr_t futex)
{
    for (const struct allocator *each = allocators; each < allocators + allocator_count; each++) {
        struct capture_lock trial = {.address = futex};
        if (each->describe && module_is_permanent(each->object.map))
            each->describe(each, &trial);
        if (trial.name[0])
            return lock_add(session.collector, futex, each->index);
    }
    return NULL;
}

static void list(struct sleeper *sleeper)
{
    sleeper->lock = lock_if_allocators(sleeper->futex);
    if (!sleeper->lock) {
        sleeper->thread = 0;
        return;
    }
    record_describe_lock(sleeper->lock);
    queue_add(&sleeper->lock->unfinished, 1, 0);
    session_remark_here("A wait that began before heapjam attached has no stack, and its time is "
                        "known only to a tenth of a second.");
}

static void finish(struct capture_lock *lock)
{
    uint64_t now = session_now();

    queue_add(&lock->unfinished, -1, 0);
    lock_count_wait(session.collector, LANE_SHARED, lock, now);
    collector_add(session.collector, LANE_SHARED,
                  &(struct sample){.role = ROLE_WAITER, .end_ns = now, .wait_ns = now});
}

void stuck_record(void)
{
    for (struct sleeper *each = sleepers; each < sleepers + sleeper_count; each++) {
        if (!each->thread)
            continue;
        if (threads_cpu_ns(each->thread) != each->cpu_ns) {
            if (each->lock)
                finish(each->lock);
            each->thread = 0;
        } else if (!each->lock) {
            list(each);
        }
    }
}
