/* gperftools' tcmalloc. SpinLock::SlowLock() is called once for each wait. It spins, and then
 * sleeps on a futex, which is also where the holder's release shows. */
#include "collector/common/text.h"
#include "preload/base/invocation.h"
#include "preload/elf/redirect.h"
#include "preload/elf/symbols.h"
#include "preload/libc/real.h"
#include "preload/probes/futex.h"
#include "preload/probes/probe.h"

#define SLOW_LOCK "_ZN8SpinLock8SlowLockEv"
#define PAGE_HEAP_LOCK "_ZN8tcmalloc6Static14pageheap_lock_E"

enum {
    THREAD_CACHE_MAX = 256 << 10,
    LOCK_HAS_SLEEPER = 2,
    CLASSES_MAX = 128,
    CENTRAL_LIST_BYTES = 1216,
    OWNED = 1, /* MallocExtension_kOwned */
};

/* How each item of the array of central lists starts. */
struct central_list {
    int lock;
    size_t size_class;
};

static const struct allocator *tcmalloc;
static void (*slow_lock)(void *lock);
static uintptr_t page_heap_lock;
static uint32_t class_bytes[CLASSES_MAX];
static bool is_sampling;
static int (*ownership_of)(const void *block); /* NULL where sizes must not be asked */

static size_t class_at(uintptr_t address)
{
    struct range extent = tcmalloc->object.extent;
    if (!range_has(extent, address) || !range_has(extent, address + sizeof(struct central_list)) ||
        !os_is_readable(address + offsetof(struct central_list, size_class)))
        return SIZE_MAX;
    return ((const struct central_list *)address)->size_class;
}

static void describe(const struct allocator *allocator, struct capture_lock *lock)
{
    size_t size_class = class_at(lock->address);

    (void)allocator;
    if (lock->address == page_heap_lock)
        lock_set_name(lock, 0, 0, "page heap");
    /* A neighbour with the adjacent class number confirms that this is the array of central lists.
     */
    else if (size_class < CLASSES_MAX && class_bytes[size_class] &&
             (size_class == 1 ? class_at(lock->address + CENTRAL_LIST_BYTES) == 2
                              : class_at(lock->address - CENTRAL_LIST_BYTES) == size_class - 1))
        lock_set_name(lock, 0, class_bytes[size_class], "central cache %u B",
                      class_bytes[size_class]);
}

static void hooked_slow_lock(void *lock)
{
    struct wait wait;

    wait_begin(&wait, lock, tcmalloc, ticks_now());
    wait_measure_block();
    record_make_room();
    futex_within(&wait);
    slow_lock(lock);
    futex_within(NULL);
    wait_end(&wait, ticks_now());
    /* The unlock is inline, unless the lock says that someone may be asleep. Then it comes to the
     * hook on futex calls, which records the wait. */
    if (record_is_left_to_probe())
        atomic_store_explicit((atomic_int *)lock, LOCK_HAS_SLEEPER, memory_order_relaxed);
}

static void attach(struct allocator *allocator)
{
    const struct object *object = &allocator->object;

    tcmalloc = allocator;
    allocator->describe = describe;
    slow_lock = object_find(object, SLOW_LOCK);
    page_heap_lock = (uintptr_t)object_find(object, PAGE_HEAP_LOCK);
    allocator->facts.thread_cache_max = THREAD_CACHE_MAX;

    int error = futex_watch(allocator);
    if (error)
        allocator_note_hook_failure(allocator, error);
    else if (!slow_lock || redirect_import(object, SLOW_LOCK, hooked_slow_lock) != 0)
        allocator_limit_coverage(
            allocator, COVERAGE_PARTIAL,
            "This build of tcmalloc calls its lock code directly, so only the waits "
            "that slept are seen, and not those that ended while spinning. A build "
            "linked without -Bsymbolic-functions shows them all.");
}

static void configure(struct allocator *allocator, char **environment)
{
    const char *period = environment_value(environment, "TCMALLOC_SAMPLE_PARAMETER");

    (void)allocator;
    is_sampling = period && text_read_number(&period, 10);
}

/* When a free waits, its block may be free already. The debug allocator, which rounds no size up,
 * then aborts if asked about it. With sampling, the answer may be read through a stale pointer. */
static void allow_block_sizes(const struct allocator *allocator)
{
    size_t (*estimate)(size_t) =
        object_find(&allocator->object, "MallocExtension_GetEstimatedAllocatedSize");
    if (!is_sampling && estimate && estimate(1) > 1)
        ownership_of = object_find(&allocator->object, "MallocExtension_GetOwnership");
}

static bool query(struct allocator *allocator, const void *routine)
{
    const char *(*version)(int *, int *, const char **) =
        object_find(&allocator->object, "tc_version");
    size_t (*rounded)(size_t, int) = object_find(&allocator->object, "tc_nallocx");
    int major = 0, minor = 0;

    (void)routine;
    if (version) {
        version(&major, &minor, NULL);
        struct text text = TEXT_IN(allocator->facts.version);
        text_add(&text, "%u.%u", (unsigned)major, (unsigned)minor);
    }
    for (size_t i = 1; rounded && i < CLASSES_MAX && class_bytes[i - 1] < THREAD_CACHE_MAX; i++)
        class_bytes[i] = (uint32_t)rounded(class_bytes[i - 1] + 1, 0);
    allow_block_sizes(allocator);
    return true;
}

/* It also frees the blocks of its emergency heap, and aborts if asked for their size. */
static size_t block_size(void *block)
{
    return ownership_of && ownership_of(block) == OWNED ? real.malloc_usable_size(block) : 0;
}

const struct probe tcmalloc_probe = {
    .name = "tcmalloc",
    .marks = {"tc_malloc"},
    .has_entry_points = true,
    .attach = attach,
    .configure = configure,
    .query = query,
    .block_size = block_size,
};
