#ifndef PRELOAD_ATTRIBUTES_H
#define PRELOAD_ATTRIBUTES_H

/* Only for names that libc exports too: any other would be a sign that a host could act on. */
#define EXPORT __attribute__((visibility("default")))
/* On a declaration, spares the fast path a load from the global offset table. */
#define HIDDEN __attribute__((visibility("hidden")))
#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
/* Other models allocate on first use. This one is taken from each thread's stack: keep it small. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#endif
