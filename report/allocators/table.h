/* The allocators that heapjam knows. */
#ifndef REPORT_ALLOCATORS_TABLE_H
#define REPORT_ALLOCATORS_TABLE_H

#include "report/allocators/descriptor.h"

/* In the order in which `tune` tries them; ended by NULL. */
extern const struct allocator_descriptor *const known_allocators[];

/* Never NULL: any other name, such as "glibc+jemalloc", gets a descriptor with no hooks. */
const struct allocator_descriptor *allocator_descriptor_named(const char *name);

/* "jemalloc, tcmalloc" and so on: those that can be preloaded by name. An interned string. */
const char *preloadable_allocator_names(void);

#endif
