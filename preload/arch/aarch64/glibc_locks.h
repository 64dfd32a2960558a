/* Recognising the functions behind glibc's private locks. */
#ifndef PRELOAD_ARCH_GLIBC_LOCKS_H
#define PRELOAD_ARCH_GLIBC_LOCKS_H

#include <stdbool.h>

/* Whether code starts as glibc's futex wait or wake does in the versions that we know. */
bool arch_is_futex_wait(const void *code);
bool arch_is_futex_wake(const void *code);

#endif
