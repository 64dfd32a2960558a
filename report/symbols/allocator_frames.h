/* Finds where the allocator's frames end and its caller's begin, in a stack that was walked from
 * inside the allocator. */
#ifndef REPORT_SYMBOLS_ALLOCATOR_FRAMES_H
#define REPORT_SYMBOLS_ALLOCATOR_FRAMES_H

#include "report/symbols/modules.h"

struct allocator_entry {
    unsigned caller;    /* the index of the first frame that is not the allocator's */
    unsigned inlined;   /* how many inlined functions in that frame are the allocator's */
    unsigned operation; /* never OP_NONE */
};

struct allocator_entry allocator_find_entry(struct modules *modules,
                                            const struct capture_stack *stack);

/* The prefix of the public functions of an allocator that is linked into the program, or NULL. */
const char *embedded_allocator_prefix(struct modules *modules);

/* Whether the image's symbols show that an allocator is linked into it. If so `prefix`, unless it
 * is NULL, is set as by embedded_allocator_prefix(). */
bool image_has_allocator(struct image *image, const char **prefix);

/* The operation that a symbol is an entry point for, or OP_NONE. */
unsigned entry_point_operation(const char *symbol, const char *prefix);

#endif
