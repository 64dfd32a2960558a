/* Reading sizes from jemalloc's radix tree, on made-up trees of the shapes that its builds have.
 * Sources: base/seccomp.c probes/jemalloc/sizes.c base/os.c */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "collector/common/basics.h"
#include "preload/libc/libc.h"
#include "preload/probes/jemalloc/jemalloc.h"
#include "preload/state/call.h"
#include "preload/state/state.h"
#include "tests/unit/unit.h"

enum {
    CLASS_COUNT = 232,
    SMALL_CLASSES = 36,
    SAMPLE_CLASS = 25,
    LOW_FLAGS = 0x1f, /* slab, head and state, all set */
};

/* Written out, so as not to repeat the reader's arithmetic. */
struct build {
    unsigned address_bits, page_bits, root_offset;
    unsigned level_bits[4];
    bool has_wide_leaves;
};

static const struct build builds[] = {
    {48, 12, 120, {18, 18}, false},     /* Debian 12 */
    {57, 12, 120, {15, 15, 15}, true},  /* Debian 13 */
    {57, 12, 192, {15, 15, 15}, true},  /* --enable-debug, whose mutexes are larger */
    {48, 16, 128, {16, 16}, false},     /* 64 KiB pages */
    {47, 12, 120, {17, 18}, false},     /* one bit left over */
    {52, 12, 120, {13, 13, 14}, false}, /* one bit left over, of three levels */
    {56, 12, 120, {14, 15, 15}, false}, /* two bits, and the class only just fits */
    {64, 12, 120, {17, 17, 18}, true},
};

static const uintptr_t blocks[] = {0x7f1234567c00, 0x7f1234587000, 0x7f12f4567000, 0x55aa00010000,
                                   0x1000000};

/* Zero bytes, followed by an unreadable page. They are never unmapped. */
static struct range guarded(size_t bytes)
{
    size_t guard = 64 << 10, span = (bytes + guard - 1) / guard * guard;
    char *memory = mmap(NULL, span + guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(memory, span, PROT_READ | PROT_WRITE), 0);
    return (struct range){(uintptr_t)memory + span - bytes, (uintptr_t)memory + span};
}

static struct range make_root(const struct build *build)
{
    return guarded(build->root_offset + (sizeof(void *) << build->level_bits[0]));
}

static void insert(const struct build *build, struct range place, uintptr_t block,
                   uint64_t size_class)
{
    uint64_t *node = (uint64_t *)(place.start + build->root_offset);
    unsigned shift = build->address_bits;

    for (const unsigned *bits = build->level_bits;; bits++) {
        shift -= bits[0];
        size_t index = (block >> shift) % ((size_t)1 << bits[0]);
        if (!bits[1]) {
            uint64_t extent = 0x7f0000001280;
            if (build->has_wide_leaves) {
                node[2 * index] = extent;
                node[2 * index + 1] = size_class << 5 | LOW_FLAGS;
            } else {
                node[index] = size_class << build->address_bits | extent | LOW_FLAGS;
            }
            return;
        }
        size_t entry_bytes = !bits[2] && build->has_wide_leaves ? 16 : 8;
        if (!node[index])
            node[index] = guarded(entry_bytes << bits[1]).start;
        node = (uint64_t *)node[index];
    }
}

static bool open_tree(struct jemalloc_tree *tree, struct range place, const struct build *build)
{
    struct jemalloc_tree_facts facts = {build->page_bits, CLASS_COUNT, blocks[0], SAMPLE_CLASS};
    return jemalloc_tree_open(tree, place, &facts);
}

TEST(one_known_block_gives_the_class_of_every_other)
{
    for (const struct build *build = builds; build < builds + LENGTH(builds); build++) {
        struct range place = make_root(build);
        struct jemalloc_tree tree;
        for (unsigned i = 0; i < LENGTH(blocks); i++)
            insert(build, place, blocks[i], SAMPLE_CLASS + 50 * i);

        assert_true(open_tree(&tree, place, build));
        assert_int_equal(tree.address_bits, build->address_bits);
        for (unsigned i = 0; i < LENGTH(blocks); i++)
            assert_int_equal(jemalloc_tree_class(&tree, blocks[i]), SAMPLE_CLASS + 50 * i);
        assert_int_equal(jemalloc_tree_class(&tree, 0x333300000000), TREE_NO_CLASS);
    }
}

TEST(a_tree_that_disagrees_about_the_block_is_refused)
{
    for (const struct build *build = builds; build < builds + LENGTH(builds); build++) {
        struct range place = make_root(build);
        insert(build, place, blocks[0], SAMPLE_CLASS + 1);
        assert_false(open_tree(&(struct jemalloc_tree){0}, place, build));
    }
}

TEST(a_root_that_would_end_outside_the_library_is_refused)
{
    struct range place = make_root(builds);
    insert(builds, place, blocks[0], SAMPLE_CLASS);
    place.end--;
    assert_false(open_tree(&(struct jemalloc_tree){0}, place, builds));
}

TEST(junk_is_refused_without_a_fault)
{
    struct range place = make_root(builds);
    const uintptr_t junk[] = {1, 4096, UINTPTR_MAX - 7, place.start, place.start + 3, place.end};

    for (unsigned i = 0; i < LENGTH(junk); i++) {
        for (uintptr_t at = place.start; at < place.end; at += sizeof at)
            *(uintptr_t *)at = junk[i];
        assert_false(open_tree(&(struct jemalloc_tree){0}, place, builds));
    }
}

/* What follows stands in for jemalloc, whose classes here grow by 100 bytes. */
struct allocator allocators[CAPTURE_ALLOCATORS];
struct wrapped_allocator wrapped_allocator;
struct real real;
THREAD_LOCAL struct call call;
static size_t page_size;

bool object_is_program(__attribute__((unused)) const struct object *object)
{
    return false;
}

bool jemalloc_read(const char *name, void *value, __attribute__((unused)) size_t size)
{
    if (strcmp(name, "version") == 0) {
        *(uintptr_t *)value = allocators[0].object.extent.start;
    } else if (strcmp(name, "arenas.page") == 0) {
        *(size_t *)value = page_size;
    } else if (strcmp(name, "arenas.nbins") == 0) {
        *(unsigned *)value = SMALL_CLASSES;
    } else if (strcmp(name, "arenas.nlextents") == 0) {
        *(unsigned *)value = CLASS_COUNT - SMALL_CLASSES;
    } else {
        bool is_small = strstr(name, ".bin.") != NULL;
        size_t index = strtoul(name + strcspn(name, "0123456789"), NULL, 10);
        /* As a debug build does. */
        assert_true(index < (is_small ? SMALL_CLASSES : CLASS_COUNT - SMALL_CLASSES));
        *(size_t *)value = 100 * (is_small ? index : SMALL_CLASSES + index);
    }
    return true;
}

static void *allocate_sample(__attribute__((unused)) size_t bytes)
{
    return (void *)blocks[0];
}

static size_t size_of_sample(void *block)
{
    assert_ptr_equal(block, blocks[0]);
    return 100 * (size_t)SAMPLE_CLASS;
}

static void free_sample(void *block)
{
    assert_ptr_equal(block, blocks[0]);
}

TEST(a_thread_that_never_allocated_has_sizes_under_every_build)
{
    real.malloc = allocate_sample;
    real.malloc_usable_size = size_of_sample;
    real.free = free_sample;
    wrapped_allocator.is_direct = true;
    for (const struct build *build = builds; build < builds + LENGTH(builds); build++) {
        struct range place = make_root(build);
        const uintptr_t base = 0x1234, arena[] = {0, base, place.start + 8, place.start};
        *(uintptr_t *)place.start = base;
        insert(build, place, blocks[0], SAMPLE_CLASS);
        insert(build, place, blocks[1], CLASS_COUNT - 1);
        allocators[0].object.extent = place;
        page_size = (size_t)1 << build->page_bits;

        jemalloc_learn_sizes((struct range){(uintptr_t)arena, (uintptr_t)(arena + 4)}, base);
        assert_int_equal(jemalloc_block_size((void *)blocks[1]), 100 * (CLASS_COUNT - 1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_known_block_gives_the_class_of_every_other),
        cmocka_unit_test(a_tree_that_disagrees_about_the_block_is_refused),
        cmocka_unit_test(a_root_that_would_end_outside_the_library_is_refused),
        cmocka_unit_test(junk_is_refused_without_a_fault),
        cmocka_unit_test(a_thread_that_never_allocated_has_sizes_under_every_build),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
