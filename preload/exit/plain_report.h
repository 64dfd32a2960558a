#ifndef PRELOAD_EXIT_PLAIN_REPORT_H
#define PRELOAD_EXIT_PLAIN_REPORT_H

#include "preload/exit/destination.h"

/* The report of last resort: the totals, and the top stacks as modules and offsets. Where a log
 * file was to have another format, the capture is saved beside it instead. */
void plain_report_write(struct destination to, const char *reason);

#endif
