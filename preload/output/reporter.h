/* Running `heapjam`, which puts names to the table where libdw and its heap can't harm the host. */
#ifndef PRELOAD_OUTPUT_REPORTER_H
#define PRELOAD_OUTPUT_REPORTER_H

#include <stdbool.h>

#include "preload/loader/object.h"

struct destination {
    bool summary; /* on stderr */
    int log;      /* a descriptor, or negative */
    const char *log_name;
};

void reporter_locate(const struct object *heapjam);

/* For the keeper only. Returns NULL, or in words why there is no report. */
const char *reporter_run(struct destination to);

#endif
