/* A bump allocator behind one lock: a futex if FUTEX is defined, and else a pthread mutex. MARK is
 * a symbol by which heapjam may take it for an allocator that it knows. */
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef MARK
void MARK(void);
void MARK(void)
{
}
#endif

#ifdef FUTEX
static atomic_int is_held;

static void lock(void)
{
    while (atomic_exchange(&is_held, 1))
        syscall(SYS_futex, &is_held, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
}

static void unlock(void)
{
    is_held = 0;
    syscall(SYS_futex, &is_held, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
#else
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}
#endif

static _Alignas(max_align_t) char heap[16 << 20];
static size_t used;

void while_locked(void (*function)(void));
void while_locked(void (*function)(void))
{
    lock();
    function();
    unlock();
}

void *malloc(size_t bytes)
{
    size_t taken = bytes + -bytes % _Alignof(max_align_t);

    lock();
    char *block = taken <= sizeof heap - used ? heap + used : NULL;
    used += block ? taken : 0;
    unlock();
    return block;
}

void *calloc(size_t count, size_t bytes)
{
    return malloc(count * bytes);
}

void free(void *block)
{
    (void)block;
}
