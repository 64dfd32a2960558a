/* Names jemalloc's mutexes.
 *
 * Every arena has the same layout, so a mutex of any arena is known by how far it is from one of
 * arena 0. Such a shift is right if two pointers in the arena are where they should be. One leads
 * to the arena's base (its metadata allocator), which starts with the arena's number. */
#include "preload/probes/jemalloc/jemalloc.h"

#include <string.h>

#include "preload/libc/libc.h"
#include "preload/probes/probes.h"

/* Finds out which of arena 0's mutexes is which, without symbols and without jemalloc's headers.
 * Nothing rests on a version's order of fields or of locking: a name is one that jemalloc gave.
 *
 * Gathering statistics takes every mutex that has a name, and copies its count of acquisitions. So
 * we add a different tag to each count, gather again, see which tag comes back under each name, and
 * take the tags off. A build without statistics shows only a bin's mutex, by allocating from it. */

struct jemalloc_survey {
    uintptr_t control_mutex, base_mutex; /* outside the arena; 0 if unknown */
    size_t count;
    struct arena_mutex {
        uintptr_t address;
        const char *name; /* NULL for a bin's, and if it is unknown */
        uint32_t bytes;   /* of a bin's blocks, or 0 */
        uint16_t shards;  /* this is the first of so many */
        uint16_t stride;  /* from one shard's to the next */
    } mutexes[96];
};

enum {
    COUNTER_WORDS = 8, /* they stand just before the pthread mutex */
    TAG_SHIFT = 44,    /* above any true count */
    MALLOCX_TCACHE_NONE = 1 << 8,
    MALLOCX_ARENA_0 = 1 << 20,
};

/* As the statistics have them. No version has them all. */
static const char *const names[] = {
    "tcache_list",      "large",          "extent_avail", "extents_dirty", "extents_muzzy",
    "extents_retained", "extents_pinned", "decay_dirty",  "decay_muzzy",   "hpa_shard",
    "hpa_shard_grow",
};

/* A mutex's tag is its first place in this, plus one. */
static struct mutex_trace trace;

static void add(struct jemalloc_survey *survey, struct arena_mutex mutex)
{
    for (size_t i = 0; i < survey->count; i++)
        if (survey->mutexes[i].address == mutex.address)
            return;
    if (mutex.address && survey->count < LENGTH(survey->mutexes))
        survey->mutexes[survey->count++] = mutex;
}

/* Returns 0 if jemalloc doesn't have that number. */
__attribute__((format(printf, 2, 3))) static uint64_t read_number(size_t size, const char *format,
                                                                  ...)
{
    char name[64];
    struct text text = TEXT_IN(name);
    union {
        uint32_t narrow;
        uint64_t wide;
    } value = {.wide = 0};
    va_list arguments;

    va_start(arguments, format);
    text_add_list(&text, format, arguments);
    va_end(arguments);
    if (!jemalloc_read(name, &value, size))
        return 0;
    return size == sizeof value.narrow ? value.narrow : value.wide;
}

static unsigned bin_count(void)
{
    return (unsigned)read_number(sizeof(unsigned), "arenas.nbins");
}

static uint32_t bin_bytes(unsigned bin)
{
    return (uint32_t)read_number(sizeof(size_t), "arenas.bin.%u.size", bin);
}

/* How many words before a mutex its count of acquisitions is, or 0. That of the control mutex
 * rises before it is copied, and again when we ask for the copy. */
static size_t find_counter(uintptr_t control_mutex)
{
    const uint64_t *words = (const uint64_t *)control_mutex - COUNTER_WORDS;
    uint64_t before[COUNTER_WORDS];

    if (!os_is_readable((uintptr_t)words))
        return 0;
    memcpy(before, words, sizeof before);
    jemalloc_gather_statistics();
    uint64_t copy = read_number(sizeof copy, "stats.mutexes.ctl.num_ops");
    for (size_t i = 0; i < COUNTER_WORDS; i++)
        if (before[i] + 1 == copy && words[i] == copy + 1)
            return COUNTER_WORDS - i;
    return 0;
}

/* Other threads may be using the mutexes. A tag comes off even if its mutex is stuck. */
static void set_tags(size_t counter, bool are_on)
{
    for (size_t i = trace.count; i-- > 0;) {
        pthread_mutex_t *mutex = (pthread_mutex_t *)trace.mutexes[i];
        uint64_t *count = (uint64_t *)mutex - counter;
        bool is_locked = query_try_lock(mutex);
        if (!is_locked && are_on)
            return;
        *count = *count % (UINT64_C(1) << TAG_SHIFT) | (are_on ? (i + 1) << TAG_SHIFT : 0);
        if (is_locked)
            real.pthread_mutex_unlock(mutex);
    }
}

static uintptr_t mutex_tagged(uint64_t tag)
{
    return tag && tag <= trace.count ? trace.mutexes[tag - 1] : 0;
}

static uintptr_t mutex_named(const char *name)
{
    return mutex_tagged(read_number(sizeof(uint64_t), "stats.arenas.0.mutexes.%s.num_ops", name) >>
                        TAG_SHIFT);
}

/* A bin's count is the sum of its shards', whose tags must be consecutive. */
static void add_tagged_bin(struct jemalloc_survey *survey, unsigned bin)
{
    uint64_t shards = read_number(sizeof(uint32_t), "arenas.bin.%u.nshards", bin) ?: 1;
    uint64_t sum =
        read_number(sizeof sum, "stats.arenas.0.bins.%u.mutex.num_ops", bin) >> TAG_SHIFT;
    uint64_t steps = shards * (shards - 1) / 2;
    uint64_t tag = (sum - steps) / shards;
    uintptr_t first = mutex_tagged(tag), stride = shards > 1 ? mutex_tagged(tag + 1) - first : 0;

    if (tag * shards + steps != sum || stride > UINT16_MAX)
        return;
    for (uint64_t shard = 0; shard < shards; shard++)
        if (mutex_tagged(tag + shard) != first + shard * stride)
            return;
    add(survey,
        (struct arena_mutex){first, NULL, bin_bytes(bin), (uint16_t)shards, (uint16_t)stride});
}

/* Returns false if there are no statistics. */
static bool survey_by_tags(struct jemalloc_survey *survey)
{
    jemalloc_trace(&trace);
    jemalloc_gather_statistics();
    jemalloc_trace(NULL);
    size_t counter = trace.count ? find_counter(trace.mutexes[0]) : 0;
    if (!counter)
        return false;

    set_tags(counter, true);
    jemalloc_gather_statistics();
    set_tags(counter, false);
    survey->control_mutex = trace.mutexes[0];
    survey->base_mutex = mutex_named("base");
    for (size_t i = 0; i < LENGTH(names); i++)
        add(survey, (struct arena_mutex){mutex_named(names[i]), names[i], .shards = 1});
    for (unsigned bin = 0, bins = bin_count(); bin < bins; bin++)
        add_tagged_bin(survey, bin);
    /* The copies still have the tags. */
    jemalloc_gather_statistics();
    return true;
}

/* With no thread cache, a small block's bin is the first lock both of allocating and of freeing. */
static void add_bin_by_allocating(struct jemalloc_survey *survey, unsigned bin)
{
    uint32_t bytes = bin_bytes(bin);

    jemalloc_trace(&trace);
    void *block = entry_points.mallocx(bytes, MALLOCX_ARENA_0 | MALLOCX_TCACHE_NONE);
    size_t freeing = trace.count;
    if (block)
        entry_points.dallocx(block, MALLOCX_TCACHE_NONE);
    jemalloc_trace(NULL);
    if (!freeing || trace.count == freeing || trace.mutexes[0] != trace.mutexes[freeing])
        return;
    add(survey, (struct arena_mutex){trace.mutexes[0], NULL, bytes, .shards = 1});
    /* Getting and returning the bin's slab has taken others, which may be the arena's. */
    for (size_t i = 1; i < trace.count; i++)
        add(survey, (struct arena_mutex){trace.mutexes[i], .shards = 1});
}

/* It has no statistics. Reading this limit takes the control mutex, and then no other but it. */
static void add_extent_grow(struct jemalloc_survey *survey)
{
    size_t limit, controls = 0;

    jemalloc_trace(&trace);
    bool has_limit = JEMALLOC_READ("arena.0.retain_grow_limit", limit);
    jemalloc_trace(NULL);
    while (controls < trace.count && trace.mutexes[controls] == trace.mutexes[0])
        controls++;
    if (has_limit && controls + 1 == trace.count)
        add(survey, (struct arena_mutex){trace.mutexes[controls], "extent_grow", .shards = 1});
}

/* It may be called when jemalloc_learn_names() may. */
static void jemalloc_survey(const struct allocator *allocator, struct jemalloc_survey *survey)
{
    /* The first mallctl() in a process takes many mutexes, whatever it asks for. */
    jemalloc_gather_statistics();
    add_extent_grow(survey);
    if (survey_by_tags(survey) || query_was_abandoned() ||
        !range_has(allocator->object.extent, (uintptr_t)entry_points.mallocx))
        return;
    for (unsigned bin = 0, bins = bin_count(); bin < bins; bin++)
        add_bin_by_allocating(survey, bin);
}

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
