/* Tells the allocator's frames from its caller's, in a stack that was walked from inside it. */
#ifndef REPORT_SYMBOLS_ALLOCATOR_FRAMES_H
#define REPORT_SYMBOLS_ALLOCATOR_FRAMES_H

#include "report/symbols/modules.h"

/* Every jemalloc has it, after its prefix, however much the linker discarded. */
#define JEMALLOC_VARIABLE "malloc_conf"

struct entry {
    unsigned caller;       /* the index of the first frame that is not the allocator's */
    unsigned inlined;      /* how many of the functions inlined there are the allocator's still */
    const char *operation; /* a shared string */
};

/* `prefix` is from allocator_prefix(). */
struct entry allocator_find_entry(struct modules *modules, const struct capture_stack *stack,
                                  const char *prefix);

/* What the public functions of a jemalloc inside the program start with, or NULL for nothing. */
const char *allocator_prefix(struct modules *modules);

/* The operation that a symbol is an entry point for, as a shared string, or NULL. */
const char *entry_operation(const char *symbol, const char *prefix);

#endif
