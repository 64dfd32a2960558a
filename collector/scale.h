/* The three scales that a capture sorts into: block sizes, wait times and moments. All are pure
 * functions, safe anywhere. */
#ifndef COLLECTOR_SCALE_H
#define COLLECTOR_SCALE_H

#include <stdint.h>

enum {
    SIZE_CLASS_UNKNOWN = 0,
    SIZE_CLASSES = 32,

    HISTOGRAM_STEP_BITS = 4, /* 16 buckets for each doubling */
    HISTOGRAM_BUCKETS = 640, /* the last one starts at 2.4 hours */

    /* A timeline's buckets widen as the run goes on, each a whole number of earlier ones. A reader
     * folds them to the widest in use, so that nothing is ever moved while the host runs. */
    TIMELINE_UNIT_BITS = 20, /* about a millisecond */
    TIMELINE_STEP_BITS = 6,
    TIMELINE_BUCKETS = 2240, /* 36 years */
};

/* Steps of 16 bytes to 128, then doublings. Every bound is raised by `slack`, which is 8 under
 * glibc: its blocks hold 24, 40, 56... bytes, and a request must share a class with its block. */
unsigned size_class_of(uint64_t bytes, unsigned slack);

/* The inclusive bounds of a known class. The last class ends at INT64_MAX. */
uint64_t size_class_min(unsigned size_class, unsigned slack);
uint64_t size_class_max(unsigned size_class, unsigned slack);

static inline unsigned scale_bucket(uint64_t value, unsigned step_bits, unsigned buckets)
{
    unsigned shift = 63 - (unsigned)__builtin_clzll(value >> step_bits | 1);
    unsigned bucket = (shift << step_bits) + (unsigned)(value >> shift);
    return bucket < buckets ? bucket : buckets - 1;
}

static inline uint64_t scale_start(unsigned bucket, unsigned step_bits)
{
    unsigned shift = bucket >> step_bits ? (bucket >> step_bits) - 1 : 0;
    return (uint64_t)(bucket - (shift << step_bits)) << shift;
}

static inline unsigned histogram_bucket(uint64_t wait_ns)
{
    return scale_bucket(wait_ns, HISTOGRAM_STEP_BITS, HISTOGRAM_BUCKETS);
}

/* A bucket ends where the next one starts. */
static inline uint64_t histogram_start_ns(unsigned bucket)
{
    return scale_start(bucket, HISTOGRAM_STEP_BITS);
}

static inline unsigned timeline_bucket(uint64_t moment_ns)
{
    return scale_bucket(moment_ns >> TIMELINE_UNIT_BITS, TIMELINE_STEP_BITS, TIMELINE_BUCKETS);
}

static inline uint64_t timeline_start_ns(unsigned bucket)
{
    return scale_start(bucket, TIMELINE_STEP_BITS) << TIMELINE_UNIT_BITS;
}

#endif
