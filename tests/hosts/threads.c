/* threads SCENARIO: new threads, many threads, and threads in delicate states. */
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "tests/support/force.h"

enum {
    ROUNDS = 30,
    ROUND_THREADS = 32,
    SHORT_LIVES = 100000,
    SHORT_LIVES_PER_WAIT = 100,
};

static FRAME void *wait_once(void *unused)
{
    free(malloc(1));
    FORCE_MALLOC();
    return unused;
}

static void *allocate_large(void *unused)
{
    free(malloc(1 << 20));
    return unused;
}

static FRAME void *first_act_waits(void *unused)
{
    FORCE_MALLOC();
    return unused;
}

static void run_batch(void *(*function)(void *), unsigned count)
{
    pthread_t threads[count];
    for (unsigned i = 0; i < count; i++)
        threads[i] = thread_start(function, NULL);
    for (unsigned i = 0; i < count; i++)
        thread_join(threads[i]);
}

static void large_malloc_first(void)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        run_batch(allocate_large, ROUND_THREADS);
        run_batch(first_act_waits, 1);
    }
}

/* It allocates 32 bytes for the affinity mask, with the thread's own lock held. */
static FRAME void *wait_in_getattr(void *unused)
{
    pthread_attr_t attributes;
    FORCED(CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0));
    pthread_attr_destroy(&attributes);
    return unused;
}

static void getattr_first(void)
{
    force.bytes = 32;
    for (unsigned round = 0; round < ROUNDS; round++)
        run_batch(wait_in_getattr, 1);
}

static void run_with(pthread_attr_t *attributes, void *(*function)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, attributes, function, argument) == 0);
    thread_join(thread);
}

static pthread_attr_t stack_of(size_t bytes)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, bytes) == 0);
    return attributes;
}

static void smallest_stack(void)
{
    pthread_attr_t attributes = stack_of((size_t)PTHREAD_STACK_MIN);
    run_with(&attributes, wait_once, NULL);
}

static FRAME void *allocate_near(const char *stack_end)
{
    char *frame = __builtin_frame_address(0);
    volatile char filler[frame - stack_end - 4096];
    filler[0] = 0;
    return malloc(force.bytes + (size_t)filler[0]);
}

static void *wait_near(void *stack_end)
{
    void *block = malloc(force.bytes);
    void *other;
    FORCED(other = allocate_near(stack_end));
    free(other);
    free(block);
    return NULL;
}

static void one_page_of_stack_left(void)
{
    const size_t bytes = 64 * PAGE;
    char *guard = mmap(NULL, 2 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(guard != MAP_FAILED && mprotect(guard + bytes, bytes, PROT_READ | PROT_WRITE) == 0);
    pthread_attr_t attributes = stack_of(bytes);
    CHECK(pthread_attr_setstack(&attributes, guard + bytes, bytes) == 0);
    run_with(&attributes, wait_near, guard + bytes);
}

static void *wait_while_cancelled(void *survived)
{
    pthread_cancel(pthread_self());
    wait_once(NULL);
    *(bool *)survived = true;
    pthread_testcancel();
    return NULL;
}

static void cancellation_pending(void)
{
    bool survived = false;
    CHECK(thread_join(thread_start(wait_while_cancelled, &survived)) == PTHREAD_CANCELED);
    CHECK(survived);
}

static void *allocate_small(void *unused)
{
    free(malloc(1));
    return unused;
}

/* Prints by how much the process grew in the second half. */
static void short_lives(void)
{
    /* libc keeps stacks this small for reuse, which makes the run much shorter. */
    pthread_attr_t attributes = stack_of(4 * (size_t)PTHREAD_STACK_MIN);
    CHECK(pthread_setattr_default_np(&attributes) == 0);

    size_t early_bytes = 0;
    for (unsigned lives = 0; lives < SHORT_LIVES; lives += SHORT_LIVES_PER_WAIT) {
        run_batch(allocate_small, SHORT_LIVES_PER_WAIT - 1);
        run_batch(wait_once, 1);
        if (lives == SHORT_LIVES / 2)
            early_bytes = resident_bytes();
    }
    printf("%zd\n", (ssize_t)(resident_bytes() - early_bytes));
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"large-malloc-first", large_malloc_first},
        {"getattr-first", getattr_first},
        {"smallest-stack", smallest_stack},
        {"one-page-of-stack-left", one_page_of_stack_left},
        {"cancellation-pending", cancellation_pending},
        {"short-lives", short_lives},
    };
    force_init();
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
