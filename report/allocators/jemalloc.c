/* jemalloc, as a library or linked into the program. */
#include <inttypes.h>

#include "report/allocators/allocators.h"

#define OPTIONS_VARIABLE "MALLOC_CONF"
#define BACKGROUND_OPTION "background_thread:true"
#define NO_OVERSIZE_OPTION "oversize_threshold:0"

enum {
    ARENAS_PER_CPU = 4,
    CACHE_DEFAULT_BYTES = 32 << 10,
    CACHE_LIMIT_BYTES = 8 << 20, /* before 5.3.1; since then the default is taken as the limit */
    OVERSIZE_DEFAULT_BYTES = 8 << 20,
    CALLS_PER_BLOCK_MAX = 4, /* the mean has been seen at up to 2 */
    DECAY_DEFAULT_MS = 10000,
    DECAY_LONG_MS = 120000,
};

/* A jemalloc whose functions have a prefix reads a variable with the same prefix. */
static const char *options_variable(const struct symptoms *symptoms)
{
    const char *prefix = symptoms->allocator.prefix;
    g_autofree char *upper = g_ascii_strup(prefix ? prefix : "", -1);
    return intern_printf("%s" OPTIONS_VARIABLE, upper);
}

static void set_option(struct remedy *remedy, const struct symptoms *symptoms, const char *option)
{
    remedy_set_in_list(remedy, options_variable(symptoms), ",", option);
}

/* As jemalloc had it, or else as the environment sets it. */
static int64_t option(const struct symptoms *symptoms, const char *key, int64_t fallback)
{
    struct allocator asked = {.settings =
                                  lines_value(symptoms->environment, options_variable(symptoms))};
    return allocator_setting(&symptoms->allocator, key, allocator_setting(&asked, key, fallback));
}

static void infer_limits(struct symptoms *symptoms)
{
    struct allocator *allocator = &symptoms->allocator;

    if (!allocator->arena_limit)
        allocator->arena_limit = (uint32_t)CLAMP(option(symptoms, "narenas", 0), 0, UINT32_MAX);
    if (!allocator->arena_default)
        allocator->arena_default = symptoms->cpus > 1 ? ARENAS_PER_CPU * symptoms->cpus : 1;
}

/* All threads share one arena for blocks of this size or more, and it purges them at once. */
static uint64_t oversize_bytes(const struct symptoms *symptoms)
{
    const char *version = symptoms->allocator.version;
    int64_t bytes = option(symptoms, "oversize_threshold", OVERSIZE_DEFAULT_BYTES);
    return bytes > 0 && (!version || version_at_least(version, "5.2")) ? (uint64_t)bytes
                                                                       : UINT64_MAX;
}

static enum arena_kind arena_kind(const struct symptoms *symptoms, uint32_t arena)
{
    uint32_t limit = symptoms->allocator.arena_limit;

    if (!limit || arena < limit)
        return ARENA_AUTOMATIC;
    return arena == limit && oversize_bytes(symptoms) != UINT64_MAX ? ARENA_OVERSIZE : ARENA_MANUAL;
}

static void advise_more_arenas(struct remedy *remedy, const struct symptoms *symptoms,
                               unsigned arenas)
{
    set_option(remedy, symptoms, intern_printf("narenas:%u", arenas));
    if (strstr(remedy_value(remedy, options_variable(symptoms)), "percpu_arena"))
        set_option(remedy, symptoms, "percpu_arena:disabled");
    remedy_try(remedy, ".", MEMORY_OF_MORE_ARENAS);
}

static void set_cache_max(struct remedy *remedy, const struct symptoms *symptoms, uint64_t bytes)
{
    if (version_at_least(symptoms->allocator.version, "5.3"))
        set_option(remedy, symptoms, intern_printf("tcache_max:%" PRIu64, bytes));
    else
        set_option(remedy, symptoms, intern_printf("lg_tcache_max:%u", g_bit_storage(bytes - 1)));
}

static bool can_cache(const struct symptoms *symptoms)
{
    const char *version = symptoms->allocator.version;
    uint64_t limit = version_at_least(version, "5.3.1") ? CACHE_DEFAULT_BYTES : CACHE_LIMIT_BYTES;
    return version && symptoms->uncached_bytes && symptoms->uncached_bytes <= limit;
}

static void advise_larger_blocks_cached(struct remedy *remedy, const struct symptoms *symptoms)
{
    if (symptoms->uncached_bytes > oversize_bytes(symptoms)) {
        set_option(remedy, symptoms, NO_OVERSIZE_OPTION);
        remedy_try(remedy, ", so that threads no longer share one arena for them.",
                   "Each arena keeps its large free blocks for some seconds.");
    } else if (can_cache(symptoms)) {
        set_cache_max(remedy, symptoms, symptoms->uncached_bytes);
        remedy_try(remedy, ".", "Each thread keeps up to 20 free blocks of each size up to that.");
    }
}

static void advise_more_blocks_cached(struct remedy *remedy, const struct symptoms *symptoms)
{
    if (option(symptoms, "tcache", true))
        return;
    set_option(remedy, symptoms, "tcache:true");
    remedy_try(remedy, ": the thread caches are turned off.",
               "Each thread keeps up to a few MiB of free blocks.");
}

/* The size of a freed block is known only if its free also waited for a lock. */
static uint64_t least_block_bytes(const struct stack *calls)
{
    uint64_t bytes = returned_bytes_per_call(calls);

    array_for_each(const struct size_range, sizes, calls->size_classes)
        bytes = MAX(bytes, sizes->known ? sizes->min : 0);
    return bytes;
}

/* From 5.3.1 a block may be given back in several calls, each smaller than the threshold. */
static bool may_be_oversize(const struct symptoms *symptoms, uint64_t least_bytes)
{
    const char *version = symptoms->allocator.version;
    unsigned calls = !version || version_at_least(version, "5.3.1") ? CALLS_PER_BLOCK_MAX : 1;
    return least_bytes >= oversize_bytes(symptoms) / calls;
}

static void advise_keeping_memory(struct remedy *remedy, const struct symptoms *symptoms)
{
    const struct stack *first = symptoms->returns->pdata[0];
    int64_t decay_ms = option(symptoms, "dirty_decay_ms", DECAY_DEFAULT_MS);
    uint64_t block_bytes = 0;
    bool at_exit = false;

    if (operation_flags(first->operation_id) & OPERATION_MAINTAINS || decay_ms < 0)
        return;
    ptr_array_for_each(const struct stack, calls, symptoms->returns) {
        block_bytes = MAX(block_bytes, least_block_bytes(calls));
        at_exit |= calls->operation_id == OP_THREAD_EXIT;
    }
    if (may_be_oversize(symptoms, block_bytes))
        set_option(remedy, symptoms, NO_OVERSIZE_OPTION);
    /* Without that thread, an arena is purged whole when its last thread ends. */
    bool needs_background = at_exit && !option(symptoms, "background_thread", false);
    if (needs_background)
        set_option(remedy, symptoms, BACKGROUND_OPTION);
    bool is_explained = needs_background || block_bytes >= oversize_bytes(symptoms);
    if (decay_ms < DECAY_DEFAULT_MS || (!is_explained && decay_ms < DECAY_LONG_MS))
        set_option(remedy, symptoms,
                   intern_printf("dirty_decay_ms:%d",
                                 decay_ms < DECAY_DEFAULT_MS ? DECAY_DEFAULT_MS : DECAY_LONG_MS));
    if (*remedy->settings)
        remedy_try(remedy,
                   ", so that freed pages are kept until they have gone unused for a while.",
                   "Freed pages stay resident for up to the decay time.");
}

static void add_larger_cache(GArray *remedies, const struct symptoms *symptoms)
{
    if (!symptoms->cached_sizes_wait && !can_cache(symptoms))
        return;

    struct remedy *remedy = remedy_add(remedies, symptoms, "larger thread cache");
    set_option(remedy, symptoms, "tcache:true");
    set_cache_max(remedy, symptoms,
                  MAX(can_cache(symptoms) ? symptoms->uncached_bytes : 0, CACHE_DEFAULT_BYTES));
    if (version_at_least(symptoms->allocator.version, "5.3")) {
        set_option(remedy, symptoms, "tcache_nslots_small_min:200");
        set_option(remedy, symptoms, "tcache_nslots_small_max:1024");
    }
}

static void add_remedies(GArray *remedies, const struct symptoms *symptoms)
{
    unsigned arenas = symptoms_arenas_wanted(symptoms);
    if (arenas)
        advise_more_arenas(remedy_add(remedies, symptoms, "more arenas"), symptoms, arenas);
    add_larger_cache(remedies, symptoms);
    if (version_at_least(symptoms->allocator.version, "5.2"))
        set_option(remedy_add(remedies, symptoms, "sharded bins"), symptoms,
                   "bin_shards:1-14336:8");
    if (symptoms->uncached_bytes >= oversize_bytes(symptoms))
        set_option(remedy_add(remedies, symptoms, "no oversize arena"), symptoms,
                   NO_OVERSIZE_OPTION);
    if (symptoms->returns->len && !option(symptoms, "background_thread", false))
        set_option(remedy_add(remedies, symptoms, "background purging"), symptoms,
                   BACKGROUND_OPTION);
}

static void restore_defaults(struct remedy *remedy)
{
    if (g_getenv(OPTIONS_VARIABLE))
        remedy_set(remedy, OPTIONS_VARIABLE, "");
}

/* Private functions start with "je_", after any namespace that the build chose. Returns the rest of
 * the name, or NULL if it does not start like that. */
static const char *private_name(const char *function, const char *prefix)
{
    const char *const namespaces[] = {NULL, "_rjem_", prefix};
    for (size_t i = 0; i < G_N_ELEMENTS(namespaces); i++) {
        const char *rest = without_prefix(namespaces[i], function);
        if (g_str_has_prefix(rest, "je_"))
            return without_prefix("je_", rest);
    }
    return NULL;
}

static bool is_source_file(const char *file)
{
    return file &&
           (strstr(file, "/jemalloc/internal/") || g_str_has_suffix(file, "/src/jemalloc.c"));
}

static unsigned frame_operation(const char *function, const char *file, const char *prefix)
{
    static const struct internal_function functions[] = {
        {"malloc_default", OP_MALLOC},
        {"free_default", OP_FREE},
        {"sdallocx_default", OP_SDALLOCX},
        {"do_rallocx", OP_REALLOC},
        {"background_thread_entry", OP_BACKGROUND},
        {"tsd_cleanup", OP_THREAD_EXIT},
        {"tsd_cleanup_wrapper", OP_THREAD_EXIT},
        {"jemalloc_prefork", OP_FORK},
        {"jemalloc_postfork_parent", OP_FORK},
        /* Redis's copy adds these. */
        {"malloc_with_usize", OP_MALLOC},
        {"calloc_with_usize", OP_CALLOC},
        {"realloc_with_usize", OP_REALLOC},
        {"free_with_usize", OP_FREE},
        {0},
    };
    const char *private = private_name(function, prefix);
    unsigned operation = internal_function_operation(functions, private ? private : function);

    if (operation != OP_NONE)
        return operation;
    if (strstr(function, "fallback_impl<") || strstr(function, "fallbackNewImpl<"))
        return OP_NEW;
    if (private || g_str_has_suffix(function, "malloc_mutex_lock_slow") || is_source_file(file))
        return OP_INTERNAL;
    return OP_NONE;
}

const struct allocator_descriptor jemalloc_descriptor = {
    .name = "jemalloc",
    .supports_release_stack = true,
    .sonames = {"libjemalloc.so.2"},
    .package = "libjemalloc2",
    .advise_more_arenas = advise_more_arenas,
    .advise_larger_blocks_cached = advise_larger_blocks_cached,
    .advise_more_blocks_cached = advise_more_blocks_cached,
    .advise_keeping_memory = advise_keeping_memory,
    .infer_limits = infer_limits,
    .arena_kind = arena_kind,
    .add_remedies = add_remedies,
    .restore_defaults = restore_defaults,
    .marker_symbol = "malloc_conf", /* a variable that the linker never discards */
    .frame_operation = frame_operation,
};
