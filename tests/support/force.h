/* Makes one allocator call wait exactly once, under glibc, musl, jemalloc or tcmalloc (and at least
 * once under Scudo):
 *
 *     force_init();
 *     FORCED(block = malloc(force.bytes));
 *
 * A thread named "holder" stops inside the allocator, under the function hold_lock(), with a lock
 * held. It lets go when it has seen the calling thread asleep in the kernel, and at least
 * force.hold_ms more have passed. A call that doesn't block ends the host with a message.
 *
 * The lock is an arena's under glibc, that of arena 0's bin for force.bytes under jemalloc, and the
 * page heap's under tcmalloc. Linking this in leaves jemalloc one arena and no thread cache. */
#ifndef TESTS_SUPPORT_FORCE_H
#define TESTS_SUPPORT_FORCE_H

#include <stdlib.h>

#include "tests/support/host.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FORCE_JEMALLOC_OPTIONS "narenas:1,tcache:false"

/* jemalloc reads this, if it is the program's and not a library's. */
extern const char *malloc_conf;

struct force {
    size_t bytes;       /* of a block whose malloc or free needs the lock; set by force_init() */
    unsigned hold_ms;   /* 0 at first */
    unsigned arena;     /* the arena to hold. Unless it is 0, force_init() sets glibc no limit */
    bool one_lock;      /* Scudo: hold only the lock of large blocks, and not every lock */
    void (*hold)(void); /* run by the holder to take another lock; see force_stall() */
    void (*while_blocked)(void); /* run by the holder, which must not allocate */
    void (*once_released)(void); /* likewise, when its call has returned */

    /* What happened so far. The true waiting time lies between the two sums. */
    unsigned count;
    uint64_t least_ns, most_ns;
};

extern struct force force;

/* Starts the holder. Call it before other threads start, and again in a forked child. */
void force_init(void);

/* Ends the holder, for a library that will be unloaded. */
void force_finish(void);

/* One thread at a time may use these. They leave errno alone, are safe in a signal handler, and are
 * no cancellation points. Another thread may call force_end(), after the waiter has exited. */
void force_begin(void);
void force_end(void);

#define FORCED(statement)                                                                          \
    do {                                                                                           \
        force_begin();                                                                             \
        statement;                                                                                 \
        force_end();                                                                               \
    } while (0)

/* One wait in malloc, with the calling function on top of the stack. */
#define FORCE_MALLOC()                                                                             \
    do {                                                                                           \
        void *forced_block;                                                                        \
        FORCED(forced_block = malloc(force.bytes));                                                \
        free(forced_block);                                                                        \
    } while (0)

/* force.hold() must reach this once, with its lock held. */
void force_stall(void);

/* Has the next touch of this page do that. */
void force_stall_at(void *page);

/* Prints count, least_ns and most_ns as a line of JSON. */
void force_print(void);

#ifdef __cplusplus
}
#endif

#endif
