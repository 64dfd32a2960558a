/* The functions that come after ours in the search order, to which the wrappers forward. */
#include "preload/libc/libc.h"

#include <errno.h>
#include <string.h>

struct real real;

#define FUNCTION_ROW(name) {#name, offsetof(struct real, name)},

static const struct {
    char name[22];
    uint16_t offset;
} functions[] = {REAL_FUNCTIONS(FUNCTION_ROW)};

/* The version that the callers of our wrapper asked for, or NULL. */
static const char *version_of(const struct object *heapjam, const char *name)
{
    /* It has no wrapper, and has to be that of the allocator that made the block. */
    if (strcmp(name, "malloc_usable_size") == 0)
        name = "malloc";
    return object_symbol_version(heapjam, object_symbol(heapjam, name));
}

void *real_find(const struct object *heapjam, const char *name, struct object *owner)
{
    const char *version = version_of(heapjam, name);

    for (unsigned pass = 0; pass < 2; pass++) {
        struct object object = {.map = pass ? NULL : heapjam->map};
        while (object_next(&object) && object.map != heapjam->map) {
            void *address = object_find_version(&object, name, version);
            if (address && owner)
                *owner = object;
            if (address)
                return address;
        }
    }
    return NULL;
}

/* Only code that ran before every constructor can still have the address of a withdrawn wrapper. */
static long fail(void)
{
    errno = ENOSYS;
    return -1;
}

/* A host may ask, by a weak symbol or dlsym(), whether a function exists. So a wrapper with nothing
 * behind it leaves our symbol table, and those who were bound to it get what they would
 * have got. */
static void withdraw(const struct object *heapjam, const char *name)
{
    ElfW(Sym) *symbol = object_symbol(heapjam, name);
    if (!symbol)
        return;

    void *wrapper = object_find(heapjam, name);
    uintptr_t *name_and_section = (uintptr_t *)symbol;
    patch_apply((struct patch){
        (uintptr_t)symbol, *name_and_section, 0,
        .protection = segment_protection(object_segment(heapjam, PT_LOAD, (uintptr_t)symbol))});
    redirect_callers(heapjam,
                     &(struct redirection){name, objects_find(name, heapjam, NULL), &wrapper}, 1);
}

void real_resolve(const struct object *heapjam)
{
    /* Opening an object costs more than a search, so each is opened once. */
    void *found[LENGTH(functions)] = {0};
    const char *versions[LENGTH(functions)];

    if (real.malloc)
        return;
    for (size_t i = 0; i < LENGTH(functions); i++)
        versions[i] = version_of(heapjam, functions[i].name);
    for (struct object object = *heapjam; object_next(&object);) {
        for (size_t i = 0; i < LENGTH(functions); i++)
            if (!found[i])
                found[i] = object_find_version(&object, functions[i].name, versions[i]);
        /* libc's own only calls realloc, which would nest one wrapper in another. */
        if (object_is_libc(&object))
            break;
        if (!real.reallocarray)
            real.reallocarray =
                object_find_version(&object, "reallocarray", version_of(heapjam, "reallocarray"));
    }
    for (size_t i = 0; i < LENGTH(functions); i++) {
        void *address = found[i] ? found[i] : real_find(heapjam, functions[i].name, NULL);
        if (!address) {
            withdraw(heapjam, functions[i].name);
            address = fail;
        }
        memcpy((char *)&real + functions[i].offset, &address, sizeof address);
    }
}
