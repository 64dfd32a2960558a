/* The size of a block, for a thread that may not call malloc_usable_size().
 *
 * jemalloc keeps minimal state for a thread that has only ever freed. Asking it for a size would
 * complete that state: the thread would gain a cache, which changes the contention, and one that is
 * past its destructors would leave jemalloc with a dangling pointer. So we read the radix tree that
 * jemalloc would, after checking on a block of our own that it has the shape we know. */
#include "preload/probes/jemalloc/sizes.h"

#include "collector/common/text.h"
#include "preload/base/os.h"
#include "preload/libc/real.h"
#include "preload/probes/jemalloc/control.h"
#include "preload/state/allocator.h"
#include "preload/state/call.h"

enum {
    LEVEL_BITS = 18,   /* two levels, over the numbers of the pages */
    CLASS_SHIFT = 48,  /* in a leaf's word */
    ROOT_OFFSET = 120, /* after the tree's base and its mutex */
    CLASSES_MAX = 256,
    SAMPLE_BYTES = 3000,
};

static uint64_t class_bytes[CLASSES_MAX];
static const uint64_t *const *_Atomic tree;

static size_t page_index(uintptr_t block, unsigned level)
{
    return (block / PAGE_BYTES >> level * LEVEL_BITS) % (1 << LEVEL_BITS);
}

static size_t size_in(const uint64_t *const *root, uintptr_t block)
{
    const uint64_t *leaf = root[page_index(block, 1)];
    uint64_t size_class = leaf ? leaf[page_index(block, 0)] >> CLASS_SHIFT : CLASSES_MAX;
    return size_class < CLASSES_MAX ? class_bytes[size_class] : 0;
}

size_t jemalloc_block_size(void *block)
{
    const uint64_t *const *root = tree;
    size_t size = root ? size_in(root, (uintptr_t)block) : 0;
    return size || !call.allocations ? size : real.malloc_usable_size(block);
}

static unsigned read_classes(const char *kind, unsigned first)
{
    unsigned count = 0;
    for (; first + count < CLASSES_MAX; count++) {
        char name[48];
        struct text text = TEXT_IN(name);
        text_add(&text, "arenas.%s.%u.size", kind, count);
        if (!jemalloc_read(name, &class_bytes[first + count], sizeof *class_bytes))
            break;
    }
    return count;
}

static bool knows_block(const uint64_t *const *root, void *block)
{
    const uint64_t *const *branch = &root[page_index((uintptr_t)block, 1)];
    return os_is_readable((uintptr_t)branch) && *branch &&
           os_is_readable((uintptr_t) & (*branch)[page_index((uintptr_t)block, 0)]) &&
           size_in(root, (uintptr_t)block) == real.malloc_usable_size(block);
}

/* The tree is static data that an arena points to, and it starts with a pointer to the base. */
void jemalloc_learn_sizes(struct range arena, uintptr_t base)
{
    unsigned bins = 0;

    if (!allocator.is_direct || object_is_program(&allocator.object) ||
        !jemalloc_read("arenas.nbins", &bins, sizeof bins) || read_classes("bin", 0) < bins)
        return;
    read_classes("lextent", bins);

    void *block = real.malloc(SAMPLE_BYTES);
    for (uintptr_t at = arena.start; block && !tree && at < arena.end; at += sizeof at) {
        uintptr_t word = *(const uintptr_t *)at;
        uintptr_t root = word + ROOT_OFFSET;
        if (range_has(allocator.object.extent, word) &&
            range_has(allocator.object.extent, root + (sizeof root << LEVEL_BITS) - 1) &&
            os_is_readable(word) && *(const uintptr_t *)word == base &&
            knows_block((const void *)root, block))
            tree = (const void *)root;
    }
    real.free(block);
}
