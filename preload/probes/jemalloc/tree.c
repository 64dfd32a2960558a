#include "preload/probes/jemalloc/tree.h"

#include "preload/base/os.h"

enum {
    WORD = sizeof(uintptr_t),
    /* The root follows a pointer and a mutex, whose size depends on the CPU and the build. */
    ROOT_OFFSET_MIN = 120,
    ROOT_OFFSET_MAX = 256,
    TWO_LEVELS_BITS_MAX = 36,
    WIDE_CLASS_SHIFT = 5, /* above two flags and the extent's state */
};

/* What processors have, the commonest first. */
static const uint8_t address_widths[] = {48, 57, 52, 56, 47, 42, 39, 64};

static struct jemalloc_tree shape_for(uintptr_t root, unsigned address_bits,
                                      const struct jemalloc_tree_facts *facts)
{
    unsigned key_bits = address_bits - facts->page_bits;
    struct jemalloc_tree tree = {
        .root = root,
        .height = key_bits <= TWO_LEVELS_BITS_MAX ? 2 : 3,
        .address_bits = address_bits,
        .has_wide_leaves = facts->class_count > UINT64_C(1) << (64 - address_bits),
    };

    /* Bits that don't divide evenly go to the last levels. */
    for (unsigned i = 0, shift = address_bits; i < tree.height; i++) {
        tree.levels[i].bits = (key_bits + i) / tree.height;
        tree.levels[i].shift = shift -= tree.levels[i].bits;
    }
    return tree;
}

static size_t index_at(const struct jemalloc_tree *tree, unsigned level, uintptr_t block)
{
    return block >> tree->levels[level].shift & (((size_t)1 << tree->levels[level].bits) - 1);
}

static bool can_read(uintptr_t address)
{
    return address % WORD == 0 && os_is_readable(address);
}

/* While the shape is only a guess, any word may be taken for a pointer. */
static ALWAYS_INLINE unsigned look_up(const struct jemalloc_tree *tree, uintptr_t block,
                                      bool is_guess)
{
    uintptr_t node = tree->root;
    unsigned level = 0;

    for (; level + 1 < tree->height; level++) {
        uintptr_t child_at = node + index_at(tree, level, block) * WORD;
        if ((is_guess && !can_read(child_at)) || !(node = *(const uintptr_t *)child_at))
            return TREE_NO_CLASS;
    }
    size_t index = index_at(tree, level, block);
    uintptr_t class_at = node + (tree->has_wide_leaves ? 2 * index + 1 : index) * WORD;
    if (is_guess && !can_read(class_at))
        return TREE_NO_CLASS;
    return tree->has_wide_leaves ? *(const unsigned *)class_at >> WIDE_CLASS_SHIFT
                                 : (unsigned)(*(const uint64_t *)class_at >> tree->address_bits);
}

unsigned jemalloc_tree_class(const struct jemalloc_tree *tree, uintptr_t block)
{
    return look_up(tree, block, false);
}

bool jemalloc_tree_open(struct jemalloc_tree *tree, struct range place,
                        const struct jemalloc_tree_facts *facts)
{
    for (size_t offset = ROOT_OFFSET_MIN; offset <= ROOT_OFFSET_MAX; offset += WORD) {
        for (size_t i = 0; i < LENGTH(address_widths); i++) {
            *tree = shape_for(place.start + offset, address_widths[i], facts);
            if (range_has(place, tree->root + ((size_t)WORD << tree->levels[0].bits) - 1) &&
                look_up(tree, facts->block, true) == facts->block_class)
                return true;
        }
    }
    return false;
}
