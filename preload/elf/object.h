/* The ELF objects in memory, read without the loader's help: dlsym() allocates, takes a lock and
 * discards the host's dlerror() message. Nothing here does. */
#ifndef PRELOAD_ELF_OBJECT_H
#define PRELOAD_ELF_OBJECT_H

#include <link.h>
#include <stddef.h>
#include <sys/mman.h>

#include "collector/common/attributes.h"
#include "collector/common/range.h"

/* Our own header. The linker defines it. */
extern HIDDEN const ElfW(Ehdr) __ehdr_start;

struct object {
    const struct link_map *map;
    uintptr_t bias;      /* from the file's addresses to ours */
    struct range extent; /* with the gaps between its segments: see object_contains() */
    const ElfW(Phdr) * segments;
    size_t segment_count;
    const ElfW(Dyn) * dynamic;
    ElfW(Sym) * symbols;
    const char *strings;
    const uint32_t *gnu_hash, *sysv_hash;
    const uint16_t *versions;
    const ElfW(Verdef) * version_definitions;
    struct range relocations[2]; /* the ordinary ones, and those of the procedure linkage table */
};

/* How to get an object's program headers from the loader. While it is NULL, they are looked for at
 * the object's start, which fails for one that was linked at an address or doesn't map them. */
typedef const ElfW(Phdr) * segment_finder(const struct link_map *map, size_t *count);
extern HIDDEN segment_finder *object_segment_finder;

/* If its headers can't be found, an object has symbols, but no segments and an empty extent. */
void object_open(struct object *object, const struct link_map *map);

/* For one that the loader doesn't know, whose headers are mapped at `bias`. */
void object_open_private(struct object *object, uintptr_t bias);

/* Opens the object after this one in load order, or the program if `object` is all zero. Only for
 * times when no other thread can be in dlopen() or dlclose(). */
bool object_next(struct object *object);

/* Ours, or NULL in another namespace than the first. In an attached host it is in no list. */
const struct link_map *object_own_map(void);
void object_open_own(struct object *object);

bool object_is_program(const struct object *object);
bool object_is_heapjam(const struct object *object);

/* The first segment of a type; for PT_LOAD, the one that holds `address`. NULL if there is none. */
const ElfW(Phdr) * object_segment(const struct object *object, unsigned type, uintptr_t address);
struct range object_segment_range(const struct object *object, const ElfW(Phdr) * segment);

/* Whether the address is in one of its segments. The kernel leaves the gaps between the loader's
 * unmapped, and other libraries may lie there: glibc 2.28 has one of 2 MiB. */
static inline bool object_contains(const struct object *object, uintptr_t address)
{
    return object_segment(object, PT_LOAD, address) != NULL;
}

/* From the start of its first executable segment to the end of its last. */
struct range object_text(const struct object *object);

static inline int segment_protection(const ElfW(Phdr) * segment)
{
    return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
           (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

/* The pages that are made read-only once they are relocated. */
struct range object_read_only_data(const struct object *object);

/* The value of an entry of the dynamic section, or 0. */
uintptr_t object_dynamic(const struct object *object, int tag);

/* Returns the length of the build id, or 0. */
size_t object_build_id(const struct object *object, const uint8_t **build_id);

/* The sorted table in .eh_frame_hdr. Offsets count from `base`. */
struct unwind_index {
    uintptr_t base;
    const struct unwind_entry {
        int32_t function, description;
    } * entries;
    size_t count; /* 0 if there is no table that we can read */
};

struct unwind_index object_unwind_index(const struct object *object);

/* The position of the function at an address, or the count. */
size_t unwind_index_find(struct unwind_index index, uintptr_t address);

/* From the start of a function to the start of the next, or empty. */
struct range unwind_index_function(struct unwind_index index, size_t position);
struct range object_function_at(const struct object *object, uintptr_t address);

#endif
