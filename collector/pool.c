#include "collector/pool.h"

enum {
    STEP_BYTES = 16 << 10 /* at least this much is reserved at a time */
};

bool pool_reserve(struct pools *pools, enum capture_tag tag, uint32_t items)
{
    uint32_t done = pools->reserved[tag];
    if (items <= done)
        return true;

    struct capture_section section = layout_section(&layout_full, tag);
    if (items > section.items)
        return false;
    uint64_t goal = pools->reserve ? items + STEP_BYTES / section.item_bytes : section.items;
    goal = goal < section.items ? goal : section.items;
    char *start = (char *)pools->table + section.offset + (size_t)done * section.item_bytes;
    if (pools->reserve && !pools->reserve(start, (goal - done) * section.item_bytes))
        return false;
    while (done < goal &&
           !atomic_compare_exchange_weak(&pools->reserved[tag], &done, (uint32_t)goal))
        continue;
    return true;
}

uint32_t pool_take(struct pools *pools, enum capture_tag tag, _Atomic uint32_t *used,
                   uint32_t amount)
{
    uint32_t start = atomic_load_explicit(used, memory_order_relaxed);
    do {
        if (!pool_reserve(pools, tag, start + amount))
            return 0;
    } while (!atomic_compare_exchange_weak(used, &start, start + amount));
    return start;
}
