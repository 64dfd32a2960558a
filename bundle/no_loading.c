/* A static program can load a shared library only if that was built for its own release of glibc,
 * and may crash otherwise. The linker sends every call that would load one here. */
#include <pwd.h>
#include <stddef.h>

#define REPLACES(name) __asm__("__wrap_" #name)

void *no_library(void) REPLACES(dlopen);
/* For character sets other than ASCII and UTF-8. glibc then converts as for ASCII. */
void *no_module(void) REPLACES(__libc_dlopen_mode);

/* GLib mentions these, which would load the name service's modules. heapjam looks up no user. */
struct passwd *no_user(void) REPLACES(getpwuid);
int no_user_with_id(uid_t id, struct passwd *user, char *buffer, size_t size, struct passwd **found)
    REPLACES(getpwuid_r);
int no_user_with_name(const char *name, struct passwd *user, char *buffer, size_t size,
                      struct passwd **found) REPLACES(getpwnam_r);

void *no_library(void)
{
    return NULL;
}

void *no_module(void)
{
    return NULL;
}

struct passwd *no_user(void)
{
    return NULL;
}

int no_user_with_id(uid_t id, struct passwd *user, char *buffer, size_t size, struct passwd **found)
{
    (void)id, (void)user, (void)buffer, (void)size;
    *found = NULL;
    return 0;
}

int no_user_with_name(const char *name, struct passwd *user, char *buffer, size_t size,
                      struct passwd **found)
{
    (void)name, (void)user, (void)buffer, (void)size;
    *found = NULL;
    return 0;
}
