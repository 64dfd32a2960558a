/* Copies of the seccomp filters that the host has installed itself. Each system call of ours is run
 * through them first, and is not made unless they allow it. A filter that was there before the
 * first traced program, such as a container's, is not known. All of this is safe anywhere. */
#ifndef PRELOAD_BASE_SECCOMP_H
#define PRELOAD_BASE_SECCOMP_H

#include <linux/filter.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "collector/common/basics.h"

enum {
    SECCOMP_FILTERS_MAX = 32,
    /* In all. As text they have to fit into one variable. */
    SECCOMP_INSTRUCTIONS_MAX = 6 << 10,
};

/* One that finds no room counts too, and then no call is allowed. */
extern HIDDEN _Atomic unsigned seccomp_filter_count;

/* Takes the name of a call and its arguments. */
#define SECCOMP_ALLOWS(name, ...) seccomp_allows(SYS_##name, (const long[6]){__VA_ARGS__})
bool seccomp_allows(long number, const long arguments[6]);

/* Returns the call's result, or -EPERM. */
long seccomp_call(long number, long a, long b, long c, long d, long e, long f);

/* Call it before the filter is installed. It applies to every thread, whichever the host meant.
 * Returns a number for the second, which is for a filter that the kernel has refused. */
unsigned seccomp_add(const struct sock_filter *program, size_t length);
void seccomp_take_back(unsigned filter);

/* Whether a call that was checked has yet to return. A futex's may sleep, and doesn't count. */
bool seccomp_has_calls_under_way(void);
void seccomp_after_fork(void);

/* A filter outlasts an exec, and so the next program gets them in a variable. The first gives that
 * as NAME=VALUE, and the second takes its value. */
char *seccomp_variable(void);
void seccomp_inherit(const char *value);

#endif
