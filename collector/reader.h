/* Reads a stored capture of any version. */
#ifndef COLLECTOR_READER_H
#define COLLECTOR_READER_H

#include <stddef.h>

#include "collector/capture.h"

/* Brings a stored capture of any version into the layout of capture.h. Items that were shorter get
 * zeros for their missing fields, and sections that did not exist yet are empty. Nothing here
 * allocates or makes a system call. */

struct stored_capture {
    const char *bytes;
    uint32_t version;
    /* By tag, and all inside the bytes. The caller may lower a count to leave out unused items. */
    struct capture_section sections[SECTION_COUNT];
};

/* Whether the bytes start as a capture of any version does. */
bool capture_has_magic(const void *bytes, size_t size);

/* Checks the header of untrusted bytes, which must be aligned to 8 and must not change, and finds
 * the sections. Returns NULL, or what is wrong as a phrase to follow the file's name. */
const char *capture_inspect(struct stored_capture *stored, const void *bytes, size_t size);

size_t capture_converted_bytes(const struct stored_capture *stored);

/* The reader of a capture. Like the writer it allocates nothing and makes no system call. */

/* A capture's sections. Skip items whose counts are all 0: they are unused. */
struct capture {
    const struct capture_process *process;
    const struct capture_lane *lanes;
    const struct capture_tally *tallies;
    const uint16_t *held_locks; /* one for each tally */
    const uint64_t *stack_words;
    const struct capture_module *modules;
    const char *paths;
    const struct capture_lock *locks;
    const struct capture_name *names;           /* CAPTURE_NAMES of them */
    const struct capture_allocator *allocators; /* CAPTURE_ALLOCATORS; unused ones have no name */
    size_t lane_count, tally_count, stack_word_count, module_count, path_bytes, lock_count;
};

/* Converts a stored capture into `copy` as capture_convert() does, checks its content, and points
 * `capture` into the copy. Returns NULL, or what is wrong as a phrase to follow the file's name.
 * After it, every index and enum in a used item is in range and every string is terminated. Counts
 * and times may still be anything. */
const char *capture_open(struct capture *capture, const struct stored_capture *stored, void *copy);

/* The stack of a used tally, or NULL if it found no room. */
const struct capture_stack *capture_stack_of(const struct capture *capture,
                                             const struct capture_tally *tally);

#endif
