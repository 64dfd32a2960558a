/* Threads that sleep on a lock without having passed a hook, as /proc shows them. They began before
 * the hooks went in, and a process that is wholly stuck makes no call that could put any in. */
#ifndef REPORT_ATTACH_SLEEPERS_H
#define REPORT_ATTACH_SLEEPERS_H

#include "collector/layout.h"
#include "report/attach/host_modules.h"

/* One that was seen twice, and had not run in between. Times are on our monotonic clock. */
struct sleeper {
    uint64_t lock;
    uint64_t start_ns, end_ns; /* the second is 0 while it sleeps */
    unsigned arena;            /* the number of glibc's whose lock that is, plus one; or 0 */
    uint64_t caller;           /* the nearest return address outside libc, or 0 */
    const char *caller_path;
};

struct sleepers {
    const struct target *target;
    GPtrArray *found;   /* struct sleeper */
    GHashTable *asleep; /* by thread */
    GArray *to_look_at; /* the rest of this round's threads */
    uint64_t round_ns;
};

/* Looks at every thread twice. Those that it finds count from 0. */
void sleepers_begin(struct sleepers *sleepers, const struct target *target);
void sleepers_clear(struct sleepers *sleepers);

/* The first looks at a few threads, if that is due, and the second at all. */
void sleepers_step(struct sleepers *sleepers);
void sleepers_finish(struct sleepers *sleepers);

/* The index of the table's allocator whose lock that is, or -1. */
int sleeper_allocator(const struct sleeper *sleeper, const struct capture_table *table,
                      const GArray *modules);

#endif
