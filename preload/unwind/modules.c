/* From an address to its module, without the loader's lock. */
#include "preload/unwind/unwind.h"

#include <limits.h>

#include "preload/libc/libc.h"

static const struct link_map *last_permanent;

static struct {
    WHOLE_PAGES struct known {
        struct module module;
        const struct collector *collector;
        uint64_t epoch;
    } known[128];
    unsigned count;
} cache;

void modules_start(const struct link_map *last)
{
    last_permanent = last;
}

const struct link_map *modules_last_permanent(void)
{
    return last_permanent;
}

void modules_forget(void)
{
    cache.count = 0;
}

void modules_zero_on_fork(void)
{
    memory_zero_on_fork(&cache, sizeof cache);
}

const struct link_map *modules_first_opened(void)
{
    return last_permanent->l_next;
}

bool module_is_permanent(const struct link_map *wanted)
{
    const struct link_map *map = loader.debug->r_map;
    while (map != wanted && map != last_permanent)
        map = map->l_next;
    return map == wanted;
}

bool module_is_known_at(uintptr_t address)
{
    return libc_object_at_is_fast() && libc_object_at(address);
}

static bool holds_allocator(const struct object *object)
{
    for (unsigned i = 0; i < allocator_count; i++)
        if (allocators[i].object.map == object->map &&
            !(allocators[i].facts.flags & ALLOCATOR_IS_SPARE))
            return true;
    return false;
}

static unsigned flags_of(const struct object *object)
{
    return (object_is_program(object) ? MODULE_PROGRAM : 0U) |
           (object_is_heapjam(object) ? MODULE_HEAPJAM : 0U) |
           (object_is_libc(object) ? MODULE_LIBC : 0U) |
           (holds_allocator(object) ? MODULE_ALLOCATOR : 0U);
}

static unsigned add_to_capture(struct collector *collector, const struct object *object)
{
    char buffer[PATH_MAX];
    struct text path = TEXT_IN(buffer);
    const uint8_t *build_id = NULL;
    size_t build_id_bytes = object_build_id(object, &build_id);

    object_path(object, &path);
    return collector_module(collector, buffer, build_id, build_id_bytes, flags_of(object));
}

/* The headers of one that isn't permanent may have been unmapped since. */
static bool is_in_module(const struct module *module, uintptr_t address)
{
    return range_has(module->object.extent, address) &&
           (!module->is_permanent || object_contains(&module->object, address));
}

const struct module *module_at(struct collector *collector, uintptr_t address, uint64_t epoch)
{
    struct known *stale = NULL;

    for (unsigned i = 0; i < cache.count && i < LENGTH(cache.known); i++) {
        struct known *known = &cache.known[i];
        if (!is_in_module(&known->module, address))
            continue;
        if (known->collector == collector &&
            (known->module.is_permanent || (epoch && known->epoch == epoch)))
            return &known->module;
        stale = known;
    }

    struct object object;
    const struct link_map *map = libc_object_at(address);
    if (!map)
        return NULL;
    object_open(&object, map);
    if (!object_contains(&object, address))
        return NULL;
    struct range unindexed = object_segment(&object, PT_GNU_EH_FRAME, 0)
                                 ? (struct range){0}
                                 : object_unwind_section(&object);
    struct known *known = stale ? stale : &cache.known[cache.count++ % LENGTH(cache.known)];
    *known = (struct known){
        .module = {object, unindexed, add_to_capture(collector, &object), module_is_permanent(map)},
        .collector = collector,
        .epoch = epoch};
    return &known->module;
}
