/* Arithmetic that saturates, because the figures of a damaged file may be anything. */
#ifndef REPORT_MODEL_SUMS_H
#define REPORT_MODEL_SUMS_H

#include <glib.h>
#include <stdint.h>

/* A sum that stops at INT64_MAX. */
static inline uint64_t saturated_sum(uint64_t a, uint64_t b)
{
    return a < INT64_MAX && b < INT64_MAX - a ? a + b : INT64_MAX;
}

static inline void saturated_add(uint64_t *sum, uint64_t amount)
{
    *sum = saturated_sum(*sum, amount);
}

/* A difference that stops at 0. A live capture is not copied in one instant, so even a count that
 * only grows may seem to fall a little. */
static inline uint64_t saturated_difference(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline void saturated_subtract(uint64_t *sum, uint64_t amount)
{
    *sum = saturated_difference(*sum, amount);
}

/* The nearest figure from 0 to INT64_MAX. */
static inline uint64_t saturated_from_real(double real)
{
    return real >= (double)INT64_MAX ? INT64_MAX : real > 0 ? (uint64_t)real : 0;
}

static inline void keep_max(uint64_t *maximum, uint64_t value)
{
    *maximum = MAX(*maximum, saturated_sum(value, 0));
}

static inline void saturated_add_u32(uint32_t *sum, uint32_t threads)
{
    *sum = (uint32_t)MIN((uint64_t)*sum + threads, UINT32_MAX);
}

#endif
