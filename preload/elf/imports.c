/* The slots through which a loaded object calls functions by name. */
#include "preload/elf/elf.h"

#include <string.h>

#include "preload/arch/arch.h"

static bool is_named(const struct object *object, size_t index, const char *name)
{
    return strcmp(object->strings + object->symbols[index].st_name, name) == 0;
}

static void widen_to_name(const struct object *object, struct range indices, const char *name,
                          struct range *found)
{
    for (size_t i = indices.start; object->symbols && i < indices.end; i++)
        if (is_named(object, i, name))
            *found = (struct range){found->end ? found->start : i, i + 1};
}

/* A large library has far more slots than undefined symbols, so the name is looked up first. */
struct import_cursor imports_named(const struct object *object, const char *name)
{
    struct import_cursor cursor = {.wanted = name};

    /* The GNU hash table says where the symbols that it leaves out end. If it is empty, it
     * may not. */
    if (object->gnu_hash)
        widen_to_name(object, (struct range){1, object->gnu_hash[1]}, name, &cursor.symbols);
    widen_to_name(object, object_symbol_candidates(object, name), name, &cursor.symbols);
    if (object->gnu_hash && object->gnu_hash[1] <= 1)
        cursor.symbols = (struct range){0, SIZE_MAX};
    if (!cursor.symbols.end)
        cursor.table = LENGTH(object->relocations);
    return cursor;
}

static const ElfW(Rela) * next_relocation(const struct object *object, struct import_cursor *cursor)
{
    for (; cursor->table < LENGTH(object->relocations); cursor->table++, cursor->offset = 0) {
        struct range table = object->relocations[cursor->table];
        while (table.start + cursor->offset < table.end) {
            const ElfW(Rela) *relocation = (const void *)(table.start + cursor->offset);
            size_t index = ELF64_R_SYM(relocation->r_info);
            cursor->offset += sizeof *relocation;
            if ((cursor->wanted && !range_has(cursor->symbols, index)) ||
                !arch_relocation_is_address(ELF64_R_TYPE(relocation->r_info)) ||
                relocation->r_addend)
                continue;
            cursor->name = object->strings + object->symbols[index].st_name;
            if (!cursor->wanted || strcmp(cursor->name, cursor->wanted) == 0)
                return relocation;
        }
    }
    return NULL;
}

void **import_next(const struct object *object, struct import_cursor *cursor)
{
    const ElfW(Rela) *relocation = next_relocation(object, cursor);
    return relocation ? (void **)(object->bias + relocation->r_offset) : NULL;
}

void **import_slot(const struct object *object, const char *name)
{
    struct import_cursor cursor = imports_named(object, name);
    return import_next(object, &cursor);
}

/* Returns 0 if there is none. */
static size_t undefined_symbol(const struct object *object, const char *name)
{
    struct import_cursor cursor = imports_named(object, name);
    size_t index = cursor.symbols.start;

    if (cursor.symbols.end == SIZE_MAX) {
        const ElfW(Rela) *relocation = next_relocation(object, &cursor);
        index = relocation ? ELF64_R_SYM(relocation->r_info) : 0;
    }
    return index && object->symbols[index].st_shndx == SHN_UNDEF ? index : 0;
}

bool object_imports(const struct object *object, const char *name)
{
    return undefined_symbol(object, name) != 0;
}

const char *import_version(const struct object *object, const char *name)
{
    size_t index = undefined_symbol(object, name);
    uintptr_t needs = object_dynamic(object, DT_VERNEED); /* the loader never changes this one */
    if (!index || !needs || !object->versions)
        return NULL;

    for (const ElfW(Verneed) *file = (const void *)(object->bias + needs);;
         file = (const void *)((const char *)file + file->vn_next)) {
        const ElfW(Vernaux) *version = (const void *)((const char *)file + file->vn_aux);
        for (unsigned i = 0; i < file->vn_cnt; i++) {
            if (version->vna_other == object->versions[index])
                return object->strings + version->vna_name;
            version = (const void *)((const char *)version + version->vna_next);
        }
        if (!file->vn_next)
            return NULL;
    }
}

uintptr_t import_target(const struct object *object, uintptr_t slot)
{
    const ElfW(Phdr) *segment = object_segment(object, PT_LOAD, slot);
    if (!segment || !(segment->p_flags & PF_W) || slot % sizeof slot)
        return 0;

    /* A lazy slot may not be bound yet. Those lie in the order of their relocations. */
    const ElfW(Rela) *lazy = (const void *)object->relocations[1].start;
    size_t count = (object->relocations[1].end - (uintptr_t)lazy) / sizeof *lazy;
    size_t index = count ? (slot - object->bias - lazy->r_offset) / sizeof slot : 0;
    if (index >= count || object->bias + lazy[index].r_offset != slot)
        return *(const uintptr_t *)slot;
    const ElfW(Sym) *symbol = &object->symbols[ELF64_R_SYM(lazy[index].r_info)];
    return symbol->st_shndx == SHN_UNDEF ? 0 : object->bias + symbol->st_value;
}
