/* The HEAPJAM_ variables, as the library and the command both know them. docs/settings.md describes
 * them. */
#ifndef COLLECTOR_COMMON_VARIABLES_H
#define COLLECTOR_COMMON_VARIABLES_H

#include <stdbool.h>

#include "collector/common/attributes.h"

#define VARIABLE_PREFIX "HEAPJAM_"
#define VARIABLE_TOP VARIABLE_PREFIX "TOP"
#define VARIABLE_LOG VARIABLE_PREFIX "LOG"
#define VARIABLE_FORMAT VARIABLE_PREFIX "FORMAT"
#define VARIABLE_SORT VARIABLE_PREFIX "SORT"
#define VARIABLE_DEPTH VARIABLE_PREFIX "DEPTH"
#define VARIABLE_UNWIND VARIABLE_PREFIX "UNWIND"
#define VARIABLE_CAPTURE VARIABLE_PREFIX "CAPTURE"
#define VARIABLE_QUIET VARIABLE_PREFIX "QUIET"
#define VARIABLE_SIGNALS VARIABLE_PREFIX "SIGNALS"
#define VARIABLE_EXACT VARIABLE_PREFIX "EXACT"
#define VARIABLE_ARGUMENTS VARIABLE_PREFIX "ARGUMENTS"
#define VARIABLE_SECCOMP VARIABLE_PREFIX "SECCOMP"
#define VARIABLE_RUN VARIABLE_PREFIX "RUN"
#define VARIABLE_RUN_FOLDER VARIABLE_PREFIX "RUN_FOLDER"

#define DEFAULT_LOG "heapjam.%e.%p.log"

enum {
    TOP_MAX = 1000000,
    TOP_IN_SUMMARY = 3, /* the defaults */
    TOP_IN_LOG = 10,
    DEPTH_MAX = 256,
    DEPTH_DEFAULT = 64,
};

enum sort_key {
    SORT_COUNT,
    SORT_WAIT,
};

enum unwind_mode {
    UNWIND_AUTO,
    UNWIND_FRAME_POINTERS,
};

/* The words for those two enums, ended by NULL. */
extern HIDDEN const char *const sort_names[], *const unwind_names[];

/* Whether the value of a path's variable or option turns that file off. */
bool path_is_off(const char *path);

#endif
