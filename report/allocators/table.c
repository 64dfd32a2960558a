/* The allocators that heapjam knows. */
#include "report/allocators/allocators.h"

extern const struct allocator_descriptor jemalloc_descriptor, tcmalloc_descriptor,
    mimalloc_descriptor;

const struct allocator_descriptor *const known_allocators[] = {
    &glibc_descriptor,
    &musl_descriptor,
    &jemalloc_descriptor,
    &tcmalloc_descriptor,
    &mimalloc_descriptor,
    &(const struct allocator_descriptor){"tbbmalloc", .sonames = {"libtbbmalloc_proxy.so.2"},
                                         .package = "libtbbmalloc2",
                                         .variable_prefix = "TBB_MALLOC_"},
    /* Scudo has no usual soname. It is listed so that `tune` can take it out of LD_PRELOAD. */
    &(const struct allocator_descriptor){.name = "scudo", .variable_prefix = "SCUDO_OPTIONS"},
    NULL,
};

const struct allocator_descriptor *allocator_descriptor_named(const char *name)
{
    static const struct allocator_descriptor other = {.name = ""};

    for (size_t i = 0; known_allocators[i]; i++)
        if (strcmp(name, known_allocators[i]->name) == 0)
            return known_allocators[i];
    return &other;
}

const char *preloadable_allocator_names(void)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; known_allocators[i]; i++)
        if (known_allocators[i]->sonames[0])
            g_string_append_printf(names, "%s%s", names->len ? ", " : "",
                                   known_allocators[i]->name);
    return intern_string(names->str);
}

bool variable_configures_allocator(const char *variable)
{
    for (const struct allocator_descriptor *const *each = known_allocators; *each; each++)
        if ((*each)->variable_prefix && g_str_has_prefix(variable, (*each)->variable_prefix))
            return true;
    return g_str_has_suffix(variable, "_MALLOC_CONF");
}
