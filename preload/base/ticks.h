/* A clock that is cheap enough to read while an allocator's lock is held: the processor's counter,
 * if the kernel trusts that as its own clock source, and otherwise nanoseconds from the kernel. */
#ifndef BASE_TICKS_H
#define BASE_TICKS_H

#include "preload/base/os.h"

/* Converts ticks near one instant. Each thread keeps its own, and renews it now and then. */
struct tick_scale {
    uint64_t ticks, ns;   /* the instant, on both clocks; `ns` is monotonic */
    uint64_t ns_per_tick; /* times 2^32 */
};

extern HIDDEN bool ticks_use_counter;

/* At startup, before any reading. */
void ticks_choose_clock(void);

/* Measures the rate roughly, which takes 20 microseconds. */
struct tick_scale ticks_first_scale(void);

/* Moves the instant to now, and measures the rate since the earlier one. */
void ticks_renew(struct tick_scale *scale);

static inline uint64_t ticks_now(void)
{
    return likely(ticks_use_counter) ? arch_ticks() : os_clock_ns(CLOCK_MONOTONIC);
}

/* The time between two readings, or 0 if they are the wrong way round. */
static inline uint64_t ticks_elapsed_ns(const struct tick_scale *scale, uint64_t from, uint64_t to)
{
    return to > from ? (uint64_t)((unsigned __int128)(to - from) * scale->ns_per_tick >> 32) : 0;
}

static inline uint64_t ticks_monotonic_ns(const struct tick_scale *scale, uint64_t ticks)
{
    return ticks > scale->ticks ? scale->ns + ticks_elapsed_ns(scale, scale->ticks, ticks)
                                : scale->ns - ticks_elapsed_ns(scale, ticks, scale->ticks);
}

#endif
