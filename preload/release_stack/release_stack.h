/* What the files of the release stack share. */
#ifndef PRELOAD_RELEASE_STACK_RELEASE_STACK_H
#define PRELOAD_RELEASE_STACK_RELEASE_STACK_H

#include <stddef.h>

#include "collector/capture.h"

/* deferral.c: The blocks whose frees were deferred, on a stack for each size class. Every function
 * is lock-free apart from the frees that it makes, and safe from any thread. None asks the
 * allocator about a block. */

/* A bit for each stack that may have blocks. */
extern HIDDEN struct held_classes {
    alignas(CAPTURE_ALIGNMENT) _Atomic uint32_t bits;
} held_classes;

/* Decides which frees to defer, and which later calls make them. Its functions stand between the
 * wrappers and the allocator only from a wait in a free until the contention is over. */

/* Allows deferring. `wrapped_allocator.block_size` must be able to measure every block that is
 * freed. */
void deferral_start(void);

/* The calling thread has waited for this lock in a free. Never calls the allocator. */
void deferral_note_wait(uintptr_t lock);

/* Ends deferring for good, even before deferral_start(), and frees what is held. Call it with none
 * of the allocator's locks held. */
void deferral_stop(void);
bool deferral_is_stopped(void);

/* The frees that this process has deferred. */
uint64_t deferral_count(void);

/* For a child of fork(), while it has one thread. */
void deferral_after_fork(void);

/* jemalloc_arenas.c: Notices when a host takes control of jemalloc's arenas: when it makes one,
 * which it may later reset or destroy, or gives one extent hooks, which jemalloc calls with its
 * locks held. */

/* Calls `on_control` now if the host has done either, and from then on just before it does, with
 * none of jemalloc's own locks held. Returns false if this jemalloc can't be watched.
 *
 * Call it once, from outside the allocator, which must be a shared jemalloc whose entry points are
 * wrapped. */
bool jemalloc_watch_arenas(void (*on_control)(void));

#endif
