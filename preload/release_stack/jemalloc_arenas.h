/* Notices when a host takes control of jemalloc's arenas: when it makes one, which it may later
 * reset or destroy, or gives one extent hooks, which jemalloc calls with its locks held. */
#ifndef PRELOAD_RELEASE_STACK_JEMALLOC_ARENAS_H
#define PRELOAD_RELEASE_STACK_JEMALLOC_ARENAS_H

#include <stdbool.h>

/* Calls `on_control` now if the host has done either, and from then on just before it does, with
 * none of jemalloc's own locks held. Returns false if this jemalloc can't be watched.
 *
 * Call it once, from outside the allocator, which must be a shared jemalloc whose entry points are
 * wrapped. */
bool jemalloc_watch_arenas(void (*on_control)(void));

#endif
