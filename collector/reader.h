/* The reader of a capture. Like the writer it allocates nothing and makes no system call. */
#ifndef COLLECTOR_READER_H
#define COLLECTOR_READER_H

#include <stdbool.h>
#include <stddef.h>

#include "collector/capture.h"

/* A capture's sections. Skip items whose counts are all 0: they are unused. */
struct capture {
    const struct capture_process *process;
    const struct capture_lane *lanes;
    const struct capture_tally *tallies;
    const uint64_t *stack_words;
    const struct capture_module *modules;
    const char *paths;
    const struct capture_lock *locks;
    const struct capture_name *names; /* CAPTURE_NAMES of them */
    size_t lane_count, tally_count, stack_word_count, module_count, path_bytes, lock_count;
};

/* Whether the bytes start as a capture of any version does. */
bool capture_has_magic(const void *bytes, size_t size);

/* Checks untrusted bytes, which must be aligned to CAPTURE_ALIGNMENT and must not change, and
 * points `capture` into them. Returns NULL, or what is wrong as a phrase to follow the file's name.
 * After it, every index and enum in a used item is in range and every string is ended. Counts and
 * times may still be anything. */
const char *capture_open(struct capture *capture, const void *bytes, size_t size);

/* The stack of a used tally, or NULL if it found no room. */
const struct capture_stack *capture_stack_of(const struct capture *capture,
                                             const struct capture_tally *tally);

/* "malloc", "new" and so on; NULL for OP_NONE. */
const char *operation_name(enum operation operation);

uint32_t capture_item_bytes(enum capture_tag tag);

static inline bool operation_allocates(enum operation operation)
{
    return operation >= OP_MALLOC && operation <= OP_MALLOCX;
}

static inline bool operation_frees(enum operation operation)
{
    return operation >= OP_FREE && operation <= OP_SDALLOCX;
}

#endif
