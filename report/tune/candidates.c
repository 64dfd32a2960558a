#include "report/tune/candidates.h"

#include <inttypes.h>
#include <string.h>

#include "report/launch/libraries.h"

#define GLIBC_TUNABLES "GLIBC_TUNABLES"
#define GLIBC_ARENA_MAX "glibc.malloc.arena_max"

enum {
    GLIBC_ARENAS_PER_CPU = 8,
    GLIBC_CACHE_DEFAULT = 1032,
    GLIBC_CACHE_LIMIT = 4 << 20,
    JEMALLOC_CACHE_DEFAULT = 32 << 10,
    JEMALLOC_OVERSIZE = 8 << 20, /* from here on all threads share one arena */
    ARENAS_MAX = 1024,
};

struct candidate *candidate_add(GPtrArray *candidates, const char *name)
{
    struct candidate *candidate = g_new0(struct candidate, 1);
    candidate->name = name;
    candidate->settings = g_new0(char *, 1);
    g_ptr_array_add(candidates, candidate);
    return candidate;
}

void candidate_free(void *candidate)
{
    g_strfreev(((struct candidate *)candidate)->settings);
    g_free(candidate);
}

char **candidate_environment(const struct candidate *candidate)
{
    char **environment = g_get_environ();
    if (g_getenv("LD_PRELOAD")) {
        g_autofree char *list = preload_list(NULL, environment, WITHOUT_HEAPJAM);
        environment = g_environ_setenv(environment, "LD_PRELOAD", list, TRUE);
    }
    for (char **setting = candidate->settings; *setting; setting++) {
        g_auto(GStrv) parts = g_strsplit(*setting, "=", 2);
        environment = g_environ_setenv(environment, parts[0], parts[1], TRUE);
    }
    return environment;
}

static void set(struct candidate *candidate, const char *name, const char *value)
{
    candidate->settings = g_environ_setenv(candidate->settings, name, value, TRUE);
}

static const char *value_of(const struct candidate *candidate, const char *name)
{
    const char *value = g_environ_getenv(candidate->settings, name);
    value = value ? value : g_getenv(name);
    return value ? value : "";
}

/* Sets "KEY=VALUE" or "KEY:VALUE" in a variable that holds a list of them, and keeps the others. */
static void set_in_list(struct candidate *candidate, const char *name, const char *separator,
                        const char *item)
{
    g_auto(GStrv) items = g_strsplit(value_of(candidate, name), separator, -1);
    g_autoptr(GString) list = g_string_new(NULL);
    for (char **old = items; *old; old++) {
        if (**old && strncmp(*old, item, strcspn(item, "=:") + 1) != 0)
            g_string_append_printf(list, "%s%s", *old, separator);
    }
    set(candidate, name, g_string_append(list, item)->str);
}

static void set_tunable(struct candidate *candidate, const char *name, uint64_t value)
{
    set_in_list(candidate, GLIBC_TUNABLES, ":",
                intern_printf("glibc.malloc.%s=%" PRIu64, name, value));
}

static void set_glibc_arenas(struct candidate *candidate, unsigned arenas)
{
    set(candidate, "MALLOC_ARENA_MAX", intern_printf("%u", arenas));
    /* The tunable overrules the variable. */
    if (strstr(value_of(candidate, GLIBC_TUNABLES), GLIBC_ARENA_MAX))
        set_tunable(candidate, "arena_max", arenas);
}

static bool version_from(const struct diagnosis *diagnosis, const char *version)
{
    return strverscmp(diagnosis->version, version) >= 0;
}

/* One for each thread, and no fewer than the default; or 0 if the limit is that high already. */
static unsigned arenas_wanted(const struct diagnosis *diagnosis)
{
    unsigned arenas = MIN(MAX(diagnosis->arena_default, diagnosis->threads), ARENAS_MAX);
    bool shared = diagnosis_found(diagnosis, "few-arenas") ||
                  (diagnosis->arena_limit && diagnosis->threads > diagnosis->arena_limit);
    return shared && arenas > diagnosis->arena_limit ? arenas : 0;
}

static void add_glibc_settings(GPtrArray *candidates, const struct diagnosis *diagnosis)
{
    if (arenas_wanted(diagnosis))
        set_glibc_arenas(candidate_add(candidates, "more arenas"), arenas_wanted(diagnosis));

    uint64_t limit = version_from(diagnosis, "2.42") ? GLIBC_CACHE_LIMIT : GLIBC_CACHE_DEFAULT;
    bool can_widen = diagnosis->uncached_bytes && diagnosis->uncached_bytes <= limit;
    if (diagnosis->cached_sizes_wait || can_widen) {
        struct candidate *cache = candidate_add(candidates, "larger thread cache");
        set_tunable(cache, "tcache_count", 1024);
        if (can_widen)
            set_tunable(cache, "tcache_max", MAX(diagnosis->uncached_bytes, GLIBC_CACHE_DEFAULT));
    }

    /* Growing and shrinking the heap are system calls under the arena's lock. */
    if (diagnosis_found(diagnosis, "long-holder") ||
        diagnosis_found(diagnosis, "above-thread-cache")) {
        struct candidate *heap = candidate_add(candidates, "less trimming");
        set_tunable(heap, "trim_threshold", 256 << 20);
        set_tunable(heap, "top_pad", 16 << 20);
        set_tunable(heap, "mmap_threshold", 32 << 20); /* either of those stops it adapting */
    }
}

static void set_jemalloc(struct candidate *candidate, const struct diagnosis *diagnosis,
                         const char *option)
{
    g_autofree char *prefix = g_ascii_strup(diagnosis->prefix, -1);
    set_in_list(candidate, intern_printf("%sMALLOC_CONF", prefix), ",", option);
}

static void add_jemalloc_cache(GPtrArray *candidates, const struct diagnosis *diagnosis)
{
    uint64_t limit = version_from(diagnosis, "5.3.1") ? JEMALLOC_CACHE_DEFAULT : JEMALLOC_OVERSIZE;
    bool can_widen = diagnosis->uncached_bytes && diagnosis->uncached_bytes <= limit;
    if (!diagnosis->cached_sizes_wait && !can_widen)
        return;

    struct candidate *cache = candidate_add(candidates, "larger thread cache");
    bool is_recent = version_from(diagnosis, "5.3");
    uint64_t bytes = MAX(can_widen ? diagnosis->uncached_bytes : 0, JEMALLOC_CACHE_DEFAULT);
    set_jemalloc(cache, diagnosis, "tcache:true");
    set_jemalloc(cache, diagnosis,
                 is_recent ? intern_printf("tcache_max:%" PRIu64, bytes)
                           : intern_printf("lg_tcache_max:%u", g_bit_storage(bytes - 1)));
    if (is_recent) {
        set_jemalloc(cache, diagnosis, "tcache_nslots_small_min:200");
        set_jemalloc(cache, diagnosis, "tcache_nslots_small_max:1024");
    }
}

static void add_jemalloc_settings(GPtrArray *candidates, const struct diagnosis *diagnosis)
{
    if (arenas_wanted(diagnosis)) {
        struct candidate *arenas = candidate_add(candidates, "more arenas");
        set_jemalloc(arenas, diagnosis, intern_printf("narenas:%u", arenas_wanted(diagnosis)));
        if (strstr(arenas->settings[0], "percpu_arena"))
            set_jemalloc(arenas, diagnosis, "percpu_arena:disabled");
    }
    add_jemalloc_cache(candidates, diagnosis);
    if (version_from(diagnosis, "5.2"))
        set_jemalloc(candidate_add(candidates, "sharded bins"), diagnosis, "bin_shards:1-14336:8");
    if (diagnosis->uncached_bytes >= JEMALLOC_OVERSIZE)
        set_jemalloc(candidate_add(candidates, "no oversize arena"), diagnosis,
                     "oversize_threshold:0");
    if (diagnosis_found(diagnosis, "long-holder"))
        set_jemalloc(candidate_add(candidates, "background purging"), diagnosis,
                     "background_thread:true");
}

static void add_tcmalloc_settings(GPtrArray *candidates)
{
    set(candidate_add(candidates, "larger thread cache"), "TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES",
        "1073741824");
}

static void set_preload(struct candidate *candidate, const char *first, enum preload_filter filter)
{
    g_auto(GStrv) environment = g_get_environ();
    g_autofree char *list = preload_list(first, environment, filter);
    set(candidate, "LD_PRELOAD", list);
}

static struct candidate *add_allocator(GPtrArray *candidates, const char *name, const char *library)
{
    struct candidate *candidate = candidate_add(candidates, name);
    candidate->allocator = name;
    set_preload(candidate, library, WITHOUT_HEAPJAM_OR_ALLOCATORS);
    return candidate;
}

static bool preloads_allocator(void)
{
    g_auto(GStrv) environment = g_get_environ();
    g_autofree char *with = preload_list(NULL, environment, WITHOUT_HEAPJAM);
    g_autofree char *without = preload_list(NULL, environment, WITHOUT_HEAPJAM_OR_ALLOCATORS);
    return strcmp(with, without) != 0;
}

/* Each gets its defaults: a setting that is lying about in the environment was not made for it. */
static void add_other_allocators(GPtrArray *candidates, const struct diagnosis *diagnosis)
{
    if (preloads_allocator() && !diagnosis_uses(diagnosis, "glibc")) {
        struct candidate *glibc = add_allocator(candidates, "glibc", NULL);
        if (g_getenv("MALLOC_ARENA_MAX") ||
            strstr(value_of(glibc, GLIBC_TUNABLES), GLIBC_ARENA_MAX))
            set_glibc_arenas(glibc, GLIBC_ARENAS_PER_CPU * g_get_num_processors());
    }
    for (const struct known_allocator *known = known_allocators; known->name; known++) {
        bool in_use = strcmp(diagnosis->allocator, known->name) == 0;
        g_autofree char *library = in_use ? NULL : library_allocator(known->name, NULL);
        if (!library)
            continue;
        struct candidate *candidate = add_allocator(candidates, known->name, library);
        if (known->variable && g_getenv(known->variable))
            set(candidate, known->variable, known->neutral_value);
    }
}

static void add_release_stack(GPtrArray *candidates)
{
    struct candidate *candidate = candidate_add(candidates, "release stack");
    g_autoptr(GError) error = NULL;
    g_autofree char *library = library_own(true, &error);
    if (!library || strpbrk(library, ":;$")) {
        candidate->standing = STANDING_UNUSABLE;
        candidate->problem =
            library ? "has a path that the loader's variables can't hold" : "is not installed";
        return;
    }

    candidate->release_stack = true;
    const char *name = library;
    if (!preload_can_name(library)) {
        /* Unlike LD_PRELOAD, the search path may hold spaces. */
        const char *search = g_getenv("LD_LIBRARY_PATH");
        g_autofree char *folder = g_path_get_dirname(library);
        g_autofree char *list = g_strjoin(":", folder, search && *search ? search : NULL, NULL);
        set(candidate, "LD_LIBRARY_PATH", list);
        name = strrchr(library, '/') + 1;
    }
    set_preload(candidate, name, WITHOUT_HEAPJAM);
    set(candidate, "HEAPJAM_QUIET", "1");
    set(candidate, "HEAPJAM_LOG", "off");
    if (g_getenv("HEAPJAM_CAPTURE"))
        set(candidate, "HEAPJAM_CAPTURE", "");
}

void candidates_choose(GPtrArray *candidates, const struct diagnosis *diagnosis)
{
    if (diagnosis_uses(diagnosis, "glibc"))
        add_glibc_settings(candidates, diagnosis);
    if (diagnosis_uses(diagnosis, "jemalloc"))
        add_jemalloc_settings(candidates, diagnosis);
    if (diagnosis_uses(diagnosis, "tcmalloc"))
        add_tcmalloc_settings(candidates);
    add_other_allocators(candidates, diagnosis);
    if (diagnosis_uses(diagnosis, "glibc") || diagnosis_uses(diagnosis, "jemalloc"))
        add_release_stack(candidates);
}
