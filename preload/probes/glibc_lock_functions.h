/* Finding the functions in which glibc waits for one of its private locks, and wakes a waiter. */
#ifndef PRELOAD_PROBES_GLIBC_LOCK_FUNCTIONS_H
#define PRELOAD_PROBES_GLIBC_LOCK_FUNCTIONS_H

#include <stdatomic.h>

#include "preload/elf/redirect.h"

enum lock_function {
    LOCK_WAIT,
    LOCK_WAKE,
    LOCK_FUNCTIONS,
};

struct lock_hooks {
    void (*wait)(atomic_int *lock);
    void (*wait_from)(atomic_int *lock, uintptr_t caller); /* the same, behind an adapter */
    void (*wake)(atomic_int *lock);
};

/* Fills in each function, and what is to take its place. Returns how many there are: none if the
 * wait is not recognised, and one if only the wake isn't. */
size_t glibc_find_lock_functions(const struct object *libc, const struct lock_hooks *hooks,
                                 struct call_redirection found[LOCK_FUNCTIONS]);

#endif
