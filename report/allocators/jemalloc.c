/* jemalloc, as a library or linked into the program. */
#include <inttypes.h>

#include "report/allocators/allocators.h"

#define OPTIONS_VARIABLE "MALLOC_CONF"

enum {
    ARENAS_PER_CPU = 4,
    CACHE_DEFAULT_BYTES = 32 << 10,
    CACHE_LIMIT_BYTES = 8 << 20, /* before 5.3.1 */
    CACHE_LIMIT_PAGES = 8,       /* since then */
    OVERSIZE_DEFAULT_BYTES = 8 << 20,
    CALLS_PER_BLOCK_MAX = 4, /* the mean has been seen at up to 2 */
    DECAY_DEFAULT_MS = 10000,
    DECAY_LONG_MS = 120000,
};

static const struct costly_setting costly_settings[] = {
    {"tcache", 0, 0, "true", COSTS_LOCKS, .effect = "turns the thread caches off"},
    {"junk", 1, 1, "false", COSTS_WORK, .effect = "fills each block with junk"},
    {"zero", 1, 1, "false", COSTS_WORK, .effect = "clears each block"},
    {"lg_prof_sample", 0, 16, "19", COSTS_WORK, .effect = "makes the profiler take many stacks"},
    {"dirty_decay_ms", 0, 100, "10000", COSTS_KERNEL, .effect = "purges freed pages soon"},
    {"retain", 0, 0, "true", COSTS_KERNEL, .effect = "unmaps the pages that are purged"},
    {0},
};

/* A jemalloc whose functions have a prefix reads a variable with the same prefix. */
static const char *options_variable(const struct symptoms *symptoms)
{
    const char *prefix = symptoms->allocator.prefix;
    g_autofree char *upper = g_ascii_strup(prefix ? prefix : "", -1);
    return intern_printf("%s" OPTIONS_VARIABLE, upper);
}

static void set(struct remedy *remedy, const struct symptoms *symptoms, const char *key,
                const char *value)
{
    const char *variable = options_variable(symptoms);

    remedy_set_in_list(remedy, variable, ",", intern_printf("%s:%s", key, value));
    if (strcmp(key, "narenas") == 0 && strstr(remedy_value(remedy, variable), "percpu_arena"))
        remedy_set_in_list(remedy, variable, ",", "percpu_arena:disabled");
    if (symptoms_setting(symptoms, intern_printf("%s_by_mallctl", key), INT64_MIN) != INT64_MIN)
        remedy_note_override(remedy, key, "mallctl", value);
}

/* All threads share one arena for blocks of this size or more, and it purges them at once. */
static uint64_t oversize_bytes(const struct symptoms *symptoms)
{
    const char *version = symptoms->allocator.version;
    int64_t bytes = symptoms_setting(symptoms, "oversize_threshold", OVERSIZE_DEFAULT_BYTES);
    return bytes > 0 && (!version || version_at_least(version, "5.2")) ? (uint64_t)bytes
                                                                       : UINT64_MAX;
}

/* The size of a freed block is known only if its free also waited for a lock. */
static uint64_t least_block_bytes(const struct stack *calls)
{
    uint64_t bytes = returned_bytes_per_call(calls);

    array_for_each(const struct size_range, sizes, calls->size_classes)
        bytes = MAX(bytes, sizes->known ? sizes->min : 0);
    return bytes;
}

/* What the library noted is what jemalloc had in force, and wins over the variable. */
static void infer_settings(struct symptoms *symptoms)
{
    struct allocator *allocator = &symptoms->allocator;
    uint32_t cpus = symptoms->process->cpus;

    if (!allocator->settings)
        allocator->settings = symptoms_variable(symptoms, options_variable(symptoms));
    int64_t decay_ms = symptoms_setting(symptoms, "dirty_decay_ms_by_mallctl", INT64_MIN);
    if (decay_ms != INT64_MIN)
        allocator->settings =
            intern_printf("%s,dirty_decay_ms:%" PRId64, allocator->settings, decay_ms);
    if (!allocator->arena_limit)
        allocator->arena_limit =
            (uint32_t)CLAMP(symptoms_setting(symptoms, "narenas", 0), 0, UINT32_MAX);
    if (!allocator->arena_default)
        allocator->arena_default = cpus > 1 ? ARENAS_PER_CPU * cpus : 1;
    symptoms->returns_by_design =
        symptoms->returns->len &&
        least_block_bytes(symptoms->returns->pdata[0]) >= oversize_bytes(symptoms);
    /* With the caches off, this is what they would take. */
    if (!symptoms_setting(symptoms, "tcache", true))
        allocator->thread_cache_max =
            (uint64_t)symptoms_setting(symptoms, "tcache_max", CACHE_DEFAULT_BYTES);
}

static enum arena_kind arena_kind(const struct symptoms *symptoms, uint32_t arena)
{
    uint32_t limit = symptoms->allocator.arena_limit;

    if (!limit || arena < limit)
        return ARENA_AUTOMATIC;
    return arena == limit && oversize_bytes(symptoms) != UINT64_MAX ? ARENA_OVERSIZE : ARENA_MANUAL;
}

/* Arena 0 is made before the option applies, and goes on purging such blocks at once unless one of
 * its decay times is endless. */
static void end_oversize_arena(struct remedy *remedy, const struct symptoms *symptoms)
{
    bool uses_arena_0 = symptoms->allocator.arena_limit == 1;

    ptr_array_for_each(const struct stack, calls, symptoms->returns)
        uses_arena_0 |= stack_is_of_main_thread(calls);
    if (oversize_bytes(symptoms) != UINT64_MAX)
        set(remedy, symptoms, "oversize_threshold", "0");
    if ((uses_arena_0 || oversize_bytes(symptoms) == UINT64_MAX) &&
        symptoms_setting(symptoms, "muzzy_decay_ms", 0) >= 0)
        set(remedy, symptoms, "muzzy_decay_ms", "-1");
}

static void set_cache_max(struct remedy *remedy, const struct symptoms *symptoms, uint64_t bytes)
{
    if (version_at_least(symptoms->allocator.version, "5.3"))
        remedy_change(remedy, symptoms, "tcache_max", bytes);
    else
        remedy_change(remedy, symptoms, "lg_tcache_max", g_bit_storage(bytes - 1));
    if (!symptoms_setting(symptoms, "tcache", true))
        set(remedy, symptoms, "tcache", "true");
}

static bool can_cache(const struct symptoms *symptoms)
{
    const char *version = symptoms->allocator.version;
    uint64_t limit = version_at_least(version, "5.3.1") ? CACHE_LIMIT_PAGES * symptoms->page_bytes
                                                        : CACHE_LIMIT_BYTES;
    return version && symptoms->uncached_bytes && symptoms->uncached_bytes <= limit;
}

static void advise_larger_blocks_cached(struct remedy *remedy, const struct symptoms *symptoms)
{
    if (symptoms->uncached_bytes > oversize_bytes(symptoms)) {
        end_oversize_arena(remedy, symptoms);
        remedy_try(remedy, ", so that threads no longer share one arena for them.",
                   "Each arena keeps its large free blocks for some seconds.");
    } else if (can_cache(symptoms)) {
        set_cache_max(remedy, symptoms, symptoms->uncached_bytes);
        remedy_try(remedy, ".", "Each thread keeps up to 20 free blocks of each size up to that.");
    }
}

static void advise_keeping_memory(struct remedy *remedy, const struct symptoms *symptoms)
{
    const char *version = symptoms->allocator.version;
    const struct stack *first = symptoms->returns->pdata[0];
    int64_t decay_ms = symptoms_setting(symptoms, "dirty_decay_ms", DECAY_DEFAULT_MS);
    uint64_t block_bytes = 0, large_bytes = oversize_bytes(symptoms);
    bool at_exit = false;

    if (operation_flags(first->operation_id) & OPERATION_MAINTAINS || decay_ms < 0)
        return;
    ptr_array_for_each(const struct stack, calls, symptoms->returns) {
        block_bytes = MAX(block_bytes, least_block_bytes(calls));
        at_exit |= calls->operation_id == OP_THREAD_EXIT;
    }
    if (large_bytes == UINT64_MAX && version_at_least(version, "5.3"))
        large_bytes = OVERSIZE_DEFAULT_BYTES;
    /* From 5.3.1 a block may be given back in several calls, each smaller than the threshold. */
    if (block_bytes >=
        large_bytes / (!version || version_at_least(version, "5.3.1") ? CALLS_PER_BLOCK_MAX : 1))
        end_oversize_arena(remedy, symptoms);
    /* Without that thread, an arena is purged whole when its last thread ends. */
    bool needs_background = at_exit && !symptoms_setting(symptoms, "background_thread", false);
    if (needs_background)
        set(remedy, symptoms, "background_thread", "true");
    if (decay_ms < DECAY_DEFAULT_MS)
        remedy_change(remedy, symptoms, "dirty_decay_ms", DECAY_DEFAULT_MS);
    else if (!needs_background && block_bytes < large_bytes && decay_ms < DECAY_LONG_MS)
        remedy_change(remedy, symptoms, "dirty_decay_ms", DECAY_LONG_MS);
    remedy_try(remedy, ", so that freed pages are kept until they have gone unused for a while.",
               strstr(remedy_value(remedy, options_variable(symptoms)), "muzzy_decay_ms:-1")
                   ? "Freed pages stay resident until the kernel is short of memory."
                   : "Freed pages stay resident for up to the decay time.");
}

/* Blocks of up to 14 KiB come from bins, which have a lock each. */
static void advise_more_locks(struct remedy *remedy, const struct symptoms *symptoms)
{
    if (!version_at_least(symptoms->allocator.version, "5.2") || !symptoms->cached_sizes_wait ||
        strstr(remedy_value(remedy, options_variable(symptoms)), "bin_shards"))
        return;
    set(remedy, symptoms, "bin_shards", "1-14336:8");
    remedy_try(remedy, ", which gives each size of small block eight locks.",
               "Each of those keeps free blocks of its own.");
}

static void add_larger_cache(GArray *remedies, const struct symptoms *symptoms)
{
    if (!symptoms->cached_sizes_wait && !can_cache(symptoms))
        return;

    struct remedy *remedy = remedy_add(remedies, symptoms, "larger thread cache");
    set_cache_max(remedy, symptoms,
                  MAX(can_cache(symptoms) ? symptoms->uncached_bytes : 0, CACHE_DEFAULT_BYTES));
    if (version_at_least(symptoms->allocator.version, "5.3")) {
        set(remedy, symptoms, "tcache_nslots_small_min", "200");
        set(remedy, symptoms, "tcache_nslots_small_max", "1024");
    }
}

static void add_remedies(GArray *remedies, const struct symptoms *symptoms)
{
    add_larger_cache(remedies, symptoms);
    if (symptoms->uncached_bytes >= oversize_bytes(symptoms))
        end_oversize_arena(remedy_add(remedies, symptoms, "no oversize arena"), symptoms);
    if (symptoms->returns->len && !symptoms_setting(symptoms, "background_thread", false))
        set(remedy_add(remedies, symptoms, "background purging"), symptoms, "background_thread",
            "true");
}

static void advise_huge_pages(struct remedy *remedy, const struct symptoms *symptoms)
{
    if (version_at_least(symptoms->allocator.version, "5.1") &&
        !strstr(remedy_value(remedy, options_variable(symptoms)), "thp:always"))
        remedy_try_huge_pages(remedy, symptoms, "thp", "always");
}

static void restore_defaults(struct remedy *remedy)
{
    if (*remedy_value(remedy, OPTIONS_VARIABLE))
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
    .set = set,
    .arenas_key = "narenas",
    .costly_settings = costly_settings,
    .variable_prefix = OPTIONS_VARIABLE,
    .advise_huge_pages = advise_huge_pages,
    .advise_more_locks = advise_more_locks,
    .advise_larger_blocks_cached = advise_larger_blocks_cached,
    .advise_keeping_memory = advise_keeping_memory,
    .infer_settings = infer_settings,
    .arena_kind = arena_kind,
    .add_remedies = add_remedies,
    .restore_defaults = restore_defaults,
    .marker_symbol = "malloc_conf", /* a variable that the linker never discards */
    .frame_operation = frame_operation,
};
