/* glibc's malloc. */
#include <inttypes.h>
#include <string.h>

#include "report/allocators/descriptor.h"
#include "report/model/operation.h"

#define ARENA_MAX_VARIABLE "MALLOC_ARENA_MAX"
#define TUNABLES_VARIABLE "GLIBC_TUNABLES"
#define TUNABLE_PREFIX "glibc.malloc."

enum {
    DEFAULT_ARENAS_PER_CPU = 8,
    CACHE_DEFAULT_BYTES = 1032,
    CACHE_LIMIT_BYTES = 4 << 20, /* since 2.42; before that the default was also the limit */
};

/* The largest block that a thread's cache can be made to take. */
static uint64_t cache_limit(const char *version)
{
    return version_at_least(version, "2.42") ? CACHE_LIMIT_BYTES : CACHE_DEFAULT_BYTES;
}

static const char *advise_more_arenas(const struct allocator *allocator, uint64_t arenas)
{
    return intern_printf("Try " ARENA_MAX_VARIABLE "=%" PRIu64 "%s%s; more arenas use more memory.",
                         arenas, arenas == allocator->arena_default ? " (the default)" : "",
                         allocator->limit_set_by_mallopt ? ", without the call to mallopt()" : "");
}

static const char *advise_larger_cache(const struct allocator *allocator, uint64_t block_bytes)
{
    if (block_bytes > cache_limit(allocator->version))
        return NULL;
    return intern_printf("Try " TUNABLES_VARIABLE "=" TUNABLE_PREFIX "tcache_max=%" PRIu64 ".",
                         block_bytes);
}

static void set_tunable(struct remedy *remedy, const char *name, uint64_t value)
{
    remedy_set_in_list(remedy, TUNABLES_VARIABLE, ":",
                       intern_printf(TUNABLE_PREFIX "%s=%" PRIu64, name, value));
}

static bool has_arena_tunable(const struct remedy *remedy)
{
    return strstr(remedy_value(remedy, TUNABLES_VARIABLE), TUNABLE_PREFIX "arena_max");
}

static void set_arenas(struct remedy *remedy, unsigned arenas)
{
    remedy_set(remedy, ARENA_MAX_VARIABLE, intern_printf("%u", arenas));
    /* The tunable overrides the variable. */
    if (has_arena_tunable(remedy))
        set_tunable(remedy, "arena_max", arenas);
}

static void add_remedies(GArray *remedies, const struct symptoms *symptoms)
{
    unsigned arenas = symptoms_arenas_wanted(symptoms);
    if (arenas)
        set_arenas(remedy_add(remedies, "more arenas"), arenas);

    bool can_widen =
        symptoms->uncached_bytes && symptoms->uncached_bytes <= cache_limit(symptoms->version);
    if (symptoms->cached_sizes_wait || can_widen) {
        struct remedy *cache = remedy_add(remedies, "larger thread cache");
        set_tunable(cache, "tcache_count", 1024);
        if (can_widen)
            set_tunable(cache, "tcache_max", MAX(symptoms->uncached_bytes, CACHE_DEFAULT_BYTES));
    }

    /* Growing and shrinking the heap are system calls under the arena's lock. */
    if (symptoms_include(symptoms, FINDING_LONG_HOLDER) ||
        symptoms_include(symptoms, FINDING_ABOVE_THREAD_CACHE)) {
        struct remedy *heap = remedy_add(remedies, "less trimming");
        set_tunable(heap, "trim_threshold", 256 << 20);
        set_tunable(heap, "top_pad", 16 << 20);
        /* Setting either of those stops glibc from raising this one by itself. */
        set_tunable(heap, "mmap_threshold", 32 << 20);
    }
}

static void restore_defaults(struct remedy *remedy)
{
    if (g_getenv(ARENA_MAX_VARIABLE) || has_arena_tunable(remedy))
        set_arenas(remedy, DEFAULT_ARENAS_PER_CPU * g_get_num_processors());
}

static unsigned frame_operation(const char *function, G_GNUC_UNUSED const char *file,
                                G_GNUC_UNUSED const char *prefix)
{
    static const struct internal_function functions[] = {
        {"_int_malloc", OP_MALLOC},
        {"_int_free", OP_FREE},
        {"_int_realloc", OP_REALLOC},
        {"_mid_memalign", OP_MEMALIGN},
        {"__malloc_fork_lock_parent", OP_FORK},
        {"__malloc_fork_unlock_parent", OP_FORK},
        {"__malloc_arena_thread_freeres", OP_THREAD_EXIT},
        {"__libc_thread_freeres", OP_THREAD_EXIT},
        {0},
    };
    return internal_function_operation(functions, function);
}

const struct allocator_descriptor glibc_descriptor = {
    .name = "glibc",
    .is_libc = true,
    .supports_release_stack = true,
    .advise_more_arenas = advise_more_arenas,
    .advise_larger_cache = advise_larger_cache,
    .add_remedies = add_remedies,
    .restore_defaults = restore_defaults,
    .alias_prefix = "__libc_",
    .frame_operation = frame_operation,
};
