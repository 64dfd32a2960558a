/* Finding libunwind's file. */
#ifndef PRELOAD_UNWIND_LIBUNWIND_FILE_H
#define PRELOAD_UNWIND_LIBUNWIND_FILE_H

#include <limits.h>

/* Returns a descriptor or -errno, and the file's name for messages. Safe under the allocator's
 * locks. */
long libunwind_file_open(char path[PATH_MAX]);

#endif
