/* Giving out the items of a table's sections, and reserving their memory first. */
#ifndef COLLECTOR_POOL_H
#define COLLECTOR_POOL_H

#include <stdbool.h>
#include <stddef.h>

#include "collector/layout.h"

/* Makes a part of the table safe to touch, or returns false. It may be called again for the same
 * part, and from any thread or signal handler. */
typedef bool table_reserver(void *start, size_t bytes);

struct pools {
    struct capture_table *table;
    table_reserver *reserve;                  /* NULL if all of the table may be touched */
    _Atomic uint32_t reserved[SECTION_COUNT]; /* the items at the start of each section */
};

/* Makes sure that the first `items` of a section are reserved. */
bool pool_reserve(struct pools *pools, enum capture_tag tag, uint32_t items);

/* Takes `amount` items from a section, of which `*used` are taken. Returns the index of the first,
 * or 0 if there is no room: no section gives out its item 0. */
uint32_t pool_take(struct pools *pools, enum capture_tag tag, _Atomic uint32_t *used,
                   uint32_t amount);

#endif
