#include "preload/unwind/modules.h"

#include <limits.h>

#include "collector/names.h"
#include "preload/loader/path.h"
#include "preload/os.h"
#include "preload/probes/probe.h"

enum {
    OBJECTS_MAX = 16384
};

/* struct dl_find_object, which the headers of glibc 2.34 lack. */
struct found_object {
    unsigned long long flags;
    void *start, *end;
    struct link_map *map;
    unsigned long long rest[12];
};

static int (*find_object)(void *, struct found_object *);
static const struct link_map *last_permanent;

static struct {
    WHOLE_PAGES struct known {
        struct module module;
        const struct collector *collector;
        uint64_t epoch;
    } known[128];
    unsigned count;
} cache;

void modules_start(void)
{
    find_object = objects_find("_dl_find_object", NULL, NULL);
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        last_permanent = map;
}

void modules_forget_on_fork(void)
{
    os_forget_on_fork(&cache, sizeof cache);
}

static bool is_permanent(const struct link_map *wanted)
{
    const struct link_map *map = _r_debug.r_map;
    while (map != wanted && map != last_permanent)
        map = map->l_next;
    return map == wanted;
}

/* For glibc 2.34. The loader may be changing its list, so no link is trusted, and only the object
 * that the address must belong to is opened: one that is on our stack can't be going away. */
static const struct link_map *search_list(uintptr_t address)
{
    const struct link_map *best = NULL, *map = _r_debug.r_map;
    uintptr_t best_bias = 0;

    for (unsigned i = 0; i < OBJECTS_MAX && os_is_readable((uintptr_t)map) &&
                         os_is_readable((uintptr_t)&map->l_next);
         i++, map = map->l_next) {
        /* The dynamic section follows the code. */
        if (map->l_addr <= address && address < (uintptr_t)map->l_ld && map->l_addr >= best_bias) {
            best = map;
            best_bias = map->l_addr;
        }
    }
    return best;
}

static const struct link_map *find_map(uintptr_t address)
{
    struct found_object found;
    if (!find_object)
        return search_list(address);
    return find_object((void *)address, &found) == 0 ? found.map : NULL;
}

bool module_is_known_at(uintptr_t address)
{
    return find_object && find_map(address);
}

static unsigned flags_of(const struct object *object)
{
    return (object_is_program(object) ? MODULE_PROGRAM : 0U) |
           (object_is_heapjam(object) ? MODULE_HEAPJAM : 0U) |
           (object_is_libc(object) ? MODULE_LIBC : 0U) |
           (object->map == allocator.object.map ? MODULE_ALLOCATOR : 0U);
}

static unsigned enter(struct collector *collector, const struct object *object)
{
    char buffer[PATH_MAX];
    struct text path = TEXT_IN(buffer);
    const uint8_t *build_id = NULL;
    size_t build_id_bytes = object_build_id(object, &build_id);

    if (object->map->l_name[0] == '/')
        text_add(&path, "%s", object->map->l_name);
    else
        object_real_path(object, &path);
    return collector_module(collector, buffer, build_id, build_id_bytes, flags_of(object));
}

const struct module *module_at(struct collector *collector, uintptr_t address, uint64_t epoch)
{
    struct known *stale = NULL;

    for (unsigned i = 0; i < cache.count && i < LENGTH(cache.known); i++) {
        struct known *known = &cache.known[i];
        if (!range_has(known->module.object.extent, address))
            continue;
        if (known->collector == collector &&
            (known->module.is_permanent || (epoch && known->epoch == epoch)))
            return &known->module;
        stale = known;
    }

    struct object object;
    const struct link_map *map = find_map(address);
    if (!map || !object_open(&object, map) || !range_has(object.extent, address))
        return NULL;
    struct known *known = stale ? stale : &cache.known[cache.count++ % LENGTH(cache.known)];
    *known = (struct known){.module = {object, enter(collector, &object), is_permanent(map)},
                            .collector = collector,
                            .epoch = epoch};
    return &known->module;
}
