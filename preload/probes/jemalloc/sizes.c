/* The size of a block, for a thread that may not call malloc_usable_size().
 *
 * jemalloc keeps minimal state for a thread that has only ever freed. Asking it for a size would
 * complete that state: the thread would gain a cache, which changes the contention, and one that is
 * past its destructors would leave jemalloc with a dangling pointer. So we read the radix tree that
 * jemalloc would. */
#include "preload/probes/jemalloc/jemalloc.h"

#include "preload/libc/libc.h"

/* Reads jemalloc 5.3's radix tree, which maps each page of the heap to its block's size class. */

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

enum {
    CLASSES_MAX = 256,
    SAMPLE_BYTES = 3000,
};

static uint64_t class_bytes[CLASSES_MAX];
static struct jemalloc_tree tree;
static atomic_bool has_tree, may_ask;

/* A free may wait after its block is gone. The tree then has no class for it, and a debug build
 * would abort if asked. */
size_t jemalloc_block_size(void *block)
{
    if (!has_tree)
        return may_ask && call.allocations ? real.malloc_usable_size(block) : 0;
    unsigned size_class = jemalloc_tree_class(&tree, (uintptr_t)block);
    return size_class < CLASSES_MAX ? class_bytes[size_class] : 0;
}

void jemalloc_allow_size_queries(void)
{
    bool is_debug_build = true;
    may_ask = JEMALLOC_READ("config.debug", is_debug_build) && !is_debug_build;
}

/* Never ask until it fails: jemalloc accepts an index one too high, and a debug build aborts. */
static bool read_classes(const char *kind, uint64_t *bytes, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        char name[48];
        struct text text = TEXT_IN(name);
        text_add(&text, "arenas.%s.%u.size", kind, i);
        if (!JEMALLOC_READ(name, bytes[i]))
            return false;
    }
    return true;
}

/* Returns the number of classes, or 0. */
static unsigned learn_classes(void)
{
    unsigned small = 0, large = 0;

    bool is_known = JEMALLOC_READ("arenas.nbins", small) &&
                    JEMALLOC_READ("arenas.nlextents", large) && small + large <= CLASSES_MAX &&
                    read_classes("bin", class_bytes, small) &&
                    read_classes("lextent", class_bytes + small, large);
    return is_known ? small + large : 0;
}

/* The tree is static data that an arena points to, and it starts with a pointer to the base. */
static bool find_tree(struct range arena, uintptr_t base, const struct jemalloc_tree_facts *facts)
{
    struct range library = allocators[0].object.extent;

    for (uintptr_t at = arena.start; at < arena.end; at += sizeof at) {
        uintptr_t word = *(const uintptr_t *)at;
        if (range_has(library, word) && os_is_readable(word) && *(const uintptr_t *)word == base &&
            jemalloc_tree_open(&tree, (struct range){word, library.end}, facts))
            return true;
    }
    return false;
}

void jemalloc_learn_sizes(struct range arena, uintptr_t base)
{
    const char *version = NULL;
    size_t page_size = 0;

    /* Only the copy behind malloc() has blocks that the wrappers see. */
    if (!JEMALLOC_READ("version", version) ||
        !range_has(allocators[0].object.extent, (uintptr_t)version))
        return;
    if (!wrapped_allocator.is_direct || object_is_program(&allocators[0].object) ||
        !JEMALLOC_READ("arenas.page", page_size))
        return;
    void *block = real.malloc(SAMPLE_BYTES);
    if (!block)
        return;

    struct jemalloc_tree_facts facts = {.page_bits = (unsigned)__builtin_ctzl(page_size),
                                        .class_count = learn_classes(),
                                        .block = (uintptr_t)block};
    size_t usable = real.malloc_usable_size(block);
    while (facts.block_class < facts.class_count && class_bytes[facts.block_class] != usable)
        facts.block_class++;
    has_tree = facts.block_class < facts.class_count && find_tree(arena, base, &facts);
    real.free(block);
}
