/* Reads jemalloc 5.3's radix tree, which maps each page of the heap to its block's size class.
 *
 * The tree's shape is fixed when jemalloc is built, by its page size and by the width of an address
 * on the machine that builds it. Debian 12's has two levels for 48 bits, and Debian 13's three for
 * 57. No mallctl() tells the width, so we try each on a block whose class we know. */
#ifndef PRELOAD_PROBES_JEMALLOC_TREE_H
#define PRELOAD_PROBES_JEMALLOC_TREE_H

#include <limits.h>

#include "collector/common/range.h"

#define TREE_NO_CLASS UINT_MAX

struct jemalloc_tree {
    uintptr_t root;
    unsigned height;
    struct {
        unsigned shift, bits; /* of the index, within an address */
    } levels[3];
    unsigned address_bits;
    bool has_wide_leaves; /* the class doesn't fit above a pointer, and has a word of its own */
};

struct jemalloc_tree_facts {
    unsigned page_bits;
    unsigned class_count;
    uintptr_t block; /* any allocated block that isn't of class 0 */
    unsigned block_class;
};

/* Whether `place` starts with a tree that agrees with the facts, and if so its shape. Safe whatever
 * is there, as long as no other thread unmaps memory. */
bool jemalloc_tree_open(struct jemalloc_tree *tree, struct range place,
                        const struct jemalloc_tree_facts *facts);

/* The size class of an allocated block, or TREE_NO_CLASS. Safe under jemalloc's locks. */
unsigned jemalloc_tree_class(const struct jemalloc_tree *tree, uintptr_t block);

#endif
