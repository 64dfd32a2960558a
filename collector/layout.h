/* Where the sections of a capture lie: in a table of full size, and in a compact copy of one. */
#ifndef COLLECTOR_LAYOUT_H
#define COLLECTOR_LAYOUT_H

#include "collector/capture.h"

enum {
    COLLECTOR_LANES = 256, /* a tally has a byte for its lane */
    COLLECTOR_STACK_WORDS = 3 << 19,
    COLLECTOR_SHARED_TALLIES = 80 << 10,
    COLLECTOR_LANE_TALLIES = 32 << 10,
    COLLECTOR_TALLIES = COLLECTOR_SHARED_TALLIES + COLLECTOR_LANE_TALLIES,
    COLLECTOR_MODULES = 2048,
    COLLECTOR_PATH_BYTES = 256 << 10,
    COLLECTOR_LOCKS = 4096,
};

/* A capture at its full size, in memory or in a mapped file. An item refers only to sections after
 * its own, so a reader that copies one section after another finds no dangling reference. */
struct capture_table {
    struct capture_header header;
    struct capture_process process;
    struct capture_lane lanes[COLLECTOR_LANES];
    struct capture_tally tallies[COLLECTOR_TALLIES];
    uint16_t held_locks[COLLECTOR_TALLIES];
    uint64_t stack_words[COLLECTOR_STACK_WORDS];
    struct capture_module modules[COLLECTOR_MODULES];
    char paths[COLLECTOR_PATH_BYTES];
    struct capture_lock locks[COLLECTOR_LOCKS];
    struct capture_name names[CAPTURE_NAMES];
    struct capture_allocator allocators[CAPTURE_ALLOCATORS];
};

/* The header of a struct capture_table. It lists the sections in the table's order. */
extern HIDDEN const struct capture_header layout_full;

/* The header of a capture with this many items in each section, by tag, and no gaps. */
struct capture_header layout_compact(const uint64_t items[SECTION_COUNT]);

/* For a header that comes from one of those two. */
struct capture_section layout_section(const struct capture_header *header, enum capture_tag tag);

/* With the padding that follows it. */
static inline uint64_t layout_section_bytes(struct capture_section section)
{
    uint64_t bytes = section.items * section.item_bytes;
    return bytes + -bytes % CAPTURE_ALIGNMENT;
}

#endif
