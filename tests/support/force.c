#include "tests/support/force.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ABOVE_THREAD_CACHE = 5000,
    ABOVE_SIZE_CLASSES = 1 << 20,
    SCUDO_LINK_OFFSET = 56,
    WAITER_TIMER_MS = 10, /* SCHEDULER_READ_DELAY_NS */
};

/* One forced wait goes through these in order. */
enum step {
    IDLE,
    HELD,
    CALLING,
    RETURNED,
};

__attribute__((weak)) int MallocExtension_GetNumericProperty(const char *name, size_t *value);
__attribute__((weak)) void malloc_disable(void);
__attribute__((weak)) void malloc_enable(void);

const char *malloc_conf = FORCE_JEMALLOC_OPTIONS;

struct force force;

static _Atomic enum step step;
static sem_t requests;
static pthread_t holder;
static atomic_bool is_finished;
static pid_t waiter;
static uint64_t began_ns;
static char *answer_page, *trap_page;

/* By polling, because a futex here would look like a wait for the allocator. */
static void await(enum step awaited)
{
    AWAIT(step == awaited);
}

void force_stall(void)
{
    step = HELD;
    while (step == HELD || !thread_is_in_futex(waiter)) {
        bool call_did_not_block = step == RETURNED;
        CHECK(!call_did_not_block);
        sleep_us(POLL_US);
    }
    uint64_t blocked_ns = now_ns();
    if (force.while_blocked)
        force.while_blocked();
    /* A traced waiter wakes by a timer too. If that came with the release, it could take the lock
     * before the holder's hook has run. */
    unsigned extra_ms = force.hold_ms % WAITER_TIMER_MS ? 0 : WAITER_TIMER_MS / 2;
    if (force.hold_ms)
        sleep_us((force.hold_ms + extra_ms) * 1000);
    /* tcmalloc's waiter spins between its sleeps, and the same timer tick may have woken it. */
    while (force.hold_ms && !force.while_blocked && !thread_is_in_futex(waiter))
        sleep_us(POLL_US);
    force.least_ns += now_ns() - blocked_ns;
}

static void stall_at_trap(int signal_number)
{
    (void)signal_number;
    force_stall();
    mprotect(trap_page, PAGE, PROT_READ | PROT_WRITE);
}

void force_stall_at(void *page)
{
    struct sigaction action = {.sa_handler = stall_at_trap, .sa_flags = (int)SA_RESETHAND};

    trap_page = page;
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
    CHECK(mprotect(trap_page, PAGE, PROT_NONE) == 0);
}

/* Returns an address whose first word faults, once, when it is written. jemalloc and tcmalloc each
 * have a query that stores its answer before it unlocks. */
static size_t *set_trap(void)
{
    force_stall_at(answer_page);
    return (size_t *)(answer_page + PAGE) - 1;
}

#ifdef __GLIBC__
static FILE *stalling_stream;

/* glibc's malloc_stats() prints each arena's heading with that arena locked. */
static ssize_t stall_at_heading(void *cookie, const char *text, size_t bytes)
{
    (void)cookie;
    char heading[32];
    size_t length = (size_t)snprintf(heading, sizeof heading, "Arena %u:", force.arena);
    if (gettid() != waiter && bytes >= length && memcmp(text, heading, length) == 0)
        force_stall();
    return (ssize_t)bytes;
}

static void prepare_libc(void)
{
    if (!force.arena)
        mallopt(M_ARENA_MAX, 1);
    stalling_stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = stall_at_heading});
    CHECK(stalling_stream && setvbuf(stalling_stream, NULL, _IONBF, 0) == 0);
}
#else
/* Any thread may be the first to write to the page, and the holder then tries again. */
static void stall_if_holder(int signal_number)
{
    (void)signal_number;
    mprotect(trap_page, PAGE, PROT_READ | PROT_WRITE);
    if (pthread_equal(pthread_self(), holder))
        force_stall();
}

static void prepare_libc(void)
{
}
#endif

static FRAME void hold_lock(void)
{
    void *blocks[2] = {0};

    if (force.hold) {
        force.hold();
    } else if (mallctl) {
        if (force.arena)
            CHECK(mallctl("thread.arena", NULL, NULL, &force.arena, sizeof force.arena) == 0);
        blocks[0] = malloc(force.bytes);
        size_t answer_bytes = 6 * sizeof(size_t);
        CHECK(mallctl("experimental.utilization.query", set_trap(), &answer_bytes, blocks,
                      sizeof blocks[0]) == 0);
    } else if (MallocExtension_GetNumericProperty) {
        CHECK(MallocExtension_GetNumericProperty("tcmalloc.pageheap_free_bytes", set_trap()));
    } else if (malloc_disable && force.one_lock) {
        /* With a lock held, Scudo links each large block to the header of the one before. */
        blocks[1] = malloc(force.bytes);
        char *link = (char *)blocks[1] - SCUDO_LINK_OFFSET;
        force_stall_at(link - (uintptr_t)link % PAGE);
        blocks[0] = malloc(force.bytes);
    } else if (malloc_disable) {
        malloc_disable();
        force_stall();
        malloc_enable();
    } else {
#ifdef __GLIBC__
        FILE *real_stderr = stderr;
        stderr = stalling_stream;
        malloc_stats();
        stderr = real_stderr;
#else
        /* musl's free() writes to the metadata of a large block with the lock held, and not before.
         */
        CHECK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = stall_if_holder}, NULL) == 0);
        while (step == IDLE) {
            char *block = malloc(ABOVE_SIZE_CLASSES);
            char *metadata = *(char **)(block - 16 * (((uint16_t *)block)[-1] + 1));
            trap_page = metadata - (uintptr_t)metadata % PAGE;
            CHECK(mprotect(trap_page, PAGE, PROT_READ) == 0);
            free(block);
        }
#endif
    }
    if (force.once_released)
        force.once_released();
    await(RETURNED);
    for (size_t i = 0; i < COUNT_OF(blocks) && blocks[i]; i++)
        free(blocks[i]);
}

static void *holder_main(void *unused)
{
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGSEGV);
    sigdelset(&others, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &others, NULL);
    pthread_setname_np(pthread_self(), "holder");
    free(malloc(1)); /* A thread's first call takes locks of its own. */
    for (;;) {
        step = IDLE;
        while (sem_wait(&requests))
            continue;
        if (is_finished)
            break;
        hold_lock();
    }
    return unused;
}

void force_init(void)
{
    bool locks_small_blocks = !MallocExtension_GetNumericProperty && !malloc_disable;
    force.bytes = locks_small_blocks ? ABOVE_THREAD_CACHE : ABOVE_SIZE_CLASSES;
    prepare_libc();
    if (mallctl)
        mallctl("epoch", NULL, NULL, NULL, 0); /* The first call takes every lock. */

    answer_page = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(answer_page != MAP_FAILED);

    sem_init(&requests, 0, 0);
    step = RETURNED;
    is_finished = false;
    holder = thread_start(holder_main, NULL);
    await(IDLE);
}

void force_finish(void)
{
    is_finished = true;
    sem_post(&requests);
    thread_join(holder);
#ifdef __GLIBC__
    CHECK(fclose(stalling_stream) == 0);
#endif
}

void force_begin(void)
{
    int saved_errno = errno;
    waiter = gettid();
    began_ns = now_ns();
    sem_post(&requests);
    await(HELD);
    step = CALLING;
    errno = saved_errno;
}

void force_end(void)
{
    int saved_errno = errno;
    force.most_ns += now_ns() - began_ns;
    force.count++;
    step = RETURNED;
    await(IDLE);
    errno = saved_errno;
}

void force_print(void)
{
    printf("{\"count\": %u, \"least_ns\": %" PRIu64 ", \"most_ns\": %" PRIu64 "}\n", force.count,
           force.least_ns, force.most_ns);
}
