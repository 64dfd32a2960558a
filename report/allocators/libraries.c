/* What can go in LD_PRELOAD. */
#include "report/allocators/allocators.h"

#include <errno.h>
#include <gnu/lib-names.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "report/arch/arch.h"

#define PRELOAD_SEPARATORS " :"
#define OWN_PROGRAM "/proc/self/exe"

char *library_find_own(bool release_stack, GError **error)
{
    return library_find_named(release_stack ? "libheapjam-release-stack.so" : "libheapjam.so",
                              error);
}

char *library_find_named(const char *name, GError **error)
{
    g_autofree char *program = g_file_read_link(OWN_PROGRAM, error);
    if (!program)
        return NULL;
    g_autofree char *beside = g_path_get_dirname(program);
    g_autofree char *installed = g_canonicalize_filename(HEAPJAM_BINDIR_TO_LIBDIR, beside);

    const char *folders[] = {beside, installed};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *path = g_build_filename(folders[i], name, NULL);
        if (access(path, R_OK) == 0)
            return g_steal_pointer(&path);
    }
    set_error(error, "%s is neither in %s nor in %s. Install heapjam again", name, beside,
              installed);
    return NULL;
}

char *library_find_libunwind(void)
{
    char *bundled = HEAPJAM_BUNDLE ? library_find_named(HEAPJAM_BUNDLED_LIBUNWIND, NULL) : NULL;
    return bundled ? bundled : g_strdup(HEAPJAM_LIBUNWIND);
}

static const char *system_dynamic_linker(void)
{
    return access("/lib64/" LD_SO, X_OK) == 0 ? "/lib64/" LD_SO : "/lib/" LD_SO;
}

/* Asks the dynamic linker, as ldd(1) does, so that none of the library's code runs. */
static bool can_be_preloaded(const char *library, const struct allocator_descriptor *libc)
{
    g_autofree char *folder = g_path_get_dirname(library);
    /* Run in the library's folder, whose path may have characters that LD_PRELOAD can't hold. */
    g_autofree char *name =
        strchr(library, '/') ? g_strconcat(".", strrchr(library, '/'), NULL) : g_strdup(library);
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LD_PRELOAD", name, TRUE);
    /* Our library stands in for a program, as it suits every libc. */
    g_autofree char *stand_in = library_find_own(false, NULL);
    const char *command[] = {libc->loader ? libc->loader : system_dynamic_linker(), "--list",
                             stand_in, NULL};
    g_autofree char *listing = NULL;
    int status = 0;

    return g_spawn_sync(folder, (char **)command, environment, G_SPAWN_STDERR_TO_DEV_NULL, NULL,
                        NULL, &listing, NULL, &status, NULL) &&
           status == 0 && strstr(listing, name) && !strstr(listing, "=> not found");
}

const char *package_words(const struct allocator_descriptor *allocator,
                          const struct allocator_descriptor *libc)
{
    return libc->loader ? intern_printf("a build of %s for %s", allocator->name, libc->name)
                        : intern_printf("the package %s", allocator->package);
}

static char *find_known(const struct allocator_descriptor *allocator,
                        const struct allocator_descriptor *libc, GError **error)
{
    for (const char *const *soname = allocator->sonames; *soname; soname++) {
        if (can_be_preloaded(*soname, libc))
            return g_strdup(*soname);
    }
    set_error(error,
              "%s is not installed: the loader finds no %s. Install %s, or give the library's path",
              allocator->name, allocator->sonames[0], package_words(allocator, libc));
    return NULL;
}

static char *find_file(const char *name, const struct allocator_descriptor *libc, GError **error)
{
    g_autofree char *path = realpath(name, NULL);
    if (!path)
        set_error(error, "cannot preload '%s': %s", name, g_strerror(errno));
    else if (preload_accepts_path(strrchr(path, '/')) && !can_be_preloaded(path, libc))
        set_error(error,
                  "cannot preload '%s': it is not an %s shared library for %s, or needs one that "
                  "is missing. See what %s%s says of it",
                  name, arch_name, libc->name, libc->loader ? libc->loader : "ldd",
                  libc->loader ? " --list" : "");
    else
        return g_steal_pointer(&path);
    return NULL;
}

char *library_find_allocator(const char *name, const struct allocator_descriptor *libc,
                             GError **error)
{
    for (size_t i = 0; known_allocators[i]; i++) {
        const struct allocator_descriptor *known = known_allocators[i];
        if (known->sonames[0] && g_ascii_strcasecmp(name, known->name) == 0)
            return find_known(known, libc, error);
    }
    if (strchr(name, '/') || access(name, F_OK) == 0)
        return find_file(name, libc, error);
    if (strstr(name, ".so") && preload_accepts_path(name) && can_be_preloaded(name, libc))
        return g_strdup(name);
    set_error(error, "no allocator is named '%s'. Give %s, or a library's path", name,
              preloadable_allocator_names());
    return NULL;
}

bool preload_accepts_path(const char *path)
{
    return !strpbrk(path, PRELOAD_SEPARATORS "$");
}

static bool is_filtered(const char *library, enum preload_filter filter)
{
    g_autofree char *name = g_path_get_basename(library);
    if (g_str_has_prefix(name, "libheapjam"))
        return true;
    if (filter == WITHOUT_HEAPJAM)
        return false;
    for (size_t i = 0; known_allocators[i]; i++) {
        if (!known_allocators[i]->is_libc && strstr(name, known_allocators[i]->name))
            return true;
    }
    return false;
}

char *preload_list(const char *first, const char *present, enum preload_filter filter)
{
    g_auto(GStrv) libraries = g_strsplit_set(present ? present : "", PRELOAD_SEPARATORS, -1);
    GString *list = g_string_new(first);
    for (char **library = libraries; *library; library++) {
        if (**library && !is_filtered(*library, filter))
            g_string_append_printf(list, "%s%s", list->len ? " " : "", *library);
    }
    return g_string_free(list, FALSE);
}

bool preload_has_allocator(const char *present)
{
    g_autofree char *with = preload_list(NULL, present, WITHOUT_HEAPJAM);
    g_autofree char *without = preload_list(NULL, present, WITHOUT_HEAPJAM_OR_ALLOCATORS);
    return strcmp(with, without) != 0;
}
