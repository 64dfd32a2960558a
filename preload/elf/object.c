#include "preload/elf/object.h"

#include <string.h>
#include <sys/auxv.h>

#include "preload/base/os.h"

enum {
    VERSION_HIDDEN = 0x8000
};

static bool find_segments(struct object *object)
{
    if (object_is_program(object)) {
        object->segments = (const void *)getauxval(AT_PHDR);
        object->segment_count = getauxval(AT_PHNUM);
        return true;
    }
    const ElfW(Ehdr) *header = (const void *)object->bias;
    if (!os_is_readable(object->bias) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    object->segments = (const void *)(object->bias + header->e_phoff);
    object->segment_count = header->e_phnum;
    return os_is_readable((uintptr_t)&object->segments[object->segment_count]);
}

static void read_dynamic(struct object *object)
{
    size_t bytes[2] = {0};
    size_t relative = 0;

    for (const ElfW(Dyn) *entry = object->map->l_ld; entry && entry->d_tag; entry++) {
        /* The loader relocates these in place, except where they are read-only. */
        uintptr_t at = entry->d_un.d_ptr + (entry->d_un.d_ptr < object->bias ? object->bias : 0);
        switch (entry->d_tag) {
        case DT_SYMTAB:
            object->symbols = (void *)at;
            break;
        case DT_STRTAB:
            object->strings = (const void *)at;
            break;
        case DT_GNU_HASH:
            object->gnu_hash = (const void *)at;
            break;
        case DT_HASH:
            object->sysv_hash = (const void *)at;
            break;
        case DT_VERSYM:
            object->versions = (const void *)at;
            break;
        case DT_RELA:
            object->relocations[0].start = at;
            break;
        case DT_JMPREL:
            object->relocations[1].start = at;
            break;
        case DT_RELASZ:
            bytes[0] = entry->d_un.d_val;
            break;
        case DT_PLTRELSZ:
            bytes[1] = entry->d_un.d_val;
            break;
        case DT_RELACOUNT:
            relative = entry->d_un.d_val;
            break;
        default:
            break;
        }
    }
    for (size_t i = 0; i < LENGTH(bytes); i++)
        object->relocations[i].end = object->relocations[i].start + bytes[i];
    /* The relative ones come first, are most of them, and name no symbol. */
    object->relocations[0].start += relative * sizeof(ElfW(Rela));
}

bool object_open(struct object *object, const struct link_map *map)
{
    *object = (struct object){.map = map, .bias = map->l_addr};
    if (!find_segments(object))
        return false;
    for (size_t i = 0; i < object->segment_count; i++) {
        if (object->segments[i].p_type != PT_LOAD)
            continue;
        struct range loaded = object_segment_range(object, &object->segments[i]);
        if (!object->extent.end)
            object->extent.start = loaded.start;
        object->extent.end = loaded.end;
    }
    read_dynamic(object);
    return true;
}

bool object_next(struct object *object)
{
    for (const struct link_map *map = object->map ? object->map->l_next : _r_debug.r_map; map;
         map = map->l_next)
        if (object_open(object, map))
            return true;
    return false;
}

bool object_is_program(const struct object *object)
{
    return object->map == _r_debug.r_map;
}

bool object_is_heapjam(const struct object *object)
{
    return range_has(object->extent, (uintptr_t)object_is_heapjam);
}

struct range object_segment_range(const struct object *object, const ElfW(Phdr) * segment)
{
    uintptr_t start = object->bias + segment->p_vaddr;
    return (struct range){start, start + segment->p_memsz};
}

const ElfW(Phdr) * object_segment(const struct object *object, unsigned type, uintptr_t address)
{
    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        if (segment->p_type == type &&
            (type != PT_LOAD || range_has(object_segment_range(object, segment), address)))
            return segment;
    }
    return NULL;
}

/* The indices of the symbols that could have this name. Few objects have only the System V hash
 * table, so for those it is every symbol. */
static struct range candidates(const struct object *object, const char *name)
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

ElfW(Sym) * object_symbol(const struct object *object, const char *name)
{
    struct range indices = candidates(object, name);
    ElfW(Sym) *old_version = NULL;

    for (size_t i = indices.start; object->symbols && i < indices.end; i++) {
        ElfW(Sym) *symbol = &object->symbols[i];
        if (symbol->st_shndx == SHN_UNDEF || strcmp(object->strings + symbol->st_name, name) != 0)
            continue;
        if (!object->versions || !(object->versions[i] & VERSION_HIDDEN))
            return symbol;
        old_version = symbol;
    }
    return old_version;
}

void *object_find(const struct object *object, const char *name)
{
    const ElfW(Sym) *symbol = object_symbol(object, name);
    if (!symbol)
        return NULL;
    uintptr_t address = object->bias + symbol->st_value;
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return arch_resolve_ifunc(address);
    return (void *)address;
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

size_t object_build_id(const struct object *object, const uint8_t **build_id)
{
    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        struct range notes = object_segment_range(object, segment);
        if (segment->p_type != PT_NOTE || !object_segment(object, PT_LOAD, notes.start))
            continue;
        uintptr_t padding = segment->p_align == 8 ? 7 : 3;
        while (notes.start + sizeof(ElfW(Nhdr)) <= notes.end) {
            const ElfW(Nhdr) *note = (const void *)notes.start;
            uintptr_t content = ((uintptr_t)(note + 1) + note->n_namesz + padding) & ~padding;
            if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof ELF_NOTE_GNU &&
                content + note->n_descsz <= notes.end &&
                memcmp(note + 1, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
                *build_id = (const uint8_t *)content;
                return note->n_descsz;
            }
            notes.start = (content + note->n_descsz + padding) & ~padding;
        }
    }
    return 0;
}

struct unwind_index object_unwind_index(const struct object *object)
{
    /* Version 1 in the encodings that every linker uses: 32 bits throughout. */
    static const uint8_t usual[] = {1, 0x1b, 0x03, 0x3b};
    const ElfW(Phdr) *segment = object_segment(object, PT_GNU_EH_FRAME, 0);
    if (!segment)
        return (struct unwind_index){0};

    const uint32_t *header = (const void *)(object->bias + segment->p_vaddr);
    if (memcmp(header, usual, sizeof usual) != 0)
        return (struct unwind_index){0};
    return (struct unwind_index){
        .base = (uintptr_t)header, .count = header[2], .entries = (const void *)&header[3]};
}

struct range object_function_at(const struct object *object, uintptr_t address)
{
    struct unwind_index index = object_unwind_index(object);
    struct range function = {0};

    for (size_t low = 0, high = index.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        uintptr_t start = index.base + (uintptr_t)(intptr_t)index.entries[middle].function;
        if (start <= address) {
            function.start = start;
            low = middle + 1;
        } else {
            function.end = start;
            high = middle;
        }
    }
    return function.start && function.end ? function : (struct range){0};
}
