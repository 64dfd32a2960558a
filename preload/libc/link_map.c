/* The private part of glibc's struct link_map. */
#include "preload/libc/libc.h"

enum {
    LINK_MAP_BYTES_MIN = 1024
};

/* Three members of glibc's struct link_map, whose place in it differs between versions. */
struct loaded_headers {
    const ElfW(Phdr) * segments;
    ElfW(Addr) entry;
    ElfW(Half) count;
};

static size_t headers_offset;

/* Ours, or else the loader's own. Both have their ELF header at their bias. */
static const struct link_map *known_map(void)
{
    const struct link_map *map = HEAPJAM_ATTACHED ? _r_debug.r_map : object_own_map();

    while (HEAPJAM_ATTACHED && map && map->l_addr != _r_debug.r_ldbase)
        map = map->l_next;
    return map;
}

/* Looks for the values that they have for one object. Returns 0 if they aren't there. */
static size_t find_headers_offset(const struct link_map *map)
{
    for (size_t offset = sizeof *map; map && offset < LINK_MAP_BYTES_MIN;
         offset += sizeof(void *)) {
        const ElfW(Ehdr) *header = (const void *)map->l_addr;
        const struct loaded_headers *headers = (const void *)((uintptr_t)map + offset);
        if ((uintptr_t)headers->segments == map->l_addr + header->e_phoff &&
            headers->count == header->e_phnum)
            return offset;
    }
    return 0;
}

static const ElfW(Phdr) * segments_of(const struct link_map *map, size_t *count)
{
    const struct loaded_headers *headers = (const void *)((uintptr_t)map + headers_offset);

    *count = headers->count;
    return headers->segments;
}

void link_map_start(void)
{
    headers_offset = find_headers_offset(known_map());
    if (headers_offset)
        object_segment_finder = segments_of;
}
