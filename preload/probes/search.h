/* Looks for allocators in every object that is loaded. A process without threads is not searched.
 *
 * These need little of the caller's stack, and leave errno alone. One thread searches at a time.
 * Another waits for it for up to a second, and then leaves its own object to a later search. */
#ifndef PRELOAD_PROBES_SEARCH_H
#define PRELOAD_PROBES_SEARCH_H

#include <stdbool.h>
#include <stdint.h>

/* Before the first thread: attaches the probes to all that is loaded. */
void search_start(void);

/* The object at this address is relocated, and its constructors are next. */
void search_before_constructors(uintptr_t address);

/* These three find an object that was built to come without that notice. Waits may have been missed
 * by then, so its coverage is lowered. They also read the settings of allocators that have started,
 * and the first may call those, unless it is called from one.
 */
void search_before_thread(const void *routine, bool in_allocator);
void search_before_unload(const void *handle);
void search_at_ending(void);

/* A namespace has another libc, which can only be named. */
void search_before_namespace(const char *library);

void search_after_unload(void);
void search_after_fork(void);

#endif
