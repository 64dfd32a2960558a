/* Work for the allocator that a test links into this library. `steps` calls these functions. */
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/force.h"

enum {
    FORCED_WAITS = 3,
    OWN_WAITS = 5,
    SPINS = 100,
    WORKERS = 4,
    ENOUGH_WAITS = 20000,
    ROUNDS = 20,
    LARGE_BYTES = 16 << 20,
};

#define PATIENCE_NS UINT64_C(3000000000)

void inside_force(void), inside_own_mutex(void), inside_run_free(void), inside_release(void);

static FRAME void wait_in_malloc(void)
{
    FORCE_MALLOC();
}

FRAME void inside_force(void)
{
    force_init();
    for (volatile unsigned i = 0; i < FORCED_WAITS; i++)
        wait_in_malloc();
    force_finish();
}

__attribute__((constructor)) static void construct(void)
{
    if (getenv("FORCE_IN_CONSTRUCTOR"))
        inside_force();
}

/* As much like jemalloc's as can be: counters, and then the mutex. */
static struct counted_mutex {
    uint64_t times[2], sleeps, spins;
    _Atomic uint32_t most_waiting, waiting;
    uint64_t others[3];
    pthread_mutex_t mutex;
} own = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static FRAME void own_lock_slow(struct counted_mutex *lock)
{
    for (unsigned i = 0; i < SPINS; i++) {
        if (pthread_mutex_trylock(&lock->mutex) == 0) {
            lock->spins++;
            return;
        }
    }
    lock->waiting++;
    pthread_mutex_lock(&lock->mutex);
    lock->waiting--;
    lock->sleeps++;
}

static _Atomic pid_t rival_id;

static void *rival(void *unused)
{
    rival_id = gettid();
    if (pthread_mutex_trylock(&own.mutex) != 0)
        own_lock_slow(&own);
    pthread_mutex_unlock(&own.mutex);
    return unused;
}

void inside_own_mutex(void)
{
    own.sleeps = 0;
    for (unsigned i = 0; i < OWN_WAITS; i++) {
        pthread_mutex_lock(&own.mutex);
        rival_id = 0;
        pthread_t thread = thread_start(rival, NULL);
        AWAIT(rival_id && thread_futex_word(rival_id) == (const int *)&own.mutex);
        pthread_mutex_unlock(&own.mutex);
        thread_join(thread);
    }
    CHECK(own.sleeps == OWN_WAITS);
}

static uint64_t waits_at(const char *group, const char *mutex)
{
    uint64_t sum = 0;

    for (unsigned i = 0; i < 2; i++) {
        char name[128];
        uint64_t value = 0;
        size_t bytes = sizeof value;
        snprintf(name, sizeof name, "stats.%s%s.%s", group, mutex, i ? "num_wait" : "num_spin_acq");
        mallctl(name, &value, &bytes, NULL, 0);
        sum += value;
    }
    return sum;
}

static uint64_t counted_waits(void)
{
    static const char *const mutexes[] = {
        "large",       "extent_avail", "extents_dirty", "extents_muzzy", "extents_retained",
        "decay_dirty", "decay_muzzy",  "base",          "tcache_list"};
    uint64_t epoch = 1;
    unsigned bins = 0;
    size_t bytes = sizeof bins;

    CHECK(mallctl("epoch", NULL, NULL, &epoch, sizeof epoch) == 0);
    CHECK(mallctl("arenas.nbins", &bins, &bytes, NULL, 0) == 0);
    uint64_t sum = waits_at("mutexes.", "ctl");
    for (size_t i = 0; i < COUNT_OF(mutexes); i++)
        sum += waits_at("arenas.4096.mutexes.", mutexes[i]);
    for (unsigned i = 0; i < bins; i++) {
        char bin[32];
        snprintf(bin, sizeof bin, "%u.mutex", i);
        sum += waits_at("arenas.4096.bins.", bin);
    }
    return sum;
}

static atomic_bool is_stopping;

static FRAME void *work(void *unused)
{
    while (!is_stopping)
        free(malloc(64));
    return unused;
}

/* Prints jemalloc's own count of the waits. Without a jemalloc it prints 0. */
void inside_run_free(void)
{
    pthread_t threads[WORKERS];
    void *keeps_a_slab = malloc(64);
    uint64_t start_ns = now_ns();

    for (unsigned i = 0; i < WORKERS; i++)
        threads[i] = thread_start(work, NULL);
    do
        sleep_us(100000);
    while (mallctl && counted_waits() < ENOUGH_WAITS && now_ns() - start_ns < PATIENCE_NS);
    is_stopping = true;
    for (unsigned i = 0; i < WORKERS; i++)
        thread_join(threads[i]);
    free(keeps_a_slab);
    printf("%lu\n", mallctl ? counted_waits() : 0);
}

static FRAME void release_through_allocator(void)
{
    free(malloc(LARGE_BYTES));
}

static FRAME void release_directly(void)
{
    void *pages = mmap(NULL, LARGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(madvise(pages, LARGE_BYTES, MADV_DONTNEED) == 0 && munmap(pages, LARGE_BYTES) == 0);
}

void inside_release(void)
{
    for (unsigned i = 0; i < ROUNDS; i++) {
        release_through_allocator();
        release_directly();
    }
}
