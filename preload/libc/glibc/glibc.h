/* What the files on glibc share. */
#ifndef PRELOAD_LIBC_GLIBC_GLIBC_H
#define PRELOAD_LIBC_GLIBC_GLIBC_H

#include "preload/libc/libc.h"
#include "preload/probes/probes.h"

/* settings.c: The version, and whether it is this one, such as "2.34", or a later one. */
const char *glibc_version(void);
bool glibc_is_at_least(const char *version);

/* malloc.c */
extern HIDDEN const struct probe glibc_probe;

/* The settings of glibc's malloc. It can't be asked for them, so they are worked
 * out as it does. */

/* Members of struct probe. */
void glibc_configure(struct allocator *allocator, char **environment);
bool glibc_query(struct allocator *allocator, const void *routine);
void glibc_on_mallopt(struct allocator *allocator, int parameter, int value);

/* Each CPU's folder: Recognising the functions behind glibc's private locks, and standing in for
 * them. */

/* The first version in which they are C. Before it they are assembly, and their callers don't
 * follow C's convention. */
extern HIDDEN const char glibc_locks_in_c[];

/* Whether code starts as glibc's futex wait or wake does in the versions that we know. */
bool glibc_is_futex_wait(const void *code);
bool glibc_is_futex_wake(const void *code);

/* If `code` is exactly the assembly that we know, these return a function that can take its place,
 * and that calls the hook as C expects; or else NULL. The wake's hook finds the lock free. */
void *glibc_adapt_futex_wait(const void *code, void (*hook)(atomic_int *lock, uintptr_t caller));
void *glibc_adapt_futex_wake(const void *code, void (*hook)(atomic_int *lock));

#endif
