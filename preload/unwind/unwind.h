/* Stack unwinding inside the host. */
#ifndef PRELOAD_UNWIND_UNWIND_H
#define PRELOAD_UNWIND_UNWIND_H

#include <string.h>

#include "preload/state/state.h"

/* A rule's flags. */
enum {
    RULE_HIDDEN = 1,   /* a frame of our own */
    RULE_NO_FILE = 2,  /* generated code */
    RULE_UNSTABLE = 4, /* asking again may give a better answer */
};

struct module {
    struct object object;
    struct range unindexed; /* its .eh_frame, if the linker made no index of that */
    unsigned index;         /* in the capture; 0 if it found no room */
    bool is_permanent;      /* loaded with the program, and so never unloaded */
};

/* libunwind.c: Our private copy of libunwind. */

/* What it calls in place of the libraries that it was linked with. */
import_finder libunwind_find_import;

/* Loads a private copy and checks it. `image` is 0, or where `heapjam attach` has put its segments.
 * If that fails, it adds a remark that says why, and returns false. Needs 24 KiB of stack. Safe
 * under the allocator's locks. */
bool libunwind_load(uintptr_t image);

/* One thread at a time, with 16 KiB of stack, after libunwind_load(). */
struct rule libunwind_rule(const struct module *module, uintptr_t return_address);

/* modules.c: From an address to its module, without the loader's lock: dlclose() calls free() under
 * it. */

/* At startup, with the last object in the loader's list that is certain to stay. */
void modules_start(const struct link_map *last);
const struct link_map *modules_last_permanent(void);

/* For a new table. As with module_at(), one thread at a time. */
void modules_forget(void);

/* When recording begins. */
void modules_zero_on_fork(void);

/* Whether it was loaded with the program; and the first that wasn't, or NULL. Safe anywhere. */
bool module_is_permanent(const struct link_map *wanted);
const struct link_map *modules_first_opened(void);

/* Finds the module at an address and adds it to the capture, or returns NULL. A module that can be
 * unloaded is looked up again when `epoch` has changed, and always if it is 0. One thread at a
 * time. */
const struct module *module_at(struct collector *collector, uintptr_t address, uint64_t epoch);

/* Whether the loader can tell at little cost that a file is loaded at the address. */
bool module_is_known_at(uintptr_t address);

/* rule_cache.c: The cache of rules: libunwind is asked once for each return address. */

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
    _Atomic uint64_t locked_ns; /* when its holder took the lock, or 0 */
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

/* Finds the site, and caches it if it is new. This is the only place on the recording path that
 * waits for another thread. Returns false if that takes over 100 ms, plus 1 ms for each of the
 * host's threads. */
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

/* walk.c: The stack walker: follows frame pointers where they are real, and libunwind's rules
 * elsewhere. */

/* Walks the calling thread's stack from `start`, a caller's registers, and returns its number in
 * the collector. The caller has entered `lane`. `flags` is 0 or STACK_INSIDE.
 *
 * Safe under the allocator's locks and in a signal handler, whatever is in the registers and on the
 * stack. Needs 1 KiB of stack and 8 bytes a frame. */
uint32_t walk_stack(struct collector *collector, unsigned lane, const struct registers *start,
                    unsigned flags);

/* Maps the walker's caches, before the first walk of each process. Returns false if it can't. They
 * hold numbers from this process's table, so a forked child finds them empty. */
bool walk_prepare(void);

/* Gives the return addresses themselves, and their count. They are certain if unwind rules led to
 * the end of the stack, and through no signal handler. */
size_t walk_addresses(struct collector *collector, struct registers start, uintptr_t *addresses,
                      size_t most, bool *is_certain);

#endif
