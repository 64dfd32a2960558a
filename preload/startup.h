/* heapjam starts in three steps, so that a process with no threads pays for little.
 *
 * 1. startup(), in the first wrapped call or else the constructor: finds the real functions and
 *    attaches the probes. Starting a thread allocates, so the host has only one at that time.
 * 2. The constructor: reads the settings, and notes how the host was invoked.
 * 3. startup_for_threads(), before the second thread: looks for other allocators, loads libunwind
 *    and begins to record. */
#ifndef PRELOAD_STARTUP_H
#define PRELOAD_STARTUP_H

#include "preload/state/state.h"

extern HIDDEN bool has_started;

void startup_now(void);

/* Allocates nothing, takes no lock and leaves errno alone. */
static inline void startup(void)
{
    if (unlikely(!has_started))
        startup_now();
}

/* These two need little of the caller's stack, and leave errno alone. The first allocates nothing.
 * The second may call the allocator, unless it is called from there. */
void startup_for_threads(void);
void startup_before_thread(const void *routine);

/* For the library of `heapjam attach`, which has steps of its own and whose constructor never runs.
 * The first leaves the wrappers only forwarding. The second finds this object, and the functions
 * that they forward to. */
void startup_leave_to_attach(void);
void startup_find_functions(struct object *heapjam);

/* The first part of that, after which the library may call libc. It may be repeated. */
void startup_bind_calls(struct object *heapjam);

void startup_after_fork(void);

/* For a constructor. There can be one observer. */
void startup_add_observer(const struct observer *added);

#endif
