/* What the library can tell from its own table as the host ends, without the heapjam program. */
#ifndef PRELOAD_EXIT_TABLE_TOTALS_H
#define PRELOAD_EXIT_TABLE_TOTALS_H

#include <stdbool.h>

#include "collector/capture.h"

struct table_totals {
    uint64_t count, time_ns, stackless_count;
    uint64_t released_bytes; /* of system calls */
};

/* Whether the tally is in use, and has this role. ROLE_KERNEL stands for every system call. */
bool tally_has_role(const struct capture_tally *tally, enum role role);

struct table_totals table_totals(enum role role);

/* Whether the report will find that the system calls matter. */
bool table_kernel_matters(void);

#endif
