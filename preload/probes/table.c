/* The probes. */
#include "preload/probes/probes.h"

#include <string.h>

#include "preload/libc/libc.h"

#define PROBES(ROW)                                                                                \
    ROW(jemalloc_probe)                                                                            \
    ROW(tcmalloc_probe)                                                                            \
    ROW(scudo_probe)                                                                               \
    ROW(mimalloc_probe)                                                                            \
    ROW(snmalloc_probe)                                                                            \
    ROW(tbbmalloc_probe)

#define DECLARATION(name) extern HIDDEN const struct probe name;
#define ADDRESS(name) &(name),

PROBES(DECLARATION)

static const struct probe *const probes[] = {PROBES(ADDRESS)};

const struct probe *probe_for(const struct object *object)
{
    if (object_is_libc(object))
        return host_libc.probe;
    for (size_t i = 0; i < LENGTH(probes); i++)
        for (size_t k = 0; k < LENGTH(probes[i]->marks) && probes[i]->marks[k]; k++)
            if (object_symbol(object, probes[i]->marks[k]))
                return probes[i];
    return NULL;
}

const struct probe *probe_named(const char *name)
{
    for (size_t i = 0; i < LENGTH(probes); i++)
        if (strcmp(probes[i]->name, name) == 0)
            return probes[i];
    return NULL;
}
