/* Running `heapjam`, which puts names to the table where libdw and its heap can't harm the host. */
#ifndef PRELOAD_EXIT_REPORTER_H
#define PRELOAD_EXIT_REPORTER_H

#include "preload/elf/object.h"
#include "preload/exit/destination.h"

/* Notes where the library is, which is how `heapjam` is found. */
void reporter_locate(const struct object *heapjam);

/* For the helper only. Starts `heapjam`, and hands it the table. It is killed at the monotonic
 * deadline. Unless `waits` is set, it is left to finish alone. Returns NULL, or in words why there
 * is no report. */
const char *reporter_run(struct destination to, uint64_t deadline_ns, bool waits);

#endif
