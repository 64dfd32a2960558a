/* Names for jemalloc's mutexes, without symbols and without its headers.
 *
 * Gathering statistics takes an arena's mutexes in a fixed order, so one traced mallctl() shows
 * where arena 0 keeps each. Every arena has the same layout. Offsets count from the anchor,
 * the address of the arena's count of active pages, which is the only one that mallctl() returns.
 */
#include "preload/probes/jemalloc/names.h"

#include "collector/common/text.h"
#include "preload/probes/jemalloc/control.h"
#include "preload/probes/jemalloc/mutexes.h"
#include "preload/probes/jemalloc/sizes.h"
#include "preload/record/wait.h"

enum {
    /* An arena's base (its metadata allocator) starts with the arena's number, and has its mutex
     * within this many bytes. */
    BASE_HEADER_MAX = 256,
};

/* The order of 5.3, between the base's mutex and the bins'. NULL is the base's again. */
static const char *const order[] = {
    "tcache_list",      "large",         NULL,
    "extent_avail",     "extents_dirty", "extents_muzzy",
    "extents_retained", "decay_dirty",   "decay_muzzy",
};

static struct {
    atomic_bool is_ready;
    uintptr_t control_mutex, first_base_mutex;
    ptrdiff_t self_at, self_to; /* a word that points into its own arena, to check an anchor by */
    ptrdiff_t base_at;          /* the word that points to the arena's base */
    size_t count;
    struct member {
        ptrdiff_t at;
        const char *name; /* NULL for a bin */
        uint32_t bytes, shard;
    } members[1024];
} layout;

static void add_member(uintptr_t anchor, uintptr_t mutex, struct member member)
{
    member.at = (ptrdiff_t)(mutex - anchor);
    if (layout.count < LENGTH(layout.members))
        layout.members[layout.count++] = member;
}

/* Returns the address of the last bin's mutex, or 0 if the trace isn't as expected. */
static uintptr_t add_bins(uintptr_t anchor, const uintptr_t *mutex, const uintptr_t *end)
{
    unsigned bins = 0;

    JEMALLOC_READ("arenas.nbins", bins);
    for (unsigned bin = 0; bin < bins; bin++) {
        char name[48];
        size_t bytes = 0;
        uint32_t shards = 0;
        struct text text = TEXT_IN(name);
        text_add(&text, "arenas.bin.%u.size", bin);
        JEMALLOC_READ(name, bytes);
        text = TEXT_IN(name);
        text_add(&text, "arenas.bin.%u.nshards", bin);
        JEMALLOC_READ(name, shards);
        for (uint32_t shard = 0; shard < shards; shard++, mutex++) {
            if (mutex == end || mutex[0] <= mutex[-1])
                return 0;
            add_member(
                anchor, *mutex,
                (struct member){.bytes = (uint32_t)bytes, .shard = shards > 1 ? shard + 1 : 0});
        }
    }
    return mutex[-1];
}

static bool find_pointers(uintptr_t anchor, struct range arena, uintptr_t base_mutex)
{
    for (uintptr_t at = anchor; at < arena.end; at += sizeof at) {
        uintptr_t word = *(const uintptr_t *)at;
        if (!layout.self_at && at != anchor && range_has(arena, word)) {
            layout.self_at = (ptrdiff_t)(at - anchor);
            layout.self_to = (ptrdiff_t)(word - anchor);
        }
        if (!layout.base_at && base_mutex - word < BASE_HEADER_MAX)
            layout.base_at = (ptrdiff_t)(at - anchor);
    }
    return layout.self_at && layout.base_at;
}

void jemalloc_learn_names(void)
{
    static struct mutex_trace trace;
    uintptr_t anchor = 0;
    size_t limit;

    if (!JEMALLOC_READ("experimental.arenas.0.pactivep", anchor))
        return;
    jemalloc_trace(&trace);
    JEMALLOC_READ("arena.0.retain_grow_limit", limit);
    if (trace.count == 2)
        add_member(anchor, trace.mutexes[1], (struct member){.name = "extent_grow"});
    jemalloc_trace(&trace);
    jemalloc_gather_statistics();
    jemalloc_trace(NULL);

    /* The control mutex comes first, then arena 0's base, and then the order. */
    const uintptr_t *seen = trace.mutexes + 2;
    uintptr_t base_mutex = trace.mutexes[1];
    if (trace.count < 2 + LENGTH(order))
        return;
    for (size_t i = 0; i < LENGTH(order); i++) {
        if ((seen[i] == base_mutex) != (order[i] == NULL))
            return;
        if (order[i])
            add_member(anchor, seen[i], (struct member){.name = order[i]});
    }
    uintptr_t last = add_bins(anchor, seen + LENGTH(order), trace.mutexes + trace.count);
    layout.control_mutex = trace.mutexes[0];
    layout.first_base_mutex = base_mutex;
    layout.is_ready = last && find_pointers(anchor, (struct range){seen[0], last}, base_mutex);
    if (layout.is_ready)
        jemalloc_learn_sizes((struct range){anchor, last},
                             *(const uintptr_t *)(anchor + (uintptr_t)layout.base_at));
}

static bool read_word(uintptr_t at, uintptr_t *word)
{
    if (!os_is_readable(at))
        return false;
    *word = *(const uintptr_t *)at;
    return true;
}

/* Returns the arena's base if this is an arena's anchor, or else 0. */
static uintptr_t base_of(uintptr_t anchor)
{
    uintptr_t word = 0;
    if (!read_word(anchor + (uintptr_t)layout.self_at, &word) ||
        word != anchor + (uintptr_t)layout.self_to ||
        !read_word(anchor + (uintptr_t)layout.base_at, &word) || !os_is_readable(word))
        return 0;
    return word;
}

static void name_member(struct capture_lock *lock, unsigned arena, const struct member *member)
{
    if (member->name)
        lock_set_name(lock, arena + 1, 0, "arena %u %s", arena, member->name);
    else if (member->shard)
        lock_set_name(lock, arena + 1, member->bytes, "arena %u bin %u B shard %u", arena,
                      member->bytes, member->shard - 1);
    else
        lock_set_name(lock, arena + 1, member->bytes, "arena %u bin %u B", arena, member->bytes);
}

void jemalloc_describe(const struct allocator *allocator, struct capture_lock *lock)
{
    (void)allocator;
    if (!layout.is_ready)
        return;
    if (lock->address == layout.control_mutex)
        lock_set_name(lock, 0, 0, "ctl");
    if (lock->address == layout.first_base_mutex)
        lock_set_name(lock, 0, 0, "arena 0 base");
    for (size_t i = 0; i < layout.count && !lock->name[0]; i++) {
        uintptr_t base = base_of(lock->address - (uintptr_t)layout.members[i].at);
        if (base)
            name_member(lock, *(const unsigned *)base, &layout.members[i]);
    }
}
