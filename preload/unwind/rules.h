/* The cache of rules: each return address is learnt once, and then costs one look-up. */
#ifndef PRELOAD_UNWIND_RULES_H
#define PRELOAD_UNWIND_RULES_H

#include <string.h>

#include "collector/collector.h"
#include "collector/hash.h"
#include "preload/session.h"
#include "preload/unwind/rule.h"

enum {
    RULE_SLOT_BITS = 15,
    RULE_WAYS = 4,
};

/* A tag lies above the address: a bit for the table, one for each kind, and the unloads so far. */
#define TAG_SUCCESSOR (UINT64_C(1) << 63)
#define TAG_PERMANENT (UINT64_C(1) << 62)
#define TAG_TRANSIENT (UINT64_C(1) << 61)
#define TAG_EPOCHS (UINT64_C(1) << (61 - ADDRESS_BITS))

struct site {
    uint64_t frame; /* as the capture has it */
    struct rule rule;
};

/* An entry's key is its address under one of two tags, so that a change of tag forgets it. */
struct rule_tags {
    uint64_t permanent;
    uint64_t transient; /* for modules that may be unloaded; 0 while one is */
};

struct rule_cache {
    WHOLE_PAGES struct rule_entry {
        alignas(32) _Atomic uint64_t key;
        _Atomic uint64_t frame, rule;
    } entries[(1 << RULE_SLOT_BITS) + RULE_WAYS];
    _Atomic int lock;
};

struct unloads {
    _Atomic uint64_t count;
    _Atomic unsigned under_way;
};

extern HIDDEN struct rule_cache rule_cache;
extern HIDDEN struct unloads unloads;

void rules_load_unwinder(void);
void rules_begin_session(void);

/* These go around dlclose(). Another library may come to lie at the same address. */
void rules_unload_begin(void);
void rules_unload_end(void);

static inline struct rule_tags rules_tags(const struct collector *collector)
{
    uint64_t table = collector == session.successor ? TAG_SUCCESSOR : 0;
    struct rule_tags tags = {.permanent = table | TAG_PERMANENT};
    if (likely(!unloads.under_way))
        tags.transient = table | TAG_TRANSIENT | (unloads.count % TAG_EPOCHS) << ADDRESS_BITS;
    return tags;
}

/* The one place on the recording path that can meet another thread. Returns false if that thread
 * takes longer than 100 ms. */
bool rules_learn(struct collector *collector, struct rule_tags tags, uintptr_t ip,
                 struct site *site);

static inline bool rules_find(struct rule_tags tags, uintptr_t ip, struct site *site)
{
    struct rule_entry *entry = &rule_cache.entries[hash_slot(ip, RULE_SLOT_BITS)];

    for (unsigned way = 0; way < RULE_WAYS; way++, entry++) {
        /* The acquires pair with the releases in store(): if the key is the same before and after,
         * so was the rest. */
        uint64_t key = atomic_load_explicit(&entry->key, memory_order_acquire);
        if (key != (ip | tags.permanent) && key != (ip | tags.transient))
            continue;
        uint64_t rule = atomic_load_explicit(&entry->rule, memory_order_acquire);
        site->frame = atomic_load_explicit(&entry->frame, memory_order_acquire);
        memcpy(&site->rule, &rule, sizeof rule);
        return key == atomic_load_explicit(&entry->key, memory_order_relaxed);
    }
    return false;
}

#endif
