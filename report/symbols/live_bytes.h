/* Reads parts of a capture that its process may be changing. One copy proves nothing: the kernel
 * takes its bytes in any order, and the process may run between any two of them. */
#ifndef REPORT_SYMBOLS_LIVE_BYTES_H
#define REPORT_SYMBOLS_LIVE_BYTES_H

#include <sys/types.h>

#include "collector/layout.h"

/* Reads until two copies in a row agree, or a few times. Returns false if it can't be read. */
bool live_bytes_read(int fd, void *bytes, size_t size, off_t offset);

/* For the capture of a library of this build. */
static inline bool live_bytes_read_process(int fd, struct capture_process *process)
{
    return live_bytes_read(fd, process, sizeof *process, offsetof(struct capture_table, process));
}

#endif
