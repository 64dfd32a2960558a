/* The paths of logs and kept captures, by the same rules as the library's. */
#ifndef REPORT_LAUNCH_PATTERN_H
#define REPORT_LAUNCH_PATTERN_H

#include <stdbool.h>
#include <sys/types.h>

/* Whether every "%" starts one of %p, %e, %h and %%. */
bool pattern_is_valid(const char *pattern);

/* Expands a valid pattern. The caller frees the result. */
char *pattern_expand(const char *pattern, pid_t pid, const char *program);

/* Likewise, but where that file is a live capture, a link or another user's, ".PID" and
 * then ".N" go before the extension. */
char *pattern_vacant_path(const char *pattern, pid_t pid, const char *program);

#endif
