#ifndef REPORT_LAUNCH_CLOCK_H
#define REPORT_LAUNCH_CLOCK_H

#include <glib.h>
#include <stdint.h>

#define NS_PER_MS UINT64_C(1000000)

static inline uint64_t monotonic_ns(void)
{
    return (uint64_t)g_get_monotonic_time() * 1000;
}

#endif
