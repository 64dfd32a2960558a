/* The sizes of jemalloc's blocks. */
#ifndef PRELOAD_PROBES_JEMALLOC_SIZES_H
#define PRELOAD_PROBES_JEMALLOC_SIZES_H

#include <stddef.h>

#include "collector/common/range.h"

/* Finds jemalloc's map of sizes, given the addresses of arena 0 and of its base. */
void jemalloc_learn_sizes(struct range arena, uintptr_t base);

/* The usable size of an allocated block, or 0. It never changes jemalloc's state for the thread. */
size_t jemalloc_block_size(void *block);

/* Where the tree is not known, lets that ask jemalloc, unless this build checks its callers. */
void jemalloc_allow_asking_sizes(void);

#endif
