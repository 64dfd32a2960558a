/* The remedies that `tune` times. */
#include "report/tune/tune.h"

#include <string.h>

struct candidate *candidate_add(GPtrArray *candidates, const char *name)
{
    struct candidate *candidate = g_new0(struct candidate, 1);
    candidate->remedy = remedy_new(intern_string(name), NULL);
    g_ptr_array_add(candidates, candidate);
    return candidate;
}

void candidate_free(void *candidate)
{
    remedy_clear(&((struct candidate *)candidate)->remedy);
    g_strfreev(((struct candidate *)candidate)->unset);
    g_free(candidate);
}

char **own_environment(void)
{
    char **environment = g_get_environ();
    if (g_getenv("LD_PRELOAD")) {
        g_autofree char *list = preload_list(NULL, g_getenv("LD_PRELOAD"), WITHOUT_HEAPJAM);
        environment = g_environ_setenv(environment, "LD_PRELOAD", list, TRUE);
    }
    return environment;
}

char **candidate_environment(const struct candidate *candidate)
{
    char **environment = own_environment();

    for (char **name = candidate->unset; name && *name; name++)
        environment = g_environ_unsetenv(environment, *name);
    for (char **setting = candidate->remedy.settings; *setting; setting++) {
        g_auto(GStrv) parts = g_strsplit(*setting, "=", 2);
        environment = g_environ_setenv(environment, parts[0], parts[1], TRUE);
    }
    return environment;
}

static void add_settings(GPtrArray *candidates, const char *name, const char *lines)
{
    struct remedy *remedy = &candidate_add(candidates, name)->remedy;
    g_autofree char *without_last_newline = g_strndup(lines, strlen(lines) - 1);

    remedy_clear(remedy);
    remedy->settings = g_strsplit(without_last_newline, "\n", -1);
}

/* An empty variable is not the same as none: glibc would read it as 0. */
static void add_defaults(GPtrArray *candidates)
{
    g_auto(GStrv) variables = g_listenv();
    g_auto(GStrv) tunables = g_strsplit(intern_or_empty(g_getenv("GLIBC_TUNABLES")), ":", -1);
    g_autoptr(GStrvBuilder) unset = g_strv_builder_new();
    g_autoptr(GString) others = g_string_new(NULL);
    struct candidate *candidate = candidate_add(candidates, "default settings");
    bool tunes_malloc = false;

    for (char **variable = variables; *variable; variable++)
        if (variable_configures_allocator(*variable))
            g_strv_builder_add(unset, *variable);
    for (char **tunable = tunables; *tunable; tunable++) {
        tunes_malloc |= g_str_has_prefix(*tunable, "glibc.malloc.");
        if (!g_str_has_prefix(*tunable, "glibc.malloc."))
            g_string_append_printf(others, "%s%s", others->len ? ":" : "", *tunable);
    }
    if (tunes_malloc)
        remedy_set(&candidate->remedy, "GLIBC_TUNABLES", others->str);
    candidate->unset = g_strv_builder_end(unset);
    if (!*candidate->unset && !tunes_malloc)
        g_ptr_array_remove(candidates, candidate);
}

/* Adds a switch to another allocator, if the command can be made to use it and does not yet. */
static void add_switch(GPtrArray *candidates, const struct allocator_descriptor *allocator,
                       const struct diagnosis *diagnosis)
{
    g_autofree char *library = NULL;
    if (allocator->is_libc) {
        if (allocator != diagnosis->libc || !preload_has_allocator(g_getenv("LD_PRELOAD")) ||
            diagnosis_uses(diagnosis, allocator))
            return;
    } else {
        bool used_by_all = allocator_descriptor_named(diagnosis->allocator) == allocator;
        if (allocator->sonames[0] && !used_by_all)
            library = library_find_allocator(allocator->name, diagnosis->libc, NULL);
        if (!library)
            return;
    }

    struct candidate *candidate = candidate_add(candidates, allocator->name);
    candidate->allocator = allocator;
    remedy_switch(&candidate->remedy, allocator, library, g_getenv("LD_PRELOAD"));
}

static void add_release_stack(GPtrArray *candidates)
{
    struct candidate *candidate = candidate_add(candidates, "release stack");
    g_autoptr(GError) error = NULL;
    g_autofree char *library = library_find_own(true, &error);
    if (!library || strpbrk(library, ":;$")) {
        candidate->status = CANDIDATE_UNUSABLE;
        candidate->problem =
            library ? "has a path that the loader's variables can't hold" : "is not installed";
        return;
    }

    candidate->release_stack = true;
    const char *name = library;
    if (!preload_accepts_path(library)) {
        /* Unlike LD_PRELOAD, LD_LIBRARY_PATH may hold spaces. */
        const char *search = g_getenv("LD_LIBRARY_PATH");
        g_autofree char *folder = g_path_get_dirname(library);
        g_autofree char *list = g_strjoin(":", folder, search && *search ? search : NULL, NULL);
        remedy_set(&candidate->remedy, "LD_LIBRARY_PATH", list);
        name = strrchr(library, '/') + 1;
    }
    g_autofree char *preload = preload_list(name, g_getenv("LD_PRELOAD"), WITHOUT_HEAPJAM);
    remedy_set(&candidate->remedy, "LD_PRELOAD", preload);
    remedy_set(&candidate->remedy, VARIABLE_QUIET, "1");
    remedy_set(&candidate->remedy, VARIABLE_LOG, "off");
    if (g_getenv(VARIABLE_CAPTURE))
        remedy_set(&candidate->remedy, VARIABLE_CAPTURE, "");
}

void candidates_choose(GPtrArray *candidates, const struct diagnosis *diagnosis)
{
    bool release_stack_works = false;

    for (unsigned i = 0; i < diagnosis->remedy_count; i++)
        add_settings(candidates, diagnosis->remedies[i].name, diagnosis->remedies[i].settings);
    add_defaults(candidates);
    for (size_t i = 0; known_allocators[i]; i++) {
        add_switch(candidates, known_allocators[i], diagnosis);
        release_stack_works |= known_allocators[i]->supports_release_stack &&
                               diagnosis_uses(diagnosis, known_allocators[i]);
    }
    if (release_stack_works)
        add_release_stack(candidates);
}
