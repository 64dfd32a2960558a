/* The cache of rules: libunwind is asked once for each return address. */
#ifndef PRELOAD_UNWIND_RULE_CACHE_H
#define PRELOAD_UNWIND_RULE_CACHE_H

#include <string.h>

#include "collector/collector.h"
#include "collector/hash.h"
#include "preload/state/session.h"
#include "preload/unwind/rule.h"

enum {
    RULE_SLOT_BITS = 15,
    RULE_WAYS = 4,
};

/* A key is a return address with a tag in its upper bits. The tag says which table the frame's
 * module number belongs to, and, for a module that can be unloaded, how many unloads there were. */
#define TAG_RESTARTED (UINT64_C(1) << 63)
#define TAG_PERMANENT (UINT64_C(1) << 62)
#define TAG_TRANSIENT (UINT64_C(1) << 61)
#define TAG_EPOCHS (UINT64_C(1) << (61 - ADDRESS_BITS))

/* What is known of one return address. */
struct site {
    uint64_t frame; /* as the capture has it */
    struct rule rule;
};

/* The two tags that are valid now. Entries with any other tag no longer match. */
struct rule_tags {
    uint64_t permanent;
    uint64_t transient; /* for modules that may be unloaded; 0 while one is */
};

struct rule_cache {
    struct rule_entry {
        alignas(32) _Atomic uint64_t key;
        _Atomic uint64_t frame, rule[2];
    } entries[(1 << RULE_SLOT_BITS) + RULE_WAYS];
    _Atomic uint64_t removals; /* raised before any entry loses its key */
    _Atomic int lock;
};

struct unloads {
    _Atomic uint64_t count;
    _Atomic unsigned under_way;
};

extern HIDDEN struct rule_cache *rule_cache; /* see walk_prepare() */
extern HIDDEN struct unloads unloads;

/* See libunwind_load(). */
void rule_cache_load_libunwind(uintptr_t image);
void rule_cache_begin_session(void);

/* For a table that is used again: forgets all that refers to its modules and stacks. */
void rule_cache_forget(void);

/* These go around dlclose(). Another library may come to lie at the same address. */
void rule_cache_unload_begin(void);
void rule_cache_unload_end(void);

/* The threads that were unloading are not in the child. */
void rule_cache_after_fork(void);

static inline struct rule_tags rule_cache_tags(const struct collector *collector)
{
    uint64_t table = collector == session.restarted ? TAG_RESTARTED : 0;
    struct rule_tags tags = {.permanent = table | TAG_PERMANENT};
    if (likely(!unloads.under_way))
        tags.transient = table | TAG_TRANSIENT | (unloads.count % TAG_EPOCHS) << ADDRESS_BITS;
    return tags;
}

/* Finds the site and caches it. This is the only place on the recording path that waits for
 * another thread. Returns false if that thread takes longer than 100 ms. */
bool rule_cache_add(struct collector *collector, struct rule_tags tags, uintptr_t ip,
                    struct site *site);

static inline bool rule_cache_find(struct rule_tags tags, uintptr_t ip, struct site *site)
{
    struct rule_entry *entry = &rule_cache->entries[hash_slot(ip, RULE_SLOT_BITS)];
    uint64_t removals = atomic_load_explicit(&rule_cache->removals, memory_order_acquire);

    for (unsigned way = 0; way < RULE_WAYS; way++, entry++) {
        /* The acquires pair with the releases in store(): if the key is the same before and after,
         * so was the rest, unless it was removed and came back. */
        uint64_t key = atomic_load_explicit(&entry->key, memory_order_acquire);
        if (key != (ip | tags.permanent) && key != (ip | tags.transient))
            continue;
        uint64_t rule[2] = {atomic_load_explicit(&entry->rule[0], memory_order_acquire),
                            atomic_load_explicit(&entry->rule[1], memory_order_acquire)};
        site->frame = atomic_load_explicit(&entry->frame, memory_order_acquire);
        memcpy(&site->rule, rule, sizeof rule);
        return key == atomic_load_explicit(&entry->key, memory_order_acquire) &&
               removals == atomic_load_explicit(&rule_cache->removals, memory_order_relaxed);
    }
    return false;
}

#endif
