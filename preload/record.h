#ifndef PRELOAD_RECORD_H
#define PRELOAD_RECORD_H

#include <stdbool.h>

#include "collector/capture.h"

/* A wait or a release that has no stack yet. */
struct event {
    struct capture_lock *lock;
    uint64_t end_ns;
    uint64_t wait_ns; /* waited, or caused */
    uint64_t wake_ns;
    uint16_t waiters;
    uint8_t role, operation, size_class;
    bool is_foreign;
};

/* Leaves the event for the wrapper if there is one, or else walks the stack from here. */
void record_event(const struct event *event);

#endif
