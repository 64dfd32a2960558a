/* The release stack changes what free() does, so it is linked only into its own library. In
 * libheapjam.so these two functions are NULL. */
#ifndef PRELOAD_RELEASE_STACK_H
#define PRELOAD_RELEASE_STACK_H

#include "collector/capture.h"
#include "collector/common/attributes.h"

/* Call while the host has one thread. */
HIDDEN __attribute__((weak)) void release_stack_start(void);

/* The calling thread waited for this lock in a free called from `caller`. */
HIDDEN __attribute__((weak)) void release_stack_note_wait(const struct capture_lock *lock,
                                                          uintptr_t caller);

#endif
