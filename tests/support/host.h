/* Small things that most test hosts need. */
#ifndef TESTS_SUPPORT_HOST_H
#define TESTS_SUPPORT_HOST_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Keeps a function as a frame of its own, under its own name. */
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

#define PAGE ((size_t)getpagesize())
#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])

/* Ends the host with status 99 and the condition's text, unless it holds. */
#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void check_failed(const char *file, int line, const char *condition);

/* These two are safe in a signal handler, and are no cancellation points. */
uint64_t now_ns(void);
void sleep_us(unsigned microseconds);

enum {
    POLL_US = 50
};

#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    sleep_us(POLL_US)

/* Whether the thread is asleep on a lock, and on which, or NULL. These three don't allocate. */
bool thread_is_in_futex(pid_t thread);
const int *thread_futex_word(pid_t thread);
size_t resident_bytes(void);

pthread_t thread_start(void *(*function)(void *), void *argument);
void *thread_join(pthread_t thread);
void *do_nothing(void *unused);

/* Starts a thread that does nothing, and joins it. */
void become_threaded(void);

/* Keeps this thread, and those that it starts from now on, on its present CPU. */
void use_one_cpu(void);

/* The number in argv[index], or `fallback` if there are fewer arguments. */
unsigned number_argument(int argc, char **argv, int index, unsigned fallback);

/* A host with several scenarios lists them, and its first argument picks one. */
struct scenario {
    const char *name;
    void (*run)(void);
};

void scenario_run(const char *name, const struct scenario *scenarios, size_t count);

/* NULL unless the allocator is jemalloc. */
__attribute__((weak)) int mallctl(const char *name, void *old_value, size_t *old_bytes,
                                  void *new_value, size_t new_bytes);

#ifdef __cplusplus
}
#endif

#endif
