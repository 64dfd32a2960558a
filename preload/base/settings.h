/* The HEAPJAM_ variables, read once. docs/settings.md describes them. */
#ifndef PRELOAD_BASE_SETTINGS_H
#define PRELOAD_BASE_SETTINGS_H

#include <limits.h>

#include "collector/common/variables.h"

struct settings {
    uint64_t top; /* 0 when unset */
    uint64_t depth;
    uint64_t run; /* when the first process of this run started, in real time; 0 when unknown */
    int format;   /* see format_index() */
    int sort;     /* enum sort_key */
    int unwind;   /* enum unwind_mode */
    bool quiet;
    bool signals;
    bool samples;
    bool exact;
    bool arguments;
    bool log_is_set;
    char log[PATH_MAX];     /* a pattern; empty for none */
    char capture[PATH_MAX]; /* likewise */
    /* Likewise, the folder in which `heapjam run` collects that capture; empty if it doesn't. */
    char run_folder[PATH_MAX];
};

extern HIDDEN struct settings settings;

/* Warns of each bad value or unknown name, and keeps the default for it. */
void settings_read(char **environment);

#endif
