/* Recognising the functions behind glibc's private locks, and standing in for them. */
#ifndef PRELOAD_ARCH_GLIBC_LOCKS_H
#define PRELOAD_ARCH_GLIBC_LOCKS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "cpu.h"

/* Whether code starts as glibc's futex wait or wake does in the versions that we know. */
bool arch_is_futex_wait(const void *code);
bool arch_is_futex_wake(const void *code);

/* If `code` is exactly the assembly that we know, these return a function that can take its place,
 * and that calls the hook as C expects; or else NULL. The wake's hook finds the lock free. */
void *arch_adapt_futex_wait(const void *code, void (*hook)(atomic_int *lock, uintptr_t caller));
void *arch_adapt_futex_wake(const void *code, void (*hook)(atomic_int *lock));

#endif
