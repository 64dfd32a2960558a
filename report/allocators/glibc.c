/* glibc's malloc. */
#include <unistd.h>

#include "collector/common/glibc_malloc.h"
#include "report/allocators/allocators.h"

#define TUNABLES_VARIABLE "GLIBC_TUNABLES"
#define TUNABLE_PREFIX "glibc.malloc."
#define SYSTEM_TUNABLES "/etc/tunables.conf"

enum {
    CACHE_SLACK_BYTES = 16, /* 2.42 compares its limit with more than the size asked for */
    MMAP_DEFAULT_BYTES = 128 << 10,
};

static const struct costly_setting costly_settings[] = {
    {"perturb", 1, 255, "0", COSTS_WORK, .effect = "fills each block as it is allocated and freed"},
    /* From 2.34 that needs libc_malloc_debug.so, which is an allocator of its own. */
    {"check", 1, 3, "0", COSTS_LOCKS, "checks each block under one lock", .before = "2.34"},
    {"tcache_count", 0, 3, "7", COSTS_LOCKS, "shrinks the thread caches", .before = "2.43"},
    {"tcache_count", 0, 3, "16", COSTS_LOCKS, "shrinks the thread caches", .since = "2.43"},
    {0},
};

/* What follows the key in a line of the file that sets tunables for the whole system, or NULL. */
static const char *system_tunable(const struct symptoms *symptoms, const char *key)
{
    if (!version_at_least(symptoms->allocator.version, "2.44"))
        return NULL;
    g_auto(GStrv) parts =
        g_regex_split_simple(intern_printf("^[^#\n]*" TUNABLE_PREFIX "%s\\s*=", key),
                             symptoms_file(symptoms, SYSTEM_TUNABLES), G_REGEX_MULTILINE, 0);
    return g_strv_length(parts) > 1 ? intern_or_empty(parts[1]) : NULL;
}

static void infer_settings(struct symptoms *symptoms)
{
    struct allocator *allocator = &symptoms->allocator;
    const char *arenas = system_tunable(symptoms, "arena_max");

    if (arenas && allocator->arena_limit == allocator->arena_default)
        allocator->arena_limit = (uint32_t)g_ascii_strtoull(arenas, NULL, 0);
    for (const struct costly_setting *each = costly_settings; each->key; each++) {
        const char *value = system_tunable(symptoms, each->key);
        if (value)
            symptoms_assume(symptoms, each->key, g_ascii_strtoll(value, NULL, 0));
    }
    if (allocator->limit_set_by_mallopt)
        symptoms_assume(symptoms, "arena_max_by_mallopt", true);
}

/* A tunable overrides the variable of the same name, and mallopt() overrides both. */
static void set(struct remedy *remedy, const struct symptoms *symptoms, const char *key,
                const char *value)
{
    static const char *const with_variable[] = {
        "arena_max", "mmap_threshold", "trim_threshold", "top_pad", "perturb", "check", NULL};
    g_autofree char *upper = g_ascii_strup(key, -1);
    const char *variable = intern_printf("MALLOC_%s%s", upper, strcmp(key, "arena_max") ? "_" : "");
    const char *tunable = intern_printf(TUNABLE_PREFIX "%s=", key);
    bool has_variable = g_strv_contains(with_variable, key);

    if (has_variable)
        remedy_set(remedy, variable, value);
    if (!has_variable || strstr(remedy_value(remedy, TUNABLES_VARIABLE), tunable))
        remedy_set_in_list(remedy, TUNABLES_VARIABLE, ":", intern_printf("%s%s", tunable, value));
    if (!symptoms)
        return;
    if (system_tunable(symptoms, key))
        remedy->override =
            intern_printf(SYSTEM_TUNABLES " sets this, and may forbid overriding it: "
                                          "put %s%s there, and run ldconfig.",
                          tunable, value);
    /* It takes an int. */
    if (symptoms_setting(symptoms, intern_printf("%s_by_mallopt", key), false))
        remedy_note_override(
            remedy, intern_printf("M_%s", upper), "mallopt",
            intern_printf("%d", (int)MIN(g_ascii_strtoull(value, NULL, 10), INT_MAX)));
}

static void advise_larger_blocks_cached(struct remedy *remedy, const struct symptoms *symptoms)
{
    const char *version = symptoms->allocator.version;
    uint64_t limit = version_at_least(version, GLIBC_WITH_LARGE_CACHE) ? GLIBC_CACHE_LIMIT_BYTES
                                                                       : GLIBC_CACHE_DEFAULT_BYTES;

    if (!symptoms->uncached_bytes || symptoms->uncached_bytes > limit)
        return;
    remedy_change(remedy, symptoms, "tcache_max",
                  MIN(symptoms->uncached_bytes + CACHE_SLACK_BYTES, limit));
    remedy_try(remedy,
               version_at_least(version, "2.43")
                   ? ", if the same sizes recur: a large block is reused only for its own size."
                   : ".",
               "Each thread keeps a few free blocks of each size up to that.");
}

static void advise_huge_pages(struct remedy *remedy, const struct symptoms *symptoms)
{
    if (version_at_least(symptoms->allocator.version, "2.35") &&
        !symptoms_setting(symptoms, "hugetlb", 0))
        remedy_try_huge_pages(remedy, symptoms, "hugetlb", "1");
}

static bool deletes_heaps(const struct stack *calls)
{
    return calls->call == intern_string("munmap") &&
           calls->returned_bytes == calls->count * GLIBC_HEAP_BYTES;
}

/* Without an arena, glibc maps even the smallest block, whatever the threshold. */
static enum finding_kind return_kind(const struct symptoms *symptoms, const struct stack *calls)
{
    bool unmaps = calls->call == intern_string("munmap") || calls->call == intern_string("mremap");
    int64_t threshold =
        MIN(symptoms_setting(symptoms, "mmap_threshold", INT_MAX), MMAP_DEFAULT_BYTES);

    if (!unmaps || deletes_heaps(calls))
        return FINDING_HEAP_TRIMMING;
    return calls->call == intern_string("munmap") &&
                   returned_bytes_per_call(calls) < (uint64_t)threshold / 2
               ? FINDING_NO_ROOM_FOR_ARENAS
               : FINDING_MMAP_PER_BLOCK;
}

/* Setting any one of these stops glibc from raising the two thresholds by itself, so both are set.
 * Whatever the threshold, a heap that has become empty is unmapped, unless top_pad needs it. */
static void raise_thresholds(struct remedy *remedy, const struct symptoms *symptoms,
                             uint64_t mapped, uint64_t kept, uint64_t pad)
{
    const char *const keys[] = {"mmap_threshold", "trim_threshold", "top_pad"};
    const uint64_t values[] = {mapped, power_of_two_from(kept), pad};

    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        uint64_t present = (uint64_t)symptoms_setting(symptoms, keys[i], 0);
        if (present < values[i] && present != INT_MAX)
            remedy_change(remedy, symptoms, keys[i], values[i]);
    }
}

/* No secondary arena holds a block as large as its heap, and before 2.35 a threshold above half of
 * that is ignored. An aligned block doesn't fit the hole that one like it left, so a heap of those
 * would grow. */
static void advise_keeping_memory(struct remedy *remedy, const struct symptoms *symptoms)
{
    uint64_t limit =
        GLIBC_HEAP_BYTES / (version_at_least(symptoms->allocator.version, "2.35") ? 1 : 2);
    uint64_t mapped = GLIBC_HEAP_BYTES / 2,
             kept = MAX(GLIBC_HEAP_BYTES, symptoms->peak_resident_bytes);
    bool needs_heaps =
        symptoms->process->threads > 1 && symptoms->peak_resident_bytes > GLIBC_HEAP_BYTES;

    for (guint i = 0; i < symptoms->returns->len; i++) {
        const struct stack *calls = symptoms->returns->pdata[i];
        uint64_t bytes = returned_bytes_per_call(calls);
        if (!i && operation_flags(calls->operation_id) & OPERATION_MAINTAINS)
            return;
        needs_heaps |= deletes_heaps(calls);
        kept = MAX(kept, deletes_heaps(calls) ? 0 : 2 * bytes);
        if (return_kind(symptoms, calls) != FINDING_MMAP_PER_BLOCK)
            continue;
        if (bytes < limit && !symptoms->has_aligned_blocks) {
            /* The mean is below the largest. */
            mapped = MAX(mapped, MIN(power_of_two_from(2 * bytes), limit));
        } else if (!i) {
            if (bytes >= HUGE_PAGES_FROM_BYTES)
                advise_huge_pages(remedy, symptoms);
            return;
        }
    }
    raise_thresholds(remedy, symptoms, mapped, kept, needs_heaps ? GLIBC_HEAP_BYTES : 0);
    remedy_try(remedy, ", so that freed memory is kept for the next blocks.", MEMORY_OF_KEEPING);
}

/* Nothing else that malloc() or free() does under the lock has no bound. */
static const char *explain_hold(struct remedy *remedy, const struct symptoms *symptoms,
                                const struct stack *holder)
{
    const struct allocator *allocator = &symptoms->allocator;
    unsigned flags = operation_flags(holder->operation_id);

    if (holder->operation_id == OP_MALLOC_TRIM)
        return "merging free blocks and trimming the heap";
    if (flags & OPERATION_RESIZES)
        return "most likely copying the block";
    if (!(flags & (OPERATION_ALLOCATES | OPERATION_FREES)))
        return NULL;
    if (version_at_least(allocator->version, "2.43") || !allocator_setting(allocator, "mxfast", 1))
        return "most likely sorting the free blocks";
    if (version_at_least(allocator->version, "2.31")) {
        remedy_change(remedy, symptoms, "mxfast", 0);
        remedy_try(remedy, ", so that each block is merged as it is freed.",
                   "It costs no memory, but more frees of small blocks take the lock.");
    }
    return "most likely merging all the small freed blocks that glibc had set aside in its "
           "fastbins";
}

static void add_remedies(GArray *remedies, const struct symptoms *symptoms)
{
    struct remedy *cache = remedy_add(remedies, symptoms, "larger thread cache");
    advise_larger_blocks_cached(cache, symptoms);
    if (symptoms->cached_sizes_wait || *cache->settings)
        remedy_change(cache, symptoms, "tcache_count", 1024);

    /* Growing and shrinking the heap are system calls under the arena's lock. */
    raise_thresholds(remedy_add(remedies, symptoms, "less trimming"), symptoms,
                     GLIBC_HEAP_BYTES / 2, 256 * MIB, 16 * MIB);
}

static void restore_defaults(struct remedy *remedy)
{
    if (*remedy_value(remedy, "MALLOC_ARENA_MAX") ||
        strstr(remedy_value(remedy, TUNABLES_VARIABLE), "arena_max="))
        set(remedy, NULL, "arena_max",
            intern_printf("%ld", GLIBC_ARENAS_PER_CPU * sysconf(_SC_NPROCESSORS_ONLN)));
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
    .infer_settings = infer_settings,
    .set = set,
    .arenas_key = "arena_max",
    .costly_settings = costly_settings,
    .variable_prefix = "MALLOC_",
    .advise_huge_pages = advise_huge_pages,
    .advise_larger_blocks_cached = advise_larger_blocks_cached,
    .advise_keeping_memory = advise_keeping_memory,
    .return_kind = return_kind,
    .explain_hold = explain_hold,
    .add_remedies = add_remedies,
    .restore_defaults = restore_defaults,
    .alias_prefix = "__libc_",
    .frame_operation = frame_operation,
};
