#include "preload/elf/symbols.h"

#include <string.h>

#include "preload/arch/arch.h"

enum {
    VERSION_HIDDEN = 0x8000
};

/* Few objects have only the System V hash table, so for those it is every symbol. */
struct range object_symbol_candidates(const struct object *object, const char *name)
{
    const uint32_t *table = object->gnu_hash;
    if (!table || !table[0])
        return (struct range){0, object->sysv_hash ? object->sysv_hash[1] : 0};

    uint32_t hash = 5381;
    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    const uint32_t *chain = buckets + table[0] - table[1];
    uint32_t first = buckets[hash % table[0]];
    if (!first)
        return (struct range){0};
    uint32_t last = first;
    while (!(chain[last] & 1))
        last++;
    return (struct range){first, last + 1};
}

static bool defines(const struct object *object, size_t index, const char *name)
{
    const ElfW(Sym) *symbol = &object->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && strcmp(object->strings + symbol->st_name, name) == 0;
}

static bool is_hidden(const struct object *object, size_t index)
{
    return object->versions && object->versions[index] & VERSION_HIDDEN;
}

ElfW(Sym) * object_symbol(const struct object *object, const char *name)
{
    struct range indices = object_symbol_candidates(object, name);
    ElfW(Sym) *old_version = NULL;

    for (size_t i = indices.start; object->symbols && i < indices.end; i++) {
        if (!defines(object, i, name))
            continue;
        if (!is_hidden(object, i))
            return &object->symbols[i];
        old_version = &object->symbols[i];
    }
    return old_version;
}

const char *object_symbol_version(const struct object *object, const ElfW(Sym) * symbol)
{
    const ElfW(Verdef) *version = object->version_definitions;
    if (!symbol || !version || !object->versions)
        return NULL;

    while (version->vd_ndx != (object->versions[symbol - object->symbols] & ~VERSION_HIDDEN)) {
        if (!version->vd_next)
            return NULL;
        version = (const void *)((const char *)version + version->vd_next);
    }
    const ElfW(Verdaux) *names = (const void *)((const char *)version + version->vd_aux);
    return version->vd_flags & VER_FLG_BASE ? NULL : object->strings + names->vda_name;
}

static void *address_of(const struct object *object, const ElfW(Sym) * symbol)
{
    if (!symbol)
        return NULL;
    uintptr_t address = object->bias + symbol->st_value;
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return arch_resolve_ifunc(address);
    return (void *)address;
}

void *object_find(const struct object *object, const char *name)
{
    return address_of(object, object_symbol(object, name));
}

void *object_find_version(const struct object *object, const char *name, const char *version)
{
    if (!version)
        return object_find(object, name);

    struct range indices = object_symbol_candidates(object, name);
    for (size_t i = indices.start; object->symbols && i < indices.end; i++) {
        if (!defines(object, i, name))
            continue;
        const char *own = object_symbol_version(object, &object->symbols[i]);
        if (own ? strcmp(own, version) == 0 : !is_hidden(object, i))
            return address_of(object, &object->symbols[i]);
    }
    return NULL;
}

void *objects_find(const char *name, const struct object *after, struct object *owner)
{
    for (struct object object = {.map = after ? after->map : NULL}; object_next(&object);) {
        void *address = object_find(&object, name);
        if (address && owner)
            *owner = object;
        if (address)
            return address;
    }
    return NULL;
}
