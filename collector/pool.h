/* Giving out the items of a section, and reserving their memory first. */
#ifndef COLLECTOR_POOL_H
#define COLLECTOR_POOL_H

#include "collector/collector.h"

/* Makes sure that the first `items` of a section are reserved. */
bool pool_reserve(struct collector *collector, enum capture_tag tag, uint32_t items);

/* Takes `amount` items from a section, of which `*used` are taken. Returns the index of the first,
 * or 0 if there is no room: no section gives out its item 0. */
uint32_t pool_take(struct collector *collector, enum capture_tag tag, _Atomic uint32_t *used,
                   uint32_t amount);

#endif
