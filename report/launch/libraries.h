/* What can go in LD_PRELOAD: heapjam's own libraries, and allocators. Callers free the strings. */
#ifndef REPORT_LAUNCH_LIBRARIES_H
#define REPORT_LAUNCH_LIBRARIES_H

#include <glib.h>
#include <stdbool.h>

/* The path of libheapjam.so or libheapjam-release-stack.so, found from this program's path. */
char *library_find_own(bool release_stack, GError **error);
char *library_find_named(const char *name, GError **error); /* any of heapjam's own */

/* The libunwind that heapjam was built for. The file may be missing. */
char *library_find_libunwind(void);

/* Takes a known allocator's name, a path or a soname. Returns what to put in LD_PRELOAD, which
 * works from any directory. */
char *library_find_allocator(const char *name, GError **error);

/* Whether LD_PRELOAD can hold this path: it splits at spaces and colons, and expands "$". */
bool preload_accepts_path(const char *path);

enum preload_filter {
    WITHOUT_HEAPJAM,
    WITHOUT_HEAPJAM_OR_ALLOCATORS,
};

/* A value for LD_PRELOAD: `first`, if not NULL, and then what the filter leaves of the
 * environment's. */
char *preload_list(const char *first, char **environment, enum preload_filter filter);

#endif
