/* Sees the host install a seccomp filter through libc, and prepares for what that forbids. */
#ifndef PRELOAD_EXIT_SANDBOX_H
#define PRELOAD_EXIT_SANDBOX_H

#include <stddef.h>

#include "collector/common/attributes.h"

/* Hooks prctl() and syscall(), once or for each attachment. Before the first system call of ours,
 * as it also takes over the filters that a traced program has left to this one. */
void sandbox_watch(void);

/* Called before a filter is installed, for what would be too late afterwards. */
extern HIDDEN void (*sandbox_before_filter)(void);

/* An environment that passes the filters on to a traced program: the same one, or a copy in `room`,
 * which has as many items as the first function returns. Both are safe in a child of vfork(). */
size_t sandbox_room_for(char *const environment[]);
char **sandbox_environment(char *const environment[], char *room[]);

#endif
