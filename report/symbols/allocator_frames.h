/* Tells the allocator's frames from its caller's, in a stack that was walked from inside it. */
#ifndef REPORT_SYMBOLS_ALLOCATOR_FRAMES_H
#define REPORT_SYMBOLS_ALLOCATOR_FRAMES_H

#include "report/symbols/modules.h"

struct entry {
    unsigned caller;    /* the index of the first frame that is not the allocator's */
    unsigned inlined;   /* how many of the functions inlined there are the allocator's still */
    unsigned operation; /* never OP_NONE */
};

/* `prefix` is from allocator_prefix(). */
struct entry allocator_find_entry(struct modules *modules, const struct capture_stack *stack,
                                  const char *prefix);

/* The prefix of the public functions of an allocator that is linked into the program, or NULL. */
const char *allocator_prefix(struct modules *modules);

/* Whether the image's symbols show that an allocator is linked into it. If so `prefix`, unless it
 * is NULL, is set as by allocator_prefix(). */
bool image_has_allocator(struct image *image, const char **prefix);

/* The operation that a symbol is an entry point for, or OP_NONE. */
unsigned entry_operation(const char *symbol, const char *prefix);

#endif
