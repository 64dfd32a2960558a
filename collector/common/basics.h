/* Short names for compiler attributes, and arithmetic that all parts need. */
#ifndef COLLECTOR_COMMON_BASICS_H
#define COLLECTOR_COMMON_BASICS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>
#include <time.h>

/* Only for names that libc exports or calls. A host that finds another name may change what it
 * does. */
#define EXPORT __attribute__((visibility("default")))
/* On a declaration, spares the fast path a load from the global offset table. */
#define HIDDEN __attribute__((visibility("hidden")))
#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* Set in the library that `heapjam attach` puts into a host, of which the loader knows nothing. */
#ifndef HEAPJAM_ATTACHED
#define HEAPJAM_ATTACHED 0
#endif

#if HEAPJAM_ATTACHED
/* See preload/attach/thread_data.c. The general model's call has prefixes, which a linker garbles
 * when the function is our own. */
#define THREAD_LOCAL __thread __attribute__((tls_model("local-dynamic")))
#else
/* The other TLS models allocate on first use. This one takes room from each thread's stack. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#endif

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Times are in nanoseconds. */
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

static inline uint64_t timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t timeval_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec * 1000;
}

/* Addresses from `start` up to, but without, `end`. */
struct range {
    uintptr_t start, end;
};

static inline bool range_has(struct range range, uintptr_t address)
{
    return address >= range.start && address < range.end;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* a - b, or 0 if b is the larger. */
static inline uint64_t saturated_difference(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

#endif
