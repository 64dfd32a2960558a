/* The CPU's counter as a clock. */
#include "preload/base/ticks.h"

#include <string.h>

#define CLOCK_SOURCE_FILE "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define ONE_NS_PER_TICK (UINT64_C(1) << 32)

enum {
    READING_TRIES = 3,
    READING_MAX_TICKS = 1000, /* a pair of readings that took longer was interrupted */
    CALIBRATION_NS = 20000,
    CALIBRATION_TRIES = 10000,
    DRIFT_DIVISOR = 16, /* no rate changes by more than this part of itself */
};

bool ticks_use_counter;

void ticks_choose_clock(void)
{
    char name[sizeof ARCH_CLOCK_SOURCE + 1];

    os_read_file(CLOCK_SOURCE_FILE, name, sizeof name);
    os_vdso_reads_source = ticks_use_counter = strcmp(name, ARCH_CLOCK_SOURCE "\n") == 0;
}

static struct tick_scale read_both_clocks(void)
{
    struct tick_scale best = {0};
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

static struct tick_scale scale_since(const struct tick_scale *earlier)
{
    struct tick_scale now = read_both_clocks();

    now.ns_per_tick = earlier->ns_per_tick;
    if (now.ticks > earlier->ticks && now.ns > earlier->ns)
        now.ns_per_tick = (uint64_t)((double)(now.ns - earlier->ns) * (double)ONE_NS_PER_TICK /
                                     (double)(now.ticks - earlier->ticks));
    return now;
}

struct tick_scale ticks_first_scale(void)
{
    struct tick_scale start = read_both_clocks();

    start.ns_per_tick = ONE_NS_PER_TICK;
    for (unsigned i = 0; ticks_use_counter && i < CALIBRATION_TRIES; i++)
        if (os_clock_ns(CLOCK_MONOTONIC) - start.ns >= CALIBRATION_NS)
            break;
    return scale_since(&start);
}

/* While the machine is suspended the monotonic clock stands still, and the counter may run on or
 * start again. A rate from across that time is wrong, so it is measured afresh. */
void ticks_renew(struct tick_scale *scale)
{
    uint64_t rate = scale->ns_per_tick;

    *scale = scale_since(scale);
    if (larger(rate, scale->ns_per_tick) - smaller(rate, scale->ns_per_tick) > rate / DRIFT_DIVISOR)
        *scale = ticks_first_scale();
}
