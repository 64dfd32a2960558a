/* glibc's malloc. */
#include <inttypes.h>
#include <unistd.h>

#include "collector/common/glibc_malloc.h"
#include "report/allocators/allocators.h"

#define TUNABLES_VARIABLE "GLIBC_TUNABLES"
#define TUNABLE_PREFIX "glibc.malloc."

enum {
    CACHE_SLACK_BYTES = 16, /* 2.42 compares its limit with more than the size asked for */
    CACHE_DEFAULT_COUNT = 7,
};

/* The tunable overrides the variable, and the parameter of mallopt() overrides both. */
struct setting {
    const char *tunable, *variable, *parameter;
};

static const struct setting arena_max = {"arena_max", "MALLOC_ARENA_MAX", "M_ARENA_MAX"};
static const struct setting mmap_threshold = {"mmap_threshold", "MALLOC_MMAP_THRESHOLD_",
                                              "M_MMAP_THRESHOLD"};
static const struct setting trim_threshold = {"trim_threshold", "MALLOC_TRIM_THRESHOLD_",
                                              "M_TRIM_THRESHOLD"};
static const struct setting top_pad = {"top_pad", "MALLOC_TOP_PAD_", "M_TOP_PAD"};

static void set_tunable(struct remedy *remedy, const char *name, uint64_t value)
{
    remedy_set_in_list(remedy, TUNABLES_VARIABLE, ":",
                       intern_printf(TUNABLE_PREFIX "%s=%" PRIu64, name, value));
}

static bool has_tunable(const struct remedy *remedy, const char *name)
{
    return strstr(remedy_value(remedy, TUNABLES_VARIABLE),
                  intern_printf(TUNABLE_PREFIX "%s=", name));
}

static void set(struct remedy *remedy, const struct setting *setting, uint64_t value)
{
    remedy_set(remedy, setting->variable, intern_printf("%" PRIu64, value));
    if (has_tunable(remedy, setting->tunable))
        set_tunable(remedy, setting->tunable, value);
}

static bool is_set_by_mallopt(const struct symptoms *symptoms, const char *tunable)
{
    return allocator_setting(&symptoms->allocator, intern_printf("%s_by_mallopt", tunable), false);
}

static void advise_more_arenas(struct remedy *remedy, const struct symptoms *symptoms,
                               unsigned arenas)
{
    const char *remark = arenas == symptoms->allocator.arena_default ? " (the default)" : "";

    if (symptoms->allocator.limit_set_by_mallopt) {
        remedy->advice =
            intern_printf("Try %s=%u%s, without the call to mallopt(), which overrides it.",
                          arena_max.variable, arenas, remark);
        remedy->memory = intern_string(MEMORY_OF_MORE_ARENAS);
        return;
    }
    set(remedy, &arena_max, arenas);
    remedy_try(remedy, intern_printf("%s.", remark), MEMORY_OF_MORE_ARENAS);
}

static void advise_larger_blocks_cached(struct remedy *remedy, const struct symptoms *symptoms)
{
    const char *version = symptoms->allocator.version;
    uint64_t limit = version_at_least(version, GLIBC_WITH_LARGE_CACHE) ? GLIBC_CACHE_LIMIT_BYTES
                                                                       : GLIBC_CACHE_DEFAULT_BYTES;

    if (!symptoms->uncached_bytes || symptoms->uncached_bytes > limit)
        return;
    set_tunable(remedy, "tcache_max", MIN(symptoms->uncached_bytes + CACHE_SLACK_BYTES, limit));
    remedy_try(remedy,
               version_at_least(version, "2.43")
                   ? ", if the same sizes recur: a large block is reused only for its own size."
                   : ".",
               "Each thread keeps a few free blocks of each size up to that.");
}

static void advise_more_blocks_cached(struct remedy *remedy, const struct symptoms *symptoms)
{
    if (allocator_setting(&symptoms->allocator, "tcache_count", CACHE_DEFAULT_COUNT) >=
        CACHE_DEFAULT_COUNT)
        return;
    set_tunable(remedy, "tcache_count", CACHE_DEFAULT_COUNT);
    remedy_try(remedy, ": the thread caches are set below their default.",
               "Each thread keeps up to 250 KiB of free blocks.");
}

static bool deletes_heaps(const struct stack *calls)
{
    return calls->call == intern_string("munmap") &&
           calls->returned_bytes == calls->count * GLIBC_HEAP_BYTES;
}

static enum finding_kind return_kind(const struct stack *calls)
{
    bool unmaps = calls->call == intern_string("munmap") || calls->call == intern_string("mremap");
    return unmaps && !deletes_heaps(calls) ? FINDING_MMAP_PER_BLOCK : FINDING_HEAP_TRIMMING;
}

static bool uses_main_arena(const struct symptoms *symptoms, const struct stack *stack)
{
    ptr_array_for_each(const struct frame, frame, stack->frames)
        if (g_str_has_prefix(frame->label, "__libc_start_main"))
            return true;
    return symptoms->allocator.arena_limit == 1;
}

/* The largest that has an effect. Before 2.35 a larger one is ignored. */
static uint64_t mmap_threshold_limit(const struct symptoms *symptoms, const struct stack *calls)
{
    if (!version_at_least(symptoms->allocator.version, "2.35"))
        return GLIBC_HEAP_BYTES / 2;
    return uses_main_arena(symptoms, calls) ? UINT64_MAX : GLIBC_HEAP_BYTES;
}

/* Returns false if the program has set it lower. */
static bool raise_to(struct remedy *remedy, const struct symptoms *symptoms,
                     const struct setting *setting, uint64_t value)
{
    int64_t present = allocator_setting(&symptoms->allocator, setting->tunable, 0);

    if ((uint64_t)present >= value)
        return true;
    if (!is_set_by_mallopt(symptoms, setting->tunable)) {
        set(remedy, setting, value);
        return true;
    }
    remedy_clear(remedy);
    *remedy = remedy_new(remedy->name, remedy->environment);
    remedy->advice =
        intern_printf("The program sets %s with mallopt(), which overrides the "
                      "environment: raise it to %" PRIu64 " there, or remove that call.",
                      setting->parameter, value);
    remedy->memory = intern_string(MEMORY_OF_KEEPING);
    return false;
}

/* Setting any one of these stops glibc from raising the two thresholds by itself, so both
 * are set. */
static void advise_keeping_memory(struct remedy *remedy, const struct symptoms *symptoms)
{
    uint64_t mapped = GLIBC_HEAP_BYTES / 2,
             kept = MAX(GLIBC_HEAP_BYTES, symptoms->peak_resident_bytes);
    bool needs_heaps = symptoms->threads > 1 && symptoms->peak_resident_bytes > GLIBC_HEAP_BYTES;

    for (guint i = 0; i < symptoms->returns->len; i++) {
        const struct stack *calls = symptoms->returns->pdata[i];
        uint64_t bytes = returned_bytes_per_call(calls);
        if (!i && operation_flags(calls->operation_id) & OPERATION_MAINTAINS)
            return;
        needs_heaps |= deletes_heaps(calls);
        kept = MAX(kept, deletes_heaps(calls) ? 0 : 2 * bytes);
        if (return_kind(calls) != FINDING_MMAP_PER_BLOCK)
            continue;
        /* The mean is below the largest. */
        uint64_t limit = mmap_threshold_limit(symptoms, calls);
        if (bytes < limit)
            mapped = MAX(mapped, MIN(power_of_two_from(2 * bytes), limit));
        else if (!i)
            return;
    }

    /* Whatever the threshold, a heap that has become empty is unmapped, unless top_pad needs it. */
    if (raise_to(remedy, symptoms, &mmap_threshold, mapped) &&
        raise_to(remedy, symptoms, &trim_threshold, power_of_two_from(kept)) &&
        raise_to(remedy, symptoms, &top_pad, needs_heaps ? GLIBC_HEAP_BYTES : 0) &&
        *remedy->settings)
        remedy_try(remedy, ", so that freed memory is kept for the next blocks.",
                   MEMORY_OF_KEEPING);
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
    if (version_at_least(allocator->version, "2.31") && !is_set_by_mallopt(symptoms, "mxfast")) {
        set_tunable(remedy, "mxfast", 0);
        remedy_try(remedy, ", so that each block is merged as it is freed.",
                   "It costs no memory, but more frees of small blocks take the lock.");
    }
    return "most likely merging all the small freed blocks that glibc had set aside in its "
           "fastbins";
}

static void add_remedies(GArray *remedies, const struct symptoms *symptoms)
{
    unsigned arenas = symptoms_arenas_wanted(symptoms);
    if (arenas)
        set(remedy_add(remedies, symptoms, "more arenas"), &arena_max, arenas);

    struct remedy *cache = remedy_add(remedies, symptoms, "larger thread cache");
    advise_larger_blocks_cached(cache, symptoms);
    if (symptoms->cached_sizes_wait || *cache->settings)
        set_tunable(cache, "tcache_count", 1024);

    /* Growing and shrinking the heap are system calls under the arena's lock. */
    struct remedy *heap = remedy_add(remedies, symptoms, "less trimming");
    set_tunable(heap, trim_threshold.tunable, 256 * MIB);
    set_tunable(heap, top_pad.tunable, 16 * MIB);
    set_tunable(heap, mmap_threshold.tunable, GLIBC_HEAP_BYTES / 2);
}

static void restore_defaults(struct remedy *remedy)
{
    if (*remedy_value(remedy, arena_max.variable) || has_tunable(remedy, arena_max.tunable))
        set(remedy, &arena_max, GLIBC_ARENAS_PER_CPU * (uint64_t)sysconf(_SC_NPROCESSORS_ONLN));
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
    .advise_larger_blocks_cached = advise_larger_blocks_cached,
    .advise_more_blocks_cached = advise_more_blocks_cached,
    .advise_keeping_memory = advise_keeping_memory,
    .return_kind = return_kind,
    .explain_hold = explain_hold,
    .add_remedies = add_remedies,
    .restore_defaults = restore_defaults,
    .alias_prefix = "__libc_",
    .frame_operation = frame_operation,
};
