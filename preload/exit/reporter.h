/* Running `heapjam`, which puts names to the table where libdw and its heap can't harm the host. */
#ifndef PRELOAD_EXIT_REPORTER_H
#define PRELOAD_EXIT_REPORTER_H

#include <stdbool.h>

#include "preload/base/os.h"
#include "preload/elf/object.h"

/* The longest that `heapjam` may take. */
#define REPORTER_LIMIT_NS (10 * SECOND)

struct destination {
    bool summary; /* on stderr */
    int log;      /* a descriptor, or negative */
    const char *log_name;
};

void reporter_locate(const struct object *heapjam);

/* For the helper only. Returns NULL, or in words why there is no report. */
const char *reporter_run(struct destination to);

#endif
