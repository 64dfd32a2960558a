/* working SCENARIO NUMBER...: spends CPU time inside the allocator, and prints as JSON how much by
 * its own clock.
 *
 *   share PERCENT MS THREADS  so much of MS in calloc(). With THREADS above 0, one more thread
 * keeps waking up, and so preempts them between two ticks cued PERCENT MS THREADS   the same, each
 * time that it reads a line trim MIB                  one long malloc_trim() leave PERCENT MS as
 * `share`, in a child with a new time namespace */
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 30000, /* which every allocator keeps, and has to clear */
    /* Few, as a thread that keeps reading its CPU clock can miss every tick. */
    PHASES = 16,
    CALL_NS = 200, /* roughly */
    THREADS_MAX = 16,
    NEW_TIME_NAMESPACE = 0x80,
};

static uint64_t percent, each_ns;
static _Atomic uint64_t inside_ns;
static atomic_bool is_done;

static uint64_t cpu_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static __attribute__((noinline)) uint64_t clear_blocks(uint64_t count)
{
    uint64_t start = cpu_ns(CLOCK_THREAD_CPUTIME_ID);

    for (uint64_t i = 0; i < count; i++) {
        void *volatile block = calloc(1, BLOCK_BYTES);
        free(block);
    }
    return cpu_ns(CLOCK_THREAD_CPUTIME_ID) - start;
}

static void *work(void *unused)
{
    uint64_t start = cpu_ns(CLOCK_THREAD_CPUTIME_ID), own_ns = 0, used_ns = 0;

    for (; used_ns < each_ns; used_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID) - start) {
        if (own_ns * 100 < used_ns * percent)
            own_ns += clear_blocks(each_ns / PHASES / CALL_NS);
        else
            for (volatile uint64_t i = 0; i < each_ns / PHASES; i++)
                continue;
    }
    inside_ns += own_ns;
    return unused;
}

static void *keep_waking(void *unused)
{
    while (!is_done)
        usleep(300);
    return unused;
}

static void share(uint64_t ms, unsigned count)
{
    pthread_t threads[THREADS_MAX], waker;

    each_ns = ms * 1000000 / (count ? count : 1);
    is_done = false;
    if (!count) {
        work(NULL);
        return;
    }
    pthread_create(&waker, NULL, keep_waking, NULL);
    for (unsigned i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    is_done = true;
    pthread_join(waker, NULL);
}

/* Every other block is free, so each has a system call of its own. */
static __attribute__((noinline)) void trim_once(size_t mib)
{
    size_t count = (mib << 20) / 9000;
    void **blocks = calloc(count, sizeof *blocks);

    for (size_t i = 0; i < count; i++)
        blocks[i] = memset(malloc(9000), 1, 9000);
    for (size_t i = 0; i < count; i += 2)
        free(blocks[i]);
    uint64_t start = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
    malloc_trim(0);
    inside_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID) - start;
    free(blocks);
}

static void print_times(void)
{
    printf("{\"inside_ns\": %lu, \"cpu_ns\": %lu}\n", inside_ns, cpu_ns(CLOCK_PROCESS_CPUTIME_ID));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    uint64_t numbers[3] = {0};
    char line[8];

    for (int i = 2; i < argc && i < 5; i++)
        numbers[i - 2] = strtoul(argv[i], NULL, 10);
    if (argc < 3 || numbers[2] > THREADS_MAX)
        return 2;
    percent = numbers[0];
    if (strcmp(argv[1], "cued") == 0) {
        for (print_times(); fgets(line, sizeof line, stdin); print_times())
            share(numbers[1], (unsigned)numbers[2]);
        return 0;
    }
    if (strcmp(argv[1], "leave") == 0) {
        if (unshare(NEW_TIME_NAMESPACE) != 0)
            return 3;
        if (fork())
            return wait(NULL) < 0;
    }
    if (strcmp(argv[1], "trim") == 0)
        trim_once(numbers[0]);
    else
        share(numbers[1], (unsigned)numbers[2]);
    print_times();
    return 0;
}
