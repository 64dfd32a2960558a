/* The table as a file. The file is sparse, and takes room only for the parts that are in use.
 *
 * No descriptor stays open. The mapping holds a lock on the file for as long as the host lives,
 * which tells readers that it does, and other hosts not to replace it. Children don't inherit it.
 */
#ifndef PRELOAD_EXIT_MAPPED_CAPTURE_H
#define PRELOAD_EXIT_MAPPED_CAPTURE_H

#include <stdbool.h>
#include <stdint.h>

/* Creates HEAPJAM_CAPTURE, and begins the session in it. Warns and returns false if it can't. */
bool mapped_capture_begin(void);

/* For a SIGBUS handler: if the file was truncated, continues in memory and returns true. */
bool mapped_capture_leave_if_truncated(void);

/* Replaces the file by its used part, if it is still ours. Nothing may be recorded afterwards. */
void mapped_capture_compact(void);

/* Writes the used part of the table as a capture. Returns 0 or -errno; see os_write(). */
int capture_write(int fd, uint64_t deadline_ns);

#endif
