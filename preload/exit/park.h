/* Stopping the host's other threads for good while its last report is made. Without heapjam they
 * would be dead by then, so they must not print, crash on what was destroyed, or exit.
 *
 * A signal would need room on each thread's stack, so the helper process uses ptrace instead. */
#ifndef EXIT_PARK_H
#define EXIT_PARK_H

#include <stdbool.h>

/* In the host, before it starts the helper. Returns false if ptrace must not be tried. */
bool park_allow(void);

/* In the helper. Stops every thread of the host but `ending_thread`, which is waiting for the
 * helper. Returns false if the system refuses, as it does under a debugger. */
bool park_begin(long host, long ending_thread);

/* In the helper, before it exits. It keeps those threads from running again afterwards. */
void park_finish(void);

#endif
