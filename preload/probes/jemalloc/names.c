/* Every arena has the same layout, so a mutex of any arena is known by how far it is from one of
 * arena 0. Such a shift is right if two pointers in the arena are where they should be. One leads
 * to the arena's base (its metadata allocator), which starts with the arena's number. */
#include "preload/probes/jemalloc/names.h"

#include <string.h>

#include "preload/base/memory.h"
#include "preload/base/os.h"
#include "preload/probes/jemalloc/control.h"
#include "preload/probes/jemalloc/sizes.h"
#include "preload/probes/jemalloc/survey.h"
#include "preload/probes/query.h"
#include "preload/record/wait.h"

enum {
    ARENAS_MAX = 4096,
    BASE_HEADER_BYTES = 256, /* its mutex is within these */
    ARENA_MAX_BYTES = 1 << 20,
};

struct base {
    unsigned arena;
    const void *extent_hooks;
};

/* All the addresses are arena 0's. */
static struct layout {
    atomic_bool is_ready;
    struct jemalloc_survey survey;
    uintptr_t base, base_pointer;
    uintptr_t other_pointer, other_target; /* the base again, or a place in the arena */
} layouts[CAPTURE_ALLOCATORS];

/* Returns 0 if it can't be read. */
static uintptr_t word_at(uintptr_t address)
{
    return address % sizeof address == 0 && os_is_readable(address) ? *(const uintptr_t *)address
                                                                    : 0;
}

/* From the first to the last of the mutexes that are certainly in the arena. */
static struct range known_part(const struct jemalloc_survey *survey)
{
    struct range part = {UINTPTR_MAX, 0};

    for (const struct arena_mutex *each = survey->mutexes; each < survey->mutexes + survey->count;
         each++) {
        if (!each->name && !each->bytes)
            continue;
        part.start = each->address < part.start ? each->address : part.start;
        part.end = each->address > part.end ? each->address : part.end;
    }
    return part;
}

/* The arena was allocated from its base, and so comes after it. */
static bool is_first_base(uintptr_t address, struct range arena, uintptr_t extent_hooks)
{
    return arena.start - address < ARENA_MAX_BYTES &&
           word_at(address + offsetof(struct base, extent_hooks)) == extent_hooks &&
           os_is_readable(address) && ((const struct base *)address)->arena == 0;
}

static bool find_pointers(struct layout *layout, struct range arena)
{
    uintptr_t extent_hooks = 0;

    if (!arena.start || !JEMALLOC_READ("arena.0.extent_hooks", extent_hooks) || !extent_hooks)
        return false;
    for (uintptr_t at = arena.start; at < arena.end && !(layout->base && layout->other_pointer);
         at += sizeof at) {
        uintptr_t word = *(const uintptr_t *)at;
        if (!layout->base && is_first_base(word, arena, extent_hooks)) {
            layout->base_pointer = at;
            layout->base = word;
        } else if (!layout->other_pointer && word &&
                   (word == layout->base || range_has(arena, word))) {
            layout->other_pointer = at;
            layout->other_target = word;
        }
    }
    return layout->base && layout->other_pointer;
}

void jemalloc_learn_names(const struct allocator *allocator)
{
    struct layout *layout = &layouts[allocator->index];
    struct jemalloc_survey *survey = &layout->survey;

    /* Its library may have been loaded again. */
    memset(layout, 0, sizeof *layout);
    jemalloc_survey(allocator, survey);
    struct range arena = known_part(survey);
    if (query_was_abandoned() || arena.end - arena.start >= ARENA_MAX_BYTES ||
        !find_pointers(layout, arena))
        return;

    /* One that has no name may be the base's or a static one, which all arenas use. */
    size_t kept = 0;
    for (size_t i = 0; i < survey->count; i++)
        if (layout->base + BASE_HEADER_BYTES < survey->mutexes[i].address &&
            survey->mutexes[i].address <= arena.end)
            survey->mutexes[kept++] = survey->mutexes[i];
    survey->count = kept;
    layout->is_ready = true;
    jemalloc_learn_sizes(arena, layout->base);
}

/* The base of the arena that is so far from arena 0, or NULL if none is there. */
static const struct base *base_at_shift(const struct layout *layout, uintptr_t shift)
{
    uintptr_t base = word_at(layout->base_pointer + shift);
    uintptr_t other = layout->other_target == layout->base ? base : layout->other_target + shift;

    /* Each base has the same place in a mapping of its own. */
    if (!base || base - page_start(base) != layout->base - page_start(layout->base) ||
        word_at(layout->other_pointer + shift) != other || !os_is_readable(base))
        return NULL;
    return ((const struct base *)base)->arena < ARENAS_MAX ? (const struct base *)base : NULL;
}

static void set_name(struct capture_lock *lock, unsigned arena, const struct arena_mutex *mutex,
                     unsigned shard)
{
    if (mutex->name)
        lock_set_name(lock, arena + 1, 0, "arena %u %s", arena, mutex->name);
    else if (!mutex->bytes)
        lock_set_name(lock, arena + 1, 0, "arena %u 0x%lx", arena, lock->address);
    else if (mutex->shards > 1)
        lock_set_name(lock, arena + 1, mutex->bytes, "arena %u bin %u B shard %u", arena,
                      mutex->bytes, shard);
    else
        lock_set_name(lock, arena + 1, mutex->bytes, "arena %u bin %u B", arena, mutex->bytes);
}

void jemalloc_describe(const struct allocator *allocator, struct capture_lock *lock)
{
    const struct layout *layout = &layouts[allocator->index];
    const struct jemalloc_survey *survey = &layout->survey;

    if (!layout->is_ready)
        return;
    if (lock->address == survey->control_mutex)
        lock_set_name(lock, 0, 0, "ctl");
    if (lock->address == survey->base_mutex)
        lock_set_name(lock, 0, 0, "arena 0 base");
    for (size_t i = 0; i < survey->count && !lock->name[0]; i++) {
        const struct arena_mutex *mutex = &survey->mutexes[i];
        for (unsigned shard = 0; shard < mutex->shards && !lock->name[0]; shard++) {
            uintptr_t first = mutex->address + (uintptr_t)shard * mutex->stride;
            const struct base *base = base_at_shift(layout, lock->address - first);
            if (base)
                set_name(lock, base->arena, mutex, shard);
        }
    }
}
