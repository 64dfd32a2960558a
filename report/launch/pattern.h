/* The paths of logs and kept captures, by the same rules as the library's. */
#ifndef REPORT_LAUNCH_PATTERN_H
#define REPORT_LAUNCH_PATTERN_H

#include <stdbool.h>
#include <sys/types.h>

#include "collector/common/pattern.h"

/* Expands a valid pattern. The caller frees the result. Where that file is a live capture, a link
 * or another user's, ".PID" and then ".N" go before the extension. */
char *pattern_vacant_path(const char *pattern, pid_t pid, const char *program);

#endif
