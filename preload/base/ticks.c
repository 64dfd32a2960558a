/* The CPU's counter as a clock. */
#include "preload/base/ticks.h"

#include <string.h>

#define CLOCK_SOURCE_FILE "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define ONE_NS_PER_TICK (UINT64_C(1) << 32)

enum {
    READING_TRIES = 3,
    READING_MAX_TICKS = 1000, /* a pair of readings that took longer was interrupted */
};

bool ticks_use_counter;

void ticks_choose_clock(void)
{
    char name[sizeof ARCH_CLOCK_SOURCE + 1];

    os_read_file(CLOCK_SOURCE_FILE, name, sizeof name);
    os_vdso_reads_source = ticks_use_counter = strcmp(name, ARCH_CLOCK_SOURCE "\n") == 0;
}

struct tick_scale ticks_first_scale(void)
{
    struct tick_scale best = {.ns_per_tick = ONE_NS_PER_TICK};
    uint64_t shortest = UINT64_MAX;

    if (!ticks_use_counter) {
        best.ticks = best.ns = ticks_now();
        return best;
    }
    for (unsigned i = 0; i < READING_TRIES && shortest > READING_MAX_TICKS; i++) {
        uint64_t before = arch_ticks(), ns = os_clock_ns(CLOCK_MONOTONIC);
        uint64_t taken = arch_ticks() - before;
        if (taken < shortest) {
            shortest = taken;
            best.ticks = before + taken / 2;
            best.ns = ns;
        }
    }
    return best;
}

void ticks_renew(struct tick_scale *scale)
{
    struct tick_scale now = ticks_first_scale();

    /* A counter may start again when the machine is suspended. */
    now.ns_per_tick = scale->ns_per_tick;
    if (now.ticks > scale->ticks && now.ns > scale->ns)
        now.ns_per_tick = (uint64_t)((double)(now.ns - scale->ns) * (double)ONE_NS_PER_TICK /
                                     (double)(now.ticks - scale->ticks));
    *scale = now;
}
