/* Size classes. */
#include "collector/scale.h"

enum {
    SMALL_STEP = 16,
    SMALL_CLASSES = 8,
    SMALL_MAX_BITS = 7,
};

unsigned size_class_of(uint64_t bytes, unsigned slack)
{
    uint64_t below = bytes > slack ? bytes - slack - 1 : 0;
    if (below < SMALL_STEP * SMALL_CLASSES)
        return 1 + (unsigned)below / SMALL_STEP;
    unsigned size_class = SMALL_CLASSES + 64 - (unsigned)__builtin_clzll(below) - SMALL_MAX_BITS;
    return size_class < SIZE_CLASSES ? size_class : SIZE_CLASSES - 1;
}

uint64_t size_class_min(unsigned size_class, unsigned slack)
{
    return size_class > 1 ? size_class_max(size_class - 1, slack) + 1 : 0;
}

uint64_t size_class_max(unsigned size_class, unsigned slack)
{
    if (size_class <= SMALL_CLASSES)
        return size_class * SMALL_STEP + slack;
    if (size_class == SIZE_CLASSES - 1)
        return INT64_MAX;
    return (UINT64_C(1) << (size_class - SMALL_CLASSES + SMALL_MAX_BITS)) + slack;
}
