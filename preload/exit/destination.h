#ifndef EXIT_DESTINATION_H
#define EXIT_DESTINATION_H

#include <stdbool.h>
#include <stdint.h>

/* Where the report at the host's end goes. */
struct destination {
    bool summary;     /* on stderr */
    int log;          /* a descriptor, or negative */
    bool log_is_ours; /* a file that we made, and not stderr, a pipe or a device */
    const char *log_name;
    uint64_t deadline_ns; /* for writing to either, on the monotonic clock */
};

#endif
