/* jemalloc, as a library or linked into the program. */
#include <inttypes.h>
#include <string.h>

#include "report/allocators/descriptor.h"
#include "report/model/operation.h"

#define OPTIONS_VARIABLE "MALLOC_CONF"
#define BACKGROUND_OPTION "background_thread:true"

enum {
    CACHE_DEFAULT_BYTES = 32 << 10,
    CACHE_LIMIT_BYTES = 8 << 20, /* before 5.3.1; since then the default is taken as the limit */
    OVERSIZE_BYTES = 8 << 20,    /* all threads share one arena for blocks of this size or more */
};

/* The largest block that a thread's cache can be made to take. */
static uint64_t cache_limit(const char *version)
{
    return version_at_least(version, "5.3.1") ? CACHE_DEFAULT_BYTES : CACHE_LIMIT_BYTES;
}

/* A jemalloc whose functions have a prefix reads a variable with the same prefix. */
static const char *options_variable(const char *prefix)
{
    g_autofree char *upper = g_ascii_strup(prefix ? prefix : "", -1);
    return intern_printf("%s" OPTIONS_VARIABLE, upper);
}

static const char *cache_max_option(const char *version, uint64_t bytes)
{
    if (version_at_least(version, "5.3"))
        return intern_printf("tcache_max:%" PRIu64, bytes);
    return intern_printf("lg_tcache_max:%u", g_bit_storage(bytes - 1));
}

static const char *advise_more_arenas(const struct allocator *allocator, uint64_t arenas)
{
    return intern_printf("Try %s=narenas:%" PRIu64 "; more arenas use more memory.",
                         options_variable(allocator->prefix), arenas);
}

static const char *advise_larger_cache(const struct allocator *allocator, uint64_t block_bytes)
{
    if (!allocator->version || block_bytes > cache_limit(allocator->version))
        return NULL;
    return intern_printf("Try %s=%s.", options_variable(allocator->prefix),
                         cache_max_option(allocator->version, block_bytes));
}

static const char *advise_shorter_holds(const struct allocator *allocator, unsigned operation)
{
    if (operation != OP_FREE || !version_at_least(allocator->version, "5"))
        return NULL;
    return intern_printf("Try %s=" BACKGROUND_OPTION ", which moves purging out of free.",
                         options_variable(allocator->prefix));
}

static void set_option(struct remedy *remedy, const struct symptoms *symptoms, const char *option)
{
    remedy_set_in_list(remedy, options_variable(symptoms->prefix), ",", option);
}

static void add_more_arenas(GArray *remedies, const struct symptoms *symptoms)
{
    unsigned arenas = symptoms_arenas_wanted(symptoms);
    if (!arenas)
        return;

    struct remedy *remedy = remedy_add(remedies, "more arenas");
    set_option(remedy, symptoms, intern_printf("narenas:%u", arenas));
    if (strstr(remedy_value(remedy, options_variable(symptoms->prefix)), "percpu_arena"))
        set_option(remedy, symptoms, "percpu_arena:disabled");
}

static void add_larger_cache(GArray *remedies, const struct symptoms *symptoms)
{
    bool can_widen =
        symptoms->uncached_bytes && symptoms->uncached_bytes <= cache_limit(symptoms->version);
    if (!symptoms->cached_sizes_wait && !can_widen)
        return;

    struct remedy *remedy = remedy_add(remedies, "larger thread cache");
    uint64_t bytes = MAX(can_widen ? symptoms->uncached_bytes : 0, CACHE_DEFAULT_BYTES);
    set_option(remedy, symptoms, "tcache:true");
    set_option(remedy, symptoms, cache_max_option(symptoms->version, bytes));
    if (version_at_least(symptoms->version, "5.3")) {
        set_option(remedy, symptoms, "tcache_nslots_small_min:200");
        set_option(remedy, symptoms, "tcache_nslots_small_max:1024");
    }
}

static void add_remedies(GArray *remedies, const struct symptoms *symptoms)
{
    add_more_arenas(remedies, symptoms);
    add_larger_cache(remedies, symptoms);
    if (version_at_least(symptoms->version, "5.2"))
        set_option(remedy_add(remedies, "sharded bins"), symptoms, "bin_shards:1-14336:8");
    if (symptoms->uncached_bytes >= OVERSIZE_BYTES)
        set_option(remedy_add(remedies, "no oversize arena"), symptoms, "oversize_threshold:0");
    if (symptoms_include(symptoms, FINDING_LONG_HOLDER))
        set_option(remedy_add(remedies, "background purging"), symptoms, BACKGROUND_OPTION);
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
    .advise_larger_cache = advise_larger_cache,
    .advise_shorter_holds = advise_shorter_holds,
    .add_remedies = add_remedies,
    .restore_defaults = restore_defaults,
    .marker_symbol = "malloc_conf", /* a variable that the linker never discards */
    .frame_operation = frame_operation,
};
