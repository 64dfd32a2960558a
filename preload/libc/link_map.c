#include "preload/libc/link_map.h"

#include "preload/elf/object.h"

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

/* Looks for the values that they have for our own object. Returns 0 if they aren't there. */
static size_t find_headers_offset(void)
{
    const struct link_map *own = _r_debug.r_map;

    while (own && own->l_ld != _DYNAMIC)
        own = own->l_next;
    for (size_t offset = sizeof *own; own && offset < LINK_MAP_BYTES_MIN;
         offset += sizeof(void *)) {
        const struct loaded_headers *headers = (const void *)((uintptr_t)own + offset);
        if ((uintptr_t)headers->segments == (uintptr_t)&__ehdr_start + __ehdr_start.e_phoff &&
            headers->count == __ehdr_start.e_phnum)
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
    headers_offset = find_headers_offset();
    if (headers_offset)
        object_segment_finder = segments_of;
}
