/* Makes its allocator call the kernel, or calls the kernel itself.
 *
 *     mapping SCENARIO ROUNDS [main|thread|alone] [exit|kill]
 *
 * The scenario runs on the main thread, on a second one, or in a process that has no other. At the
 * end, stderr gets the minor faults, the microseconds of system time, and those before main(). */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/host.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

enum {
    BLOCKS = 16,
    UNUSED_ERRNO = 12345,
};

__attribute__((weak)) void MallocExtension_ReleaseFreeMemory(void);
__attribute__((weak)) void mi_collect(bool force);

static unsigned rounds;
static const char *scenario;
static void *volatile kept; /* a block that is never freed */

static void *touched(void *block, size_t bytes)
{
    CHECK(block && block != MAP_FAILED);
    for (size_t at = 0; at < bytes; at += PAGE)
        ((volatile char *)block)[at] = 1;
    return block;
}

static FRAME void *get(size_t bytes)
{
    return touched(malloc(bytes), bytes < MIB ? bytes : MIB);
}

static FRAME void put(void *block)
{
    free(block);
}

static FRAME void release(void)
{
    if (MallocExtension_ReleaseFreeMemory)
        MallocExtension_ReleaseFreeMemory();
    else if (mi_collect)
        mi_collect(true);
}

/* glibc grows its heap for these, and shrinks it again. */
static void churn(void)
{
    void *blocks[BLOCKS];

    for (unsigned round = 0; round < rounds; round++) {
        for (unsigned i = 0; i < BLOCKS; i++)
            blocks[i] = get(64 * KIB);
        for (unsigned i = 0; i < BLOCKS; i++)
            put(blocks[i]);
        release();
    }
}

/* Too large for any allocator to keep. */
static void huge(void)
{
    for (unsigned round = 0; round < rounds; round++) {
        put(get(300 * MIB));
        release();
    }
}

/* Past the wrapper, as libc's own code may call it. */
static void huge_unwrapped(void)
{
    void (*libc_free)(void *) = dlsym(dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD), "free");

    for (unsigned round = 0; round < rounds; round++)
        libc_free(get(300 * MIB));
}

static void resize(void)
{
    void *block = get(40 * MIB);

    for (unsigned round = 0; round < rounds; round++)
        CHECK(block = realloc(block, round % 2 ? 40 * MIB : 50 * MIB));
    kept = block;
}

static FRAME void trim(void)
{
    void *blocks[BLOCKS];

    for (unsigned round = 0; round < rounds; round++) {
        for (unsigned i = 0; i < BLOCKS; i++)
            blocks[i] = get(32 * KIB);
        for (unsigned i = 0; i < BLOCKS; i += 2)
            free(blocks[i]);
        malloc_trim(0);
        for (unsigned i = 1; i < BLOCKS; i += 2)
            free(blocks[i]);
    }
}

/* A thread's cache keeps the last block, so the heap can shrink only when the thread exits. */
static void *leave_cached_block(void *unused)
{
    void *blocks[4 * BLOCKS * BLOCKS];

    for (unsigned i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = get(1000);
    for (unsigned i = COUNT_OF(blocks); i--;)
        put(blocks[i]);
    return unused;
}

static void threads_exit(void)
{
    for (unsigned round = 0; round < rounds; round++)
        thread_join(thread_start(leave_cached_block, NULL));
}

static void background(void)
{
    for (unsigned round = 0; round < rounds; round++) {
        put(get(MIB));
        sleep_us(2000);
    }
    sleep_us(500000);
}

static void *grow_and_stay(void *barrier)
{
    for (unsigned round = 0; round < rounds; round++)
        CHECK(kept = malloc(100 * KIB));
    pthread_barrier_wait(barrier);
    pause();
    return NULL;
}

static void grow(void)
{
    static pthread_barrier_t barrier;

    pthread_barrier_init(&barrier, NULL, 5);
    for (unsigned i = 0; i < 4; i++)
        thread_start(grow_and_stay, &barrier);
    pthread_barrier_wait(&barrier);
}

/* The second block needs a new heap of 64 MiB, which is unmapped when it is freed. */
static void second_heap(void)
{
    mallopt(M_MMAP_MAX, 0);
    CHECK(kept = malloc(61 * MIB));
    for (unsigned round = 0; round < rounds; round++)
        put(get(4 * MIB));
}

static void call_kernel(void)
{
    errno = UNUSED_ERRNO;
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    touched(pages, 2 * PAGE);
    CHECK(madvise(pages, PAGE, MADV_DONTNEED) == 0 && !pages[0] && pages[PAGE]);
    CHECK((pages = mremap(pages, 2 * PAGE, 9 * PAGE, MREMAP_MAYMOVE)) != MAP_FAILED && pages[PAGE]);
    CHECK(mprotect(pages, PAGE, PROT_NONE) == 0 && munmap(pages, 9 * PAGE) == 0);
    CHECK(errno == UNUSED_ERRNO);
    CHECK(munmap(pages + 1, PAGE) == -1 && errno == EINVAL);
    CHECK(mmap64(NULL, PAGE, PROT_READ, MAP_PRIVATE, -1, 0) == MAP_FAILED && errno == EBADF);
}

static void own_calls(void)
{
    pthread_attr_t too_large_to_cache;
    pthread_t thread;

    pthread_attr_init(&too_large_to_cache);
    pthread_attr_setstacksize(&too_large_to_cache, 100 * MIB);
    for (unsigned round = 0; round < rounds; round++) {
        call_kernel();
        char *before = sbrk((intptr_t)PAGE);
        CHECK(sbrk(-(intptr_t)PAGE) == before + PAGE);
        CHECK(pthread_create(&thread, &too_large_to_cache, do_nothing, NULL) == 0);
        thread_join(thread);
    }
}

static volatile sig_atomic_t signals_handled;

static void on_alarm(int signal_number)
{
    int saved_errno = errno;

    (void)signal_number;
    call_kernel();
    signals_handled++;
    errno = saved_errno;
}

/* The thread is nearly always inside the allocator, and prints how many blocks it took. */
static void interrupted(void)
{
    struct itimerval often = {{0, 500}, {0, 500}};
    unsigned blocks = 0;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    for (; signals_handled < (int)rounds; blocks++)
        put(malloc(300 * MIB));
    signal(SIGALRM, SIG_IGN);
    printf("%u\n", blocks);
}

static void refused(void)
{
    struct rlimit none = {0, RLIM_INFINITY}, before;
    void *block = get(40 * MIB);

    getrlimit(RLIMIT_AS, &before);
    none.rlim_max = before.rlim_max;
    printf("limited\n");
    CHECK(setrlimit(RLIMIT_AS, &none) == 0);
    for (unsigned round = 0; round < rounds; round++) {
        errno = UNUSED_ERRNO;
        bool has_failed = !(kept = malloc(MIB << 14));
        printf("%d %d\n", has_failed, errno);
    }
    errno = UNUSED_ERRNO;
    put(block);
    printf("%d\n", errno);
    CHECK(setrlimit(RLIMIT_AS, &before) == 0);
}

/* The child takes twice as many blocks, half of them before it has a thread. */
static void forks(void)
{
    huge();
    pid_t child = fork();
    if (child == 0) {
        huge();
        become_threaded();
        huge();
        exit(0);
    }
    CHECK(waitpid(child, NULL, 0) == child);
}

/* The peak is 64 MiB, and is over well before the end. */
static void peak(void)
{
    size_t bytes = 64 * MIB;

    for (unsigned round = 0; round < rounds; round++)
        put(touched(malloc(bytes), bytes));
    sleep_us(150000);
    put(get(bytes));
}

static void *run(void *unused)
{
    static const struct scenario scenarios[] = {
        {"churn", churn},
        {"huge", huge},
        {"huge-unwrapped", huge_unwrapped},
        {"resize", resize},
        {"trim", trim},
        {"threads-exit", threads_exit},
        {"background", background},
        {"grow", grow},
        {"second-heap", second_heap},
        {"own-calls", own_calls},
        {"interrupted", interrupted},
        {"refused", refused},
        {"forks", forks},
        {"peak", peak},
    };
    scenario_run(scenario, scenarios, COUNT_OF(scenarios));
    return unused;
}

static long system_us(const struct rusage *usage)
{
    return usage->ru_stime.tv_sec * 1000000 + usage->ru_stime.tv_usec;
}

int main(int argc, char **argv)
{
    const char *where = argc > 3 ? argv[3] : "main";
    struct rusage at_start, usage;

    getrusage(RUSAGE_SELF, &at_start);
    /* The tests count on a fault for each page. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    scenario = argv[1];
    rounds = number_argument(argc, argv, 2, 1);
    if (strcmp(where, "alone") != 0)
        thread_join(thread_start(strcmp(where, "thread") == 0 ? run : do_nothing, NULL));
    if (strcmp(where, "thread") != 0)
        run(NULL);

    getrusage(RUSAGE_SELF, &usage);
    fprintf(stderr, "usage: %ld %ld %ld\n", usage.ru_minflt, system_us(&usage),
            system_us(&at_start));
    if (argc > 4 && strcmp(argv[4], "kill") == 0)
        raise(SIGKILL);
    return 0;
}
