/* The size of a block, for a thread that may not call malloc_usable_size().
 *
 * jemalloc keeps minimal state for a thread that has only ever freed. Asking it for a size would
 * complete that state: the thread would gain a cache, which changes the contention, and one that is
 * past its destructors would leave jemalloc with a dangling pointer. So we read the radix tree that
 * jemalloc would. */
#include "preload/probes/jemalloc/sizes.h"

#include "collector/common/text.h"
#include "preload/base/os.h"
#include "preload/libc/real.h"
#include "preload/probes/jemalloc/control.h"
#include "preload/probes/jemalloc/tree.h"
#include "preload/state/allocator.h"
#include "preload/state/call.h"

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

void jemalloc_allow_asking_sizes(void)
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
    size_t page_bytes = 0;

    /* Only the copy behind malloc() has blocks that the wrappers see. */
    if (!JEMALLOC_READ("version", version) ||
        !range_has(allocators[0].object.extent, (uintptr_t)version))
        return;
    if (!wrapped_allocator.is_direct || object_is_program(&allocators[0].object) ||
        !JEMALLOC_READ("arenas.page", page_bytes))
        return;
    void *block = real.malloc(SAMPLE_BYTES);
    if (!block)
        return;

    struct jemalloc_tree_facts facts = {.page_bits = (unsigned)__builtin_ctzl(page_bytes),
                                        .class_count = learn_classes(),
                                        .block = (uintptr_t)block};
    size_t usable = real.malloc_usable_size(block);
    while (facts.block_class < facts.class_count && class_bytes[facts.block_class] != usable)
        facts.block_class++;
    has_tree = facts.block_class < facts.class_count && find_tree(arena, base, &facts);
    real.free(block);
}
