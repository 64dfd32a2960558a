/* gperftools' tcmalloc. SpinLock::SlowLock() is called once for each wait. It spins, and then
 * sleeps on a futex, which is also where the holder's unlock shows. */
#include <errno.h>
#include <string.h>

#include "preload/base/invocation.h"
#include "preload/libc/libc.h"
#include "preload/probes/probes.h"

#define SLOW_LOCK "_ZN8SpinLock8SlowLockEv"
#define PAGE_HEAP_LOCK "_ZN8tcmalloc6Static14pageheap_lock_E"
#define EXTENSION_TABLE "_ZTV22TCMallocImplementation"
#define RELEASE_RATE                                                                               \
    "_ZN62FLAG__namespace_do_not_use_directly_use_DECLARE_double_instead27FLAGS_tcmalloc_release_" \
    "rateE"

enum {
    THREAD_CACHE_MAX = 256 << 10,
    LOCK_HAS_SLEEPER = 2,
    CLASSES_MAX = 128,
    CENTRAL_LIST_ALIGNMENT = 64,
    CENTRAL_LIST_MAX_BYTES = 2048,
    OWNED = 1, /* MallocExtension_kOwned */
    /* In that table of virtual functions, whose order is part of tcmalloc's interface. */
    SET_NUMERIC_PROPERTY = 14,
    GET_SYSTEM_ALLOCATOR = 17,
};

/* How each item of the array of central lists starts. */
struct central_list {
    int lock;
    size_t size_class;
};

/* The first copy that exports SlowLock(). Of any other only the sleeps are seen. */
static struct {
    struct allocator *allocator;
    void (*slow_lock)(void *lock);
    bool (*set_property)(void *extension, const char *name, size_t value);
    int (*get_property)(const char *name, size_t *value);
    uintptr_t page_heap_lock;
    struct range takes_page_heap_lock; /* a function that takes no other */
    uint32_t class_bytes[CLASSES_MAX];
} tcmalloc;

static bool is_sampling;
static int (*ownership_of)(const void *block); /* NULL where sizes must not be asked */

/* From 2.11 the lock has no symbol. */
static bool is_page_heap_lock(uintptr_t address)
{
    if (tcmalloc.page_heap_lock)
        return address == tcmalloc.page_heap_lock;
    return arch_calls_import(tcmalloc.takes_page_heap_lock, (struct range){0}, address);
}

static size_t class_at(uintptr_t address)
{
    struct range extent = tcmalloc.allocator->object.extent;
    if (!range_has(extent, address) || !range_has(extent, address + sizeof(struct central_list)) ||
        !os_is_readable(address + offsetof(struct central_list, size_class)))
        return SIZE_MAX;
    return ((const struct central_list *)address)->size_class;
}

/* The size of a list differs between versions. With the right one, the classes count up from 1. */
static bool is_central_list(uintptr_t address, size_t size_class)
{
    for (size_t bytes = CENTRAL_LIST_ALIGNMENT; bytes <= CENTRAL_LIST_MAX_BYTES;
         bytes += CENTRAL_LIST_ALIGNMENT) {
        uintptr_t array = address - size_class * bytes;
        if (class_at(array + bytes) == 1 && class_at(array + 2 * bytes) == 2 &&
            class_at(array + 3 * bytes) == 3)
            return true;
    }
    return false;
}

static void describe(const struct allocator *allocator, struct capture_lock *lock)
{
    size_t size_class = class_at(lock->address);
    uint32_t bytes = size_class < CLASSES_MAX ? tcmalloc.class_bytes[size_class] : 0;

    (void)allocator;
    if (is_page_heap_lock(lock->address))
        lock_set_name(lock, 0, 0, "page heap");
    else if (bytes && is_central_list(lock->address, size_class))
        lock_set_name(lock, 0, bytes, "central cache %u B", bytes);
}

static void hooked_slow_lock(void *lock)
{
    struct wait wait;

    if (query_is_running())
        query_abandon();
    wait_begin(&wait, lock, tcmalloc.allocator, ticks_now());
    wait_measure_block();
    record_make_room();
    struct wait *outer = sleeps_within(&wait);
    tcmalloc.slow_lock(lock);
    sleeps_within(outer);
    wait_end(&wait, ticks_now());
    /* The unlock is inline, unless the lock says that someone may be asleep. Then it comes to the
     * hook on futex calls, which records the wait. */
    if (record_is_left_to_probe())
        atomic_store_explicit((atomic_int *)lock, LOCK_HAS_SLEEPER, memory_order_relaxed);
}

/* The properties that the report's advice depends on. */
static const struct property {
    const char *name, *key, *by_program;
} properties[] = {
    {"tcmalloc.max_total_thread_cache_bytes", "max_total_thread_cache_bytes",
     "max_total_thread_cache_bytes_by_program"},
    {"tcmalloc.aggressive_memory_decommit", "aggressive_decommit",
     "aggressive_decommit_by_program"},
    {"tcmalloc.heap_limit_mb", "heap_limit_mb", "heap_limit_mb_by_program"},
};

static bool hooked_set_property(void *extension, const char *name, size_t value)
{
    bool is_set = tcmalloc.set_property(extension, name, value);

    for (size_t i = 0; is_set && i < LENGTH(properties); i++) {
        if (strcmp(name, properties[i].name) != 0)
            continue;
        allocator_note_setting(tcmalloc.allocator, properties[i].key, (int64_t)value);
        session_note_setting(tcmalloc.allocator, properties[i].by_program, true);
    }
    return is_set;
}

/* Before entry_points_wrap() points some of these symbols at our wrappers. */
static void find_symbols(struct allocator *allocator)
{
    const struct object *object = &allocator->object;
    void **table = object_find(object, EXTENSION_TABLE);

    tcmalloc.allocator = allocator;
    tcmalloc.slow_lock = object_find(object, SLOW_LOCK);
    tcmalloc.get_property = object_find(object, "MallocExtension_GetNumericProperty");
    tcmalloc.page_heap_lock = (uintptr_t)object_find(object, PAGE_HEAP_LOCK);
    tcmalloc.takes_page_heap_lock =
        table ? object_function_at(object, (uintptr_t)table[GET_SYSTEM_ALLOCATOR])
              : (struct range){0};
    allocator->describe = describe;
    if (table && range_has(allocator->code, (uintptr_t)table[SET_NUMERIC_PROPERTY])) {
        tcmalloc.set_property = table[SET_NUMERIC_PROPERTY];
        redirect_word(object, &table[SET_NUMERIC_PROPERTY], hooked_set_property);
    }
}

static int hook_slow_lock(struct allocator *allocator)
{
    if ((tcmalloc.allocator && tcmalloc.allocator != allocator) ||
        !object_symbol(&allocator->object, SLOW_LOCK))
        return -ENOENT;
    find_symbols(allocator);
    int error = redirect_import(&allocator->object, SLOW_LOCK, hooked_slow_lock);
    if (error != -ENOENT)
        return error;

    /* It was linked with -Bsymbolic-functions, as Ubuntu's is. */
    struct call_redirection direct = {tcmalloc.slow_lock, hooked_slow_lock};
    int calls = call_sites_redirect(&allocator->object, allocator->code, &direct, 1);
    return calls > 0 ? 0 : calls ?: -ENOENT;
}

static void attach(struct allocator *allocator)
{
    allocator->facts.thread_cache_max = THREAD_CACHE_MAX;
    if (!allocator->code.end) {
        allocator_limit_coverage(allocator, COVERAGE_NONE,
                                 "tcmalloc's code can't be told from the rest of the file that "
                                 "holds it, so its waits are "
                                 "unseen. Link it as a shared library to see them.");
        return;
    }
    int error = sleeps_watch_futex_locks(allocator);
    if (error)
        allocator_note_hook_failure(allocator, error);
    else if ((error = hook_slow_lock(allocator)))
        allocator_limit_coverage(
            allocator, COVERAGE_PARTIAL,
            "The calls of this tcmalloc's lock code %s, so only the waits "
            "that slept are seen, and not those that ended while spinning. A shared tcmalloc that "
            "was linked without -Bsymbolic-functions shows them all.",
            error == -ENOENT ? "can't be found" : "may not be patched");
}

static void configure(struct allocator *allocator, char **environment)
{
    const char *period = environment_value(environment, "TCMALLOC_SAMPLE_PARAMETER");
    const char *profile = environment_value(environment, "HEAPPROFILE");
    uint64_t period_bytes = period ? text_read_number(&period, 10) : 0;

    is_sampling = period_bytes;
    /* The minimal library has neither. */
    if (!object_symbol(&allocator->object, "HeapProfilerStart"))
        return;
    if (period_bytes)
        allocator_note_setting(allocator, "sample_parameter", (int64_t)period_bytes);
    if (profile && *profile)
        allocator_note_setting(allocator, "heapprofile", true);
}

/* When a free waits, its block may be free already. The debug allocator, which rounds no size up,
 * then aborts if asked about it. With sampling, the answer may be read through a stale pointer. */
static void allow_block_sizes(const struct object *object)
{
    size_t (*estimate)(size_t) = object_find(object, "MallocExtension_GetEstimatedAllocatedSize");
    if (!is_sampling && estimate && estimate(1) > 1)
        ownership_of = object_find(object, "MallocExtension_GetOwnership");
}

static void learn_classes(const struct object *object)
{
    size_t (*rounded)(size_t, int) = object_find(object, "tc_nallocx");
    uint32_t *bytes = tcmalloc.class_bytes;

    for (size_t i = 1; rounded && i < CLASSES_MAX && bytes[i - 1] < THREAD_CACHE_MAX; i++)
        bytes[i] = (uint32_t)rounded(bytes[i - 1] + 1, 0);
}

/* Reading a property only takes the page heap's lock. It fails until tcmalloc's constructors have
 * run, and they set the rate too. */
static void note_settings(void *argument)
{
    struct allocator *allocator = argument;
    const double *rate = object_find(&allocator->object, RELEASE_RATE);
    size_t value;

    for (size_t i = 0; tcmalloc.get_property && i < LENGTH(properties); i++)
        if (tcmalloc.get_property(properties[i].name, &value))
            allocator_note_setting(allocator, properties[i].key, (int64_t)value);
    if (*allocator->facts.settings && rate && *rate >= 0 && *rate <= INT32_MAX)
        allocator_note_setting(allocator, "release_rate_milli", (int64_t)(*rate * 1000 + 0.5));
}

static bool query(struct allocator *allocator, const void *routine)
{
    const char *(*version)(int *, int *, const char **) =
        object_find(&allocator->object, "tc_version");
    int major = 0, minor = 0;

    (void)routine;
    if (version) {
        version(&major, &minor, NULL);
        struct text text = TEXT_IN(allocator->facts.version);
        text_add(&text, "%u.%u", (unsigned)major, (unsigned)minor);
    }
    if (allocator != tcmalloc.allocator)
        return true;
    learn_classes(&allocator->object);
    allow_block_sizes(&allocator->object);
    query_begin(true);
    return query_ask(note_settings, allocator);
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
