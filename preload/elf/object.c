/* The ELF objects in memory, and their dynamic symbols. */
#include "preload/elf/elf.h"

#include <string.h>

#include "preload/arch/arch.h"
#include "preload/base/memory.h"

struct loader loader;

static void take_segments(struct object *object, const ElfW(Phdr) * segments, size_t count)
{
    object->segments = segments;
    object->segment_count = segments ? count : 0;
    for (size_t i = 0; i < object->segment_count; i++) {
        if (segments[i].p_type != PT_LOAD)
            continue;
        struct range loaded = object_segment_range(object, &segments[i]);
        if (!object->extent.end)
            object->extent.start = loaded.start;
        object->extent.end = loaded.end;
    }
}

static void take_segments_at_bias(struct object *object)
{
    const ElfW(Ehdr) *header = (const void *)object->bias;

    if (header && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_phoff < PAGE_BYTES)
        take_segments(object, (const void *)(object->bias + header->e_phoff), header->e_phnum);
}

/* A loader may add the bias to some dynamic entries in place, unless they are read-only. The bias
 * is negative for an object that lies below the address that it was linked at. */
static uintptr_t dynamic_bias(const struct object *object)
{
    const ElfW(Phdr) *segment = object_segment(object, PT_DYNAMIC, 0);
    uintptr_t strings = object_dynamic(object, DT_STRTAB);

    if (!object->map || !loader.relocates_dynamic ||
        (HEAPJAM_ATTACHED && object->dynamic == _DYNAMIC))
        return object->bias;
    bool is_read_only = segment ? !(segment->p_flags & PF_W) : strings < object->bias;
    return is_read_only ? object->bias : 0;
}

static void read_dynamic(struct object *object)
{
    uintptr_t values[DT_JMPREL + 1] = {0}, bias = dynamic_bias(object), relative = 0;

    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag; entry++) {
        uintptr_t value = entry->d_un.d_val;
        if ((size_t)entry->d_tag < LENGTH(values))
            values[entry->d_tag] = value;
        else if (entry->d_tag == DT_GNU_HASH)
            object->gnu_hash = (const void *)(value + bias);
        else if (entry->d_tag == DT_VERSYM)
            object->versions = (const void *)(value + bias);
        else if (entry->d_tag == DT_VERDEF) /* the loader never changes this one */
            object->version_definitions = (const void *)(value + object->bias);
        else if (entry->d_tag == DT_RELACOUNT)
            relative = value;
    }
    object->symbols = values[DT_SYMTAB] ? (void *)(values[DT_SYMTAB] + bias) : NULL;
    object->strings = (const void *)(values[DT_STRTAB] + bias);
    object->sysv_hash = values[DT_HASH] ? (const void *)(values[DT_HASH] + bias) : NULL;

    uintptr_t ordinary = values[DT_RELA] + bias, plt = values[DT_JMPREL] + bias;
    /* The relative ones come first, are most of them, and name no symbol. */
    object->relocations[0] =
        (struct range){ordinary + relative * sizeof(ElfW(Rela)), ordinary + values[DT_RELASZ]};
    object->relocations[1] = (struct range){plt, plt + values[DT_PLTRELSZ]};
}

void object_open(struct object *object, const struct link_map *map)
{
    *object = (struct object){.map = map, .bias = map->l_addr, .dynamic = map->l_ld};
    bool is_own = map->l_ld == _DYNAMIC;
    if (!is_own && loader.segments_of) {
        size_t count;
        const ElfW(Phdr) *segments = loader.segments_of(map, &count);
        take_segments(object, segments, count);
    } else if (is_own || os_is_readable(object->bias)) {
        take_segments_at_bias(object);
    }
    read_dynamic(object);
}

void object_open_private(struct object *object, uintptr_t bias)
{
    *object = (struct object){.bias = bias};
    take_segments_at_bias(object);

    const ElfW(Phdr) *dynamic = object_segment(object, PT_DYNAMIC, 0);
    object->dynamic = dynamic ? (const void *)(bias + dynamic->p_vaddr) : NULL;
    read_dynamic(object);
}

bool object_next(struct object *object)
{
    const struct link_map *map = object->map ? object->map->l_next : loader.debug->r_map;
    if (map)
        object_open(object, map);
    return map != NULL;
}

const struct link_map *object_own_map(void)
{
    static struct link_map unlisted = {.l_name = (char *)"/" ATTACH_LIBRARY, .l_ld = _DYNAMIC};
    const struct link_map *map = HEAPJAM_ATTACHED ? &unlisted : loader.debug->r_map;

    unlisted.l_addr = (uintptr_t)&__ehdr_start;
    while (map && map->l_ld != _DYNAMIC)
        map = map->l_next;
    return map;
}

void object_open_own(struct object *object)
{
    const struct link_map *own = object_own_map();

    object_open(object, own ? own : loader.debug->r_map);
}

bool object_is_program(const struct object *object)
{
    return object->map == loader.debug->r_map;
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

struct range object_text(const struct object *object)
{
    struct range text = {0};

    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        struct range loaded = object_segment_range(object, segment);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            text = (struct range){text.end ? text.start : loaded.start, loaded.end};
    }
    return text;
}

struct range object_read_only_data(const struct object *object)
{
    const ElfW(Phdr) *segment = object_segment(object, PT_GNU_RELRO, 0);
    struct range data = segment ? object_segment_range(object, segment) : (struct range){0};
    return (struct range){page_start(data.start), page_start(data.end)};
}

uintptr_t object_dynamic(const struct object *object, int tag)
{
    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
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

static uintptr_t function_start(struct unwind_index index, size_t position)
{
    return index.base + (uintptr_t)(intptr_t)index.entries[position].function;
}

size_t unwind_index_find(struct unwind_index index, uintptr_t address)
{
    size_t low = 0;

    for (size_t high = index.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (function_start(index, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? low - 1 : index.count;
}

struct range unwind_index_function(struct unwind_index index, size_t position)
{
    if (position + 1 >= index.count)
        return (struct range){0};
    return (struct range){function_start(index, position), function_start(index, position + 1)};
}

struct range object_function_at(const struct object *object, uintptr_t address)
{
    struct unwind_index index = object_unwind_index(object);
    return unwind_index_function(index, unwind_index_find(index, address));
}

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
    if (!symbol || !version || !object->versions || !loader.has_versions)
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
