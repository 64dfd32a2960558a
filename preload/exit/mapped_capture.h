/* The table as a file. */
#ifndef PRELOAD_EXIT_MAPPED_CAPTURE_H
#define PRELOAD_EXIT_MAPPED_CAPTURE_H

#include "collector/collector.h"

/* Creates HEAPJAM_CAPTURE and maps it, all zero. Warns and returns NULL if it can't.
 *
 * No descriptor stays open. The mapping holds a lock on the file for as long as the host lives,
 * which tells readers that it does, and other hosts to keep off. Children don't inherit it. */
struct capture_table *mapped_capture_create(void);

/* For a SIGBUS handler: if the file was cut short, carries on in memory and returns true. */
bool mapped_capture_leave_if_truncated(void);

/* Writes the used part of the table as a capture. Returns 0 or -errno; see os_write(). */
int capture_write(int fd, uint64_t deadline_ns);

/* Replaces the file by its used part, if it is still ours. Nothing may be recorded afterwards. */
void mapped_capture_compact(void);

#endif
