/* gperftools' tcmalloc. Google's looks the same to the library, but has other settings. */
#include "report/allocators/allocators.h"

#include <inttypes.h>

#include "report/display/display.h"

#define CACHE_KEY "max_total_thread_cache_bytes"

enum {
    CACHE_DEFAULT_BYTES = 32 << 20, /* of all threads' caches together */
    CACHE_LARGER_BYTES = 1 << 30,
    CACHE_EACH_MAX_BYTES = 4 << 20, /* whatever the total */
    CACHE_LEAST_BYTES = 512 << 10,  /* a smaller total is raised to this */
};

static const struct costly_setting costly_settings[] = {
    {"aggressive_decommit", 1, 1, "false", COSTS_KERNEL,
     .effect = "gives freed pages back at once"},
    {"release_rate", 10, INT64_MAX, "1", COSTS_KERNEL, .effect = "gives freed pages back soon"},
    {"sample_parameter", 1, 64 << 10, "0", COSTS_WORK, .effect = "takes many stacks"},
    {"heapprofile", 1, 1, "", COSTS_WORK, .effect = "takes a stack in each call"},
    {0},
};

static const char *variable_of(const char *key)
{
    g_autofree char *upper = g_ascii_strup(key, -1);
    return intern_printf("%s%s", strcmp(key, "heapprofile") ? "TCMALLOC_" : "", upper);
}

/* Only gperftools tells its version. */
static void set(struct remedy *remedy, const struct symptoms *symptoms, const char *key,
                const char *value)
{
    if (symptoms->allocator.version)
        remedy_set(remedy, variable_of(key), value);
    if (symptoms_setting(symptoms, intern_printf("%s_by_program", key), false))
        remedy_note_override(remedy, key, "SetNumericProperty", value);
}

static int64_t variable_number(const struct symptoms *symptoms, const char *key)
{
    return g_ascii_strtoll(symptoms_variable(symptoms, variable_of(key)), NULL, 10);
}

/* A property that differs from its variable was set by the program, before heapjam saw the call. */
static void infer_settings(struct symptoms *symptoms)
{
    int64_t asked = variable_number(symptoms, CACHE_KEY);
    int64_t total =
        asked ? CLAMP(asked, CACHE_LEAST_BYTES, CACHE_LARGER_BYTES) : CACHE_DEFAULT_BYTES;

    if (symptoms_setting(symptoms, CACHE_KEY, total) != total)
        symptoms_assume(symptoms, CACHE_KEY "_by_program", true);
    if (symptoms_setting(symptoms, "aggressive_decommit", false) &&
        !*symptoms_variable(symptoms, variable_of("aggressive_decommit")))
        symptoms_assume(symptoms, "aggressive_decommit_by_program", true);
    symptoms_assume(symptoms, "heap_limit_mb", variable_number(symptoms, "heap_limit_mb"));
    symptoms_assume(
        symptoms, "release_rate",
        symptoms_setting(symptoms, "release_rate_milli",
                         1000 * MIN(variable_number(symptoms, "release_rate"), INT_MAX)) /
            1000);
}

/* Under a limit, memory that is kept or cached makes malloc() fail. */
static bool has_heap_limit(const struct symptoms *symptoms)
{
    return symptoms_setting(symptoms, "heap_limit_mb", 0) > 0;
}

static void advise_more_blocks_cached(struct remedy *remedy, const struct symptoms *symptoms)
{
    uint64_t wanted =
        MIN((uint64_t)symptoms->process->threads * CACHE_EACH_MAX_BYTES, CACHE_LARGER_BYTES);
    uint64_t total = (uint64_t)symptoms_setting(symptoms, CACHE_KEY, CACHE_DEFAULT_BYTES);

    /* A thread that only starts the others needs none, so a little more would win nothing. */
    if (total > wanted / 4 * 3 || has_heap_limit(symptoms))
        return;
    remedy_change(remedy, symptoms, CACHE_KEY, wanted);
    remedy_try(remedy,
               intern_printf(": the threads' caches now share %s.", words_bytes(total).text),
               intern_printf("The caches may hold %s more of free blocks.",
                             words_bytes(wanted - total).text));
}

static void advise_keeping_memory(struct remedy *remedy, const struct symptoms *symptoms)
{
    if (has_heap_limit(symptoms)) {
        remedy->override = intern_printf(
            "tcmalloc gives pages back to stay within %s=%" PRId64 ", and malloc would fail if it "
            "kept them. Try a higher limit, or none, if there is memory to spare.",
            variable_of("heap_limit_mb"), symptoms_setting(symptoms, "heap_limit_mb", 0));
    } else if (symptoms_setting(symptoms, "aggressive_decommit", false)) {
        set(remedy, symptoms, "aggressive_decommit", "false");
    } else if (!*symptoms_variable(symptoms, variable_of("disable_memory_release"))) {
        /* A lower release rate would stop neither the returns that come before the heap grows, nor
         * those that the program asks for. */
        set(remedy, symptoms, "disable_memory_release", "1");
    }
    remedy_try(remedy, ", so that freed pages are kept.",
               "Resident memory stays at its peak, and a fragmented heap grows further.");
}

static void add_remedies(GArray *remedies, const struct symptoms *symptoms)
{
    if (has_heap_limit(symptoms))
        return;
    if (symptoms_setting(symptoms, CACHE_KEY, 0) < CACHE_LARGER_BYTES)
        remedy_change(remedy_add(remedies, symptoms, "larger thread cache"), symptoms, CACHE_KEY,
                      CACHE_LARGER_BYTES);
    if (symptoms->returns->len && symptoms_setting(symptoms, "release_rate_milli", 1))
        remedy_change(remedy_add(remedies, symptoms, "no gradual release"), symptoms,
                      "release_rate", 0);
}

static void restore_defaults(struct remedy *remedy)
{
    if (*remedy_value(remedy, variable_of(CACHE_KEY)))
        remedy_set(remedy, variable_of(CACHE_KEY), intern_printf("%d", CACHE_DEFAULT_BYTES));
}

/* No wrapper comes before the functions of C++'s MallocExtension::instance(). */
static unsigned frame_operation(const char *function, G_GNUC_UNUSED const char *file,
                                G_GNUC_UNUSED const char *prefix)
{
    static const struct internal_function functions[] = {
        {"TCMallocImplementation::ReleaseToSystem(unsigned long)", OP_RELEASE_TO_SYSTEM},
        {"TCMallocImplementation::GetNumericProperty(char const*, unsigned long*)",
         OP_GET_NUMERIC_PROPERTY},
        {"TCMallocImplementation::GetStats(char*, int)", OP_MALLOC_STATS},
        {0},
    };
    return internal_function_operation(functions, function);
}

const struct allocator_descriptor tcmalloc_descriptor = {
    .name = "tcmalloc",
    .sonames = {"libtcmalloc_minimal.so.4", "libtcmalloc.so.4"},
    .package = "libtcmalloc-minimal4",
    .infer_settings = infer_settings,
    .set = set,
    .costly_settings = costly_settings,
    .variable_prefix = "TCMALLOC_",
    .advise_more_blocks_cached = advise_more_blocks_cached,
    .advise_keeping_memory = advise_keeping_memory,
    .add_remedies = add_remedies,
    .restore_defaults = restore_defaults,
    .alias_prefix = "tc_",
    .frame_operation = frame_operation,
};
