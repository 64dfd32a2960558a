/* The allocator that the report is about, and what can and can't be seen of it. */
#ifndef PRELOAD_STATE_ALLOCATOR_H
#define PRELOAD_STATE_ALLOCATOR_H

#include "collector/capture.h"
#include "preload/elf/object.h"

struct allocator {
    struct capture_allocator facts;
    struct object object;
    bool is_direct; /* whether the wrappers forward straight to it */

    /* The probe's block_size(), or NULL if the blocks that the wrappers see may be another's. */
    size_t (*block_size)(void *block);
};

extern HIDDEN struct allocator allocator;

/* Lowers the coverage, and adds to the note what is unseen, why, and what to do about it. */
__attribute__((format(printf, 2, 3))) void allocator_limit_coverage(enum coverage coverage,
                                                                    const char *format, ...);

/* The same for a hook that could not be installed. */
void allocator_note_hook_failure(int negative_errno);

#endif
