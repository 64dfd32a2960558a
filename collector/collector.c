/* Fills a capture's table with stacks, tallies, modules and the names of threads. */
#include "collector/collector.h"

#include <string.h>

#include "collector/internal.h"

/* Giving out the items of a table's sections, and reserving their memory first. */

enum {
    STEP_BYTES = 16 << 10 /* at least this much is reserved at a time */
};

/* Makes sure that the first `items` of a section are reserved. */
static bool pool_reserve(struct pools *pools, enum capture_tag tag, uint32_t items)
{
    uint32_t done = pools->reserved[tag];
    if (items <= done)
        return true;

    struct capture_section section = layout_section(&layout_full, tag);
    if (items > section.items)
        return false;
    uint64_t goal = pools->reserve ? items + STEP_BYTES / section.item_bytes : section.items;
    goal = goal < section.items ? goal : section.items;
    char *start = (char *)pools->table + section.offset + (size_t)done * section.item_bytes;
    if (pools->reserve && !pools->reserve(start, (goal - done) * section.item_bytes))
        return false;
    while (done < goal &&
           !atomic_compare_exchange_weak(&pools->reserved[tag], &done, (uint32_t)goal))
        continue;
    return true;
}

uint32_t pool_take(struct pools *pools, enum capture_tag tag, _Atomic uint32_t *used,
                   uint32_t amount)
{
    uint32_t start = atomic_load_explicit(used, memory_order_relaxed);
    do {
        if (!pool_reserve(pools, tag, start + amount))
            return 0;
    } while (!atomic_compare_exchange_weak(used, &start, start + amount));
    return start;
}

/* Stacks and their tallies. Both are filled first, then published by one compare-and-swap at the
 * head of a hash chain, and never removed. */

enum {
    HOT_EVENTS = 64, /* from here on, each lane gets its own copy of a tally */
    LOCKS_APART_MAX = COLLECTOR_SHARED_TALLIES / 8, /* see key_of() */
    RESERVE_SLICES = 12,
    SIGHTINGS_MASK = 0xffff,
};

static bool reserve_first_items(struct pools *pools)
{
    static const uint32_t first_items[SECTION_COUNT] = {
        [SECTION_TALLIES] = OVERFLOW_TALLIES,
        [SECTION_NAMES] = CAPTURE_NAMES,
        [SECTION_ALLOCATORS] = CAPTURE_ALLOCATORS,
    };

    if (pools->reserve && !pools->reserve(&pools->table->header, sizeof pools->table->header))
        return false;
    for (unsigned tag = 0; tag < SECTION_COUNT; tag++)
        if (!pool_reserve(pools, tag, first_items[tag] ? first_items[tag] : 1))
            return false;
    return true;
}

static struct capture_tally *overflow_tally(struct capture_table *table, unsigned role,
                                            unsigned size_class)
{
    return &table->tallies[role >= ROLE_KERNEL ? 2 * SIZE_CLASSES + role - ROLE_KERNEL
                                               : (role - ROLE_WAITER) * SIZE_CLASSES + size_class];
}

bool collector_init(struct collector *collector, struct capture_table *table,
                    table_reserver *reserve)
{
    collector->table = table;
    collector->pools = (struct pools){.table = table, .reserve = reserve};
    if (!reserve_first_items(&collector->pools))
        return false;
    collector->stack_words_used = 1;
    collector->tallies_used = OVERFLOW_TALLIES;
    collector->lane_tallies_used = 1;
    collector->locks_used = 1;
    collector->modules_used = 1;
    collector->path_bytes_used = 1;
    table->header = layout_full;
    collector->allocators_used = 1;
    for (unsigned role = ROLE_WAITER; role < ROLE_END; role++) {
        for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++) {
            struct capture_tally *tally = overflow_tally(table, role, size_class);
            tally->role = (uint8_t)role;
            tally->size_class = (uint8_t)(role < ROLE_KERNEL ? size_class : SIZE_CLASS_UNKNOWN);
        }
    }
    return true;
}

unsigned collector_enter_any(struct collector *collector, unsigned preferred)
{
    unsigned lane = 1 + (preferred - 1) % (COLLECTOR_LANES - 1);

    for (unsigned tries = 1; tries < COLLECTOR_LANES; tries++, lane++) {
        /* After the last lane that there is room for comes the first. */
        if (!pool_reserve(&collector->pools, SECTION_LANES, lane + 1))
            lane = 1;
        if (!pool_reserve(&collector->pools, SECTION_LANES, lane + 1))
            break;
        if (collector_try_enter(collector, lane))
            return lane;
    }
    return LANE_SHARED;
}

/* Returns a lower bound on how often this hash was seen. Each slot holds one hash and a count,
 * which other hashes lower (a majority vote), so hashes that are seen once never look frequent.
 * An update that is lost in a race only delays a hash. */
static unsigned count_sighting(struct collector *collector, uint64_t hash)
{
    _Atomic uint64_t *slot = &collector->sightings[hash_slot(hash, SIGHTING_SLOT_BITS)];
    uint64_t key = hash & ~(uint64_t)SIGHTINGS_MASK;
    uint64_t vote = atomic_load_explicit(slot, memory_order_relaxed);
    unsigned sightings = vote & SIGHTINGS_MASK;

    if (vote - sightings != key) {
        atomic_store_explicit(slot, sightings > 1 ? vote - 1 : key + 1, memory_order_relaxed);
        return 1;
    }
    if (sightings < SIGHTINGS_MASK)
        atomic_store_explicit(slot, vote + 1, memory_order_relaxed);
    return sightings + 1;
}

/* The last quarter of a pool is given out in slices. To get into a slice, a key must have been seen
 * twice as often as for the slice before it. */
static bool is_admitted(struct collector *collector, uint64_t hash, uint32_t used,
                        uint32_t capacity)
{
    uint32_t reserve = capacity / 4;
    if (used < capacity - reserve)
        return true;
    uint32_t slice = (used - (capacity - reserve)) * RESERVE_SLICES / reserve;
    return count_sighting(collector, hash) >= 2U << slice;
}

static struct capture_stack *stack_at(struct collector *collector, uint32_t index)
{
    return (struct capture_stack *)&collector->table->stack_words[index];
}

uint32_t collector_stack(struct collector *collector, const uint64_t *frames, unsigned depth,
                         unsigned flags)
{
    uint64_t hash = stack_hash(frames, depth, flags);
    size_t bytes = depth * sizeof *frames;
    _Atomic uint32_t *bucket = &collector->stack_buckets[hash_slot(hash, STACK_BUCKET_BITS)];
    /* Acquire pairs with the exchange below, after which a stack never changes. */
    uint32_t head = atomic_load_explicit(bucket, memory_order_acquire);
    uint32_t added = 0;

    do {
        for (uint32_t at = head; at; at = stack_at(collector, at)->next) {
            const struct capture_stack *stack = stack_at(collector, at);
            if (stack->hash == hash && stack->depth == depth && stack->flags == flags &&
                memcmp(stack->frames, frames, bytes) == 0)
                return at;
        }
        if (!added) {
            if (!is_admitted(collector, hash, collector->stack_words_used, COLLECTOR_STACK_WORDS))
                return 0;
            added = pool_take(&collector->pools, SECTION_STACKS, &collector->stack_words_used,
                              STACK_HEADER_WORDS + depth);
            if (!added)
                return 0;
            *stack_at(collector, added) = (struct capture_stack){
                .hash = hash, .depth = (uint16_t)depth, .flags = (uint16_t)flags};
            memcpy(stack_at(collector, added)->frames, frames, bytes);
        }
        stack_at(collector, added)->next = head;
    } while (!atomic_compare_exchange_weak(bucket, &head, added));
    return added;
}

struct tally_key {
    uint64_t fields; /* the first word of a tally */
    uint16_t held_lock;
};

static struct tally_key in_lane(struct tally_key shared, unsigned lane)
{
    return (struct tally_key){shared.fields | (uint64_t)lane << 56, shared.held_lock};
}

static uint64_t tally_hash(struct tally_key key)
{
    return key.fields ^ (uint64_t)key.held_lock << 20;
}

static _Atomic uint32_t *tally_bucket(struct collector *collector, struct tally_key key)
{
    return &collector->shards[(uint8_t)(key.fields >> 48)]
                             [hash_slot(tally_hash(key), SHARD_BUCKET_BITS)];
}

/* Nothing reserves the held lock of a tally that has none. */
static unsigned held_lock_of(const struct collector *collector, uint32_t tally)
{
    return tally < collector->pools.reserved[SECTION_HELD_LOCKS]
               ? collector->table->held_locks[tally]
               : 0;
}

static inline struct capture_tally *tally_find(struct collector *collector, struct tally_key key)
{
    /* Acquire pairs with the exchange in tally_add(). */
    uint32_t at = atomic_load_explicit(tally_bucket(collector, key), memory_order_acquire);
    for (; at; at = collector->next_tally[at]) {
        struct capture_tally *tally = &collector->table->tallies[at];
        if (memcmp(tally, &key.fields, sizeof key.fields) == 0 &&
            (tally->role != ROLE_HOLDER || held_lock_of(collector, at) == key.held_lock))
            return tally;
    }
    return NULL;
}

/* Two threads may add the same key at once. Readers add such duplicates up. */
static struct capture_tally *tally_add(struct collector *collector, struct tally_key key)
{
    uint32_t added = pool_take(&collector->pools, SECTION_TALLIES, &collector->tallies_used, 1);
    if (!added ||
        (key.held_lock && !pool_reserve(&collector->pools, SECTION_HELD_LOCKS, added + 1)))
        return NULL;
    if (key.held_lock)
        collector->table->held_locks[added] = key.held_lock;
    memcpy(&collector->table->tallies[added], &key.fields, sizeof key.fields);

    _Atomic uint32_t *bucket = tally_bucket(collector, key);
    uint32_t head = atomic_load_explicit(bucket, memory_order_relaxed);
    do
        collector->next_tally[added] = head;
    while (!atomic_compare_exchange_weak(bucket, &head, added));
    return &collector->table->tallies[added];
}

static uint32_t shared_tallies_used(const struct collector *collector)
{
    return collector->tallies_used - collector->lane_tallies_used;
}

/* The key in the shared lane. A holder gets a tally for each lock only while the table is nearly
 * empty, so that many locks can't crowd out the stacks. */
static inline struct tally_key key_of(struct collector *collector, const struct sample *sample)
{
    struct tally_key key = {sample->stack | (uint64_t)sample->role << 32 |
                                (uint64_t)sample->operation << 40 |
                                (uint64_t)sample->size_class << 48,
                            sample->held_lock};

    if (key.held_lock && shared_tallies_used(collector) >= LOCKS_APART_MAX &&
        !tally_find(collector, key))
        key.held_lock = 0;
    return key;
}

static struct capture_tally *shared_tally(struct collector *collector, struct tally_key key,
                                          const struct sample *sample)
{
    struct capture_tally *tally = sample->stack ? tally_find(collector, key) : NULL;

    if (!tally && sample->stack &&
        is_admitted(collector, hash_add(0, tally_hash(key)), shared_tallies_used(collector),
                    COLLECTOR_SHARED_TALLIES))
        tally = tally_add(collector, key);
    return tally ? tally : overflow_tally(collector->table, sample->role, sample->size_class);
}

static struct capture_tally *tally_choose(struct collector *collector, unsigned lane,
                                          struct tally_key key, const struct sample *sample)
{
    struct capture_tally *shared = shared_tally(collector, key, sample);
    if (lane == LANE_SHARED || shared->stack != sample->stack ||
        shared->sums[SUM_EVENTS] < HOT_EVENTS ||
        collector->lane_tallies_used >= COLLECTOR_LANE_TALLIES)
        return shared;
    struct capture_tally *own = tally_add(collector, in_lane(key, lane));
    if (own)
        collector->lane_tallies_used++;
    return own ? own : shared;
}

static ALWAYS_INLINE void add_to_tally(struct capture_tally *tally, const struct sample *sample,
                                       bool owned)
{
    counter_add(&tally->sums[SUM_WAIT_NS], sample->wait_ns, owned);
    counter_add(&tally->sums[SUM_FOREIGN_NS], sample->foreign_ns, owned);
    if (sample->role == ROLE_WAITER) {
        counter_raise(&tally->max_ns, sample->wait_ns, owned);
    } else {
        counter_raise(&tally->max_ns, sample->max_ns, owned);
        counter_add(&tally->sums[SUM_WAKE_NS], sample->wake_ns, owned);
        counter_add(&tally->sums[SUM_LONG_NS], sample->long_ns, owned);
        counter_add(&tally->sums[SUM_PREEMPTED_NS], sample->preempted_ns, owned);
    }
    counter_add(&tally->sums[SUM_EVENTS], sample->weight ? sample->weight : 1, owned);
}

/* A wait counts where it ended, and its time where it was spent. */
static ALWAYS_INLINE void add_to_timeline(struct capture_lane *lane, const struct sample *sample,
                                          bool owned)
{
    unsigned bucket = timeline_bucket(sample->end_ns);
    uint64_t until = sample->end_ns;
    uint64_t left = sample->wait_ns;

    counter_add(&lane->timeline[bucket].count, 1, owned);
    for (; bucket && left > until - timeline_start_ns(bucket); bucket--) {
        uint64_t part = until - timeline_start_ns(bucket);
        counter_add(&lane->timeline[bucket].wait_ns, part, owned);
        left -= part;
        until -= part;
    }
    counter_add(&lane->timeline[bucket].wait_ns, left, owned);
}

static ALWAYS_INLINE void add_to_lane(struct capture_lane *lane, const struct sample *sample,
                                      bool owned)
{
    if (sample->end_ns > atomic_load_explicit(&lane->latest_ns, memory_order_relaxed))
        atomic_store_explicit(&lane->latest_ns, sample->end_ns, memory_order_relaxed);
    if (sample->role != ROLE_WAITER)
        return;
    counter_add(&lane->histogram[histogram_bucket(sample->wait_ns)], 1, owned);
    counter_add(&lane->names[sample->thread_name].count, 1, owned);
    counter_add(&lane->names[sample->thread_name].wait_ns, sample->wait_ns, owned);
    counter_add(&lane->sampled_count, sample->is_sampled, owned);
    add_to_timeline(lane, sample, owned);
}

static NOINLINE void add_slowly(struct collector *collector, unsigned lane, struct tally_key key,
                                const struct sample *sample)
{
    struct capture_tally *tally = tally_choose(collector, lane, key, sample);
    add_to_tally(tally, sample, tally->lane != LANE_SHARED);
    add_to_lane(&collector->table->lanes[lane], sample, lane != LANE_SHARED);
}

void collector_add(struct collector *collector, unsigned lane, const struct sample *sample)
{
    struct tally_key key = key_of(collector, sample);
    struct capture_tally *own =
        lane == LANE_SHARED ? NULL : tally_find(collector, in_lane(key, lane));
    if (!own) {
        add_slowly(collector, lane, key, sample);
        return;
    }
    add_to_tally(own, sample, true);
    add_to_lane(&collector->table->lanes[lane], sample, true);
}

void collector_set_allocator(struct collector *collector, unsigned index,
                             const struct capture_allocator *allocator)
{
    collector->table->allocators[index] = *allocator;
    for (uint32_t used = collector->allocators_used; used <= index;)
        atomic_compare_exchange_weak(&collector->allocators_used, &used, index + 1);
}

static unsigned lanes_used(const struct collector *collector)
{
    unsigned used = collector->pools.reserved[SECTION_LANES];
    while (used && !collector->table->lanes[used - 1].latest_ns)
        used--;
    return used;
}

void collector_pieces(const struct collector *collector, struct capture_pieces *pieces)
{
    uint64_t items[SECTION_COUNT] = {[SECTION_PROCESS] = 1, [SECTION_NAMES] = CAPTURE_NAMES};

    /* In the table's order, so that whatever a counted item refers to is counted too. */
    items[SECTION_LANES] = lanes_used(collector);
    items[SECTION_TALLIES] = collector->tallies_used;
    items[SECTION_HELD_LOCKS] = collector->pools.reserved[SECTION_HELD_LOCKS];
    if (items[SECTION_HELD_LOCKS] > items[SECTION_TALLIES])
        items[SECTION_HELD_LOCKS] = items[SECTION_TALLIES];
    items[SECTION_STACKS] = collector->stack_words_used;
    items[SECTION_MODULES] = collector->modules_used;
    items[SECTION_PATHS] = collector->path_bytes_used;
    items[SECTION_LOCKS] = collector->locks_used;
    items[SECTION_ALLOCATORS] = collector->allocators_used;

    pieces->header = layout_compact(items);
    for (unsigned i = 0; i < SECTION_COUNT; i++) {
        pieces->sections[i].start = (const char *)collector->table + layout_full.sections[i].offset;
        pieces->sections[i].bytes = layout_section_bytes(pieces->header.sections[i]);
    }
}

enum {
    NAME_CLAIMED = 1,
    NAME_READY,
};

unsigned collector_module(struct collector *collector, const char *path, const uint8_t *build_id,
                          size_t build_id_bytes, unsigned flags)
{
    struct capture_table *table = collector->table;
    struct capture_module module = {.flags = (uint16_t)flags};

    if (build_id_bytes && build_id_bytes <= CAPTURE_BUILD_ID_MAX) {
        module.build_id_bytes = (uint16_t)build_id_bytes;
        memcpy(module.build_id, build_id, build_id_bytes);
    }
    for (unsigned i = 1; i < collector->modules_used; i++) {
        const struct capture_module *known = &table->modules[i];
        if (memcmp(known->build_id, module.build_id, sizeof module.build_id) == 0 &&
            strcmp(&table->paths[known->path], path) == 0)
            return i;
    }

    uint32_t bytes = (uint32_t)strlen(path) + 1;
    uint32_t path_at =
        pool_take(&collector->pools, SECTION_PATHS, &collector->path_bytes_used, bytes);
    unsigned index =
        path_at ? pool_take(&collector->pools, SECTION_MODULES, &collector->modules_used, 1) : 0;
    if (index) {
        memcpy(&table->paths[path_at], path, bytes);
        /* Not the whole structure, as a reader may be loading its path. */
        table->modules[index].flags = module.flags;
        table->modules[index].build_id_bytes = module.build_id_bytes;
        memcpy(table->modules[index].build_id, module.build_id, sizeof module.build_id);
        /* Release pairs with a reader's acquire, which then sees the text. */
        __atomic_store_n(&table->modules[index].path, path_at, __ATOMIC_RELEASE);
    }
    return index;
}

/* A name that another thread is still writing is skipped, so a name can stand twice. */
unsigned collector_thread_name(struct collector *collector, const char name[CAPTURE_NAME_BYTES])
{
    struct capture_name *names = collector->table->names;
    unsigned index = 1;

    for (; index < CAPTURE_NAMES; index++) {
        /* This load pairs with the store of NAME_READY, and then sees the text. */
        uint32_t state = names[index].ready;
        if (!state && atomic_compare_exchange_strong(&names[index].ready, &state, NAME_CLAIMED)) {
            memcpy(names[index].text, name, CAPTURE_NAME_BYTES - 1);
            names[index].ready = NAME_READY;
            break;
        }
        if (state == NAME_READY && memcmp(names[index].text, name, CAPTURE_NAME_BYTES - 1) == 0)
            break;
    }
    index %= CAPTURE_NAMES;
    names[index].threads++;
    return index;
}
