/* The cache of rules. */
#include "preload/unwind/unwind.h"

#include <assert.h>
#include <errno.h>
#include <linux/futex.h>

#include "preload/base/settings.h"
#include "preload/base/valgrind.h"
#include "preload/libc/libc.h"

/* How long a thread waits for the lock. Its holder may have to queue for a CPU behind every other
 * thread, so each of those adds to the time. */
#define LOCK_WAIT_NS (100 * MILLISECOND)
#define LOCK_WAIT_PER_THREAD_NS MILLISECOND

enum {
    LOCK_FREE,
    LOCK_HELD,
    LOCK_AWAITED,
};

struct rule_cache *rule_cache;
struct unloads unloads;

/* A child inherits these: if it was forked while a thread was in libunwind, its data may be half
 * changed. */
static atomic_bool has_libunwind, is_stepping;
static bool was_tried;
static atomic_bool has_finished_loading;

/* libunwind takes far more stack than a host may have left. */
static alignas(16) char own_stack[64 << 10];

void rule_cache_load_libunwind(uintptr_t image)
{
    if (settings.unwind == UNWIND_AUTO && !was_tried) {
        was_tried = true;
        has_libunwind = libunwind_load(image);
    }
    has_finished_loading = true;
}

void rule_cache_begin_session(void)
{
    if (is_stepping && atomic_exchange(&has_libunwind, false))
        session_remark("This process was forked while libunwind was busy, so its stacks follow "
                       "frame pointers only and may skip callers.");
}

static void clear_entries(void)
{
    rule_cache->removals++;
    for (size_t i = 0; i < LENGTH(rule_cache->entries); i++)
        if (rule_cache->entries[i].key)
            rule_cache->entries[i].key = 0;
}

void rule_cache_unload_begin(void)
{
    unloads.under_way++;
}

void rule_cache_unload_end(void)
{
    uint64_t epoch = ++unloads.count % TAG_EPOCHS;

    /* The count in the tags wraps around, so old entries would match again. */
    if (!epoch && rule_cache)
        clear_entries();
    /* It is zero already in a child that a destructor forked. */
    if (unloads.under_way)
        unloads.under_way--;
}

void rule_cache_after_fork(void)
{
    unloads.count++;
    unloads.under_way = 0;
}

static bool change_lock(int from, int to)
{
    return atomic_compare_exchange_strong(&rule_cache->lock, &from, to);
}

static bool try_lock(void)
{
    if (!change_lock(LOCK_FREE, LOCK_HELD))
        return false;
    rule_cache->locked_ns = os_clock_ns(CLOCK_MONOTONIC);
    return true;
}

/* Sleeps until the lock may be free. `since` starts as 0. Returns false once this thread has waited
 * too long, or the holder has held too long: nobody waits for one that is stuck. */
static bool wait_for_lock(uint64_t *since)
{
    uint64_t now = os_clock_ns(CLOCK_MONOTONIC), locked = rule_cache->locked_ns;

    if (!*since)
        *since = now;
    uint64_t deadline = (locked && locked < *since ? locked : *since) + LOCK_WAIT_NS +
                        os_count_threads() * LOCK_WAIT_PER_THREAD_NS;
    if (now >= deadline)
        return false;

    struct timespec until = os_timespec(deadline);
    change_lock(LOCK_HELD, LOCK_AWAITED);
    if (os_may_limit_waits())
        SYSCALL(futex, &rule_cache->lock, FUTEX_WAIT_BITSET_PRIVATE, LOCK_AWAITED, &until, NULL,
                FUTEX_BITSET_MATCH_ANY);
    return true;
}

/* All are woken, since most wait for the rule that was just added. */
static void unlock_cache(void)
{
    rule_cache->locked_ns = 0;
    if (atomic_exchange(&rule_cache->lock, LOCK_FREE) != LOCK_HELD)
        SYSCALL(futex, &rule_cache->lock, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

void rule_cache_forget(void)
{
    uint64_t since = 0;
    bool is_locked;

    while (!(is_locked = try_lock()) && wait_for_lock(&since))
        continue;
    unloads.count++;
    clear_entries();
    modules_forget();
    if (is_locked)
        unlock_cache();
    rule_cache_begin_session();
}

static void store(uint64_t key, uintptr_t ip, const struct site *site)
{
    static unsigned next_replaced;
    struct rule_entry *ways = &rule_cache->entries[hash_slot(ip, RULE_SLOT_BITS)];
    unsigned way = 0;
    uint64_t rule[2];

    while (way < RULE_WAYS && ways[way].key && ways[way].key % (UINT64_C(1) << ADDRESS_BITS) != ip)
        way++;
    struct rule_entry *entry = &ways[way < RULE_WAYS ? way : next_replaced++ % RULE_WAYS];
    static_assert(sizeof rule == sizeof site->rule, "a rule is two words");
    memcpy(rule, &site->rule, sizeof rule);
    if (entry->key)
        rule_cache->removals++;
    atomic_store_explicit(&entry->key, 0, memory_order_relaxed);
    atomic_store_explicit(&entry->rule[0], rule[0], memory_order_release);
    atomic_store_explicit(&entry->rule[1], rule[1], memory_order_release);
    atomic_store_explicit(&entry->frame, site->frame, memory_order_release);
    atomic_store_explicit(&entry->key, key, memory_order_release);
}

static struct rule rule_without_entry(uintptr_t ip)
{
    return os_memory_matches(ip - ARCH_TRAMPOLINE_RETURN_OFFSET, (const uint8_t *)ARCH_TRAMPOLINE,
                             sizeof ARCH_TRAMPOLINE - 1)
               ? (struct rule){ARCH_TRAMPOLINE_RULE}
               : (struct rule){.kind = RULE_CHAIN};
}

static struct site site_in(const struct module *module, uintptr_t ip)
{
    const ElfW(Phdr) *segment = object_segment(&module->object, PT_LOAD, ip - 1);
    struct site site = {.rule.kind = RULE_NOT_CODE};

    if (!segment || !(segment->p_flags & PF_X))
        return site;
    /* A file may be linked at an address too high for a frame, and loaded lower. */
    uint64_t in_file = ip - 1 - module->object.bias;
    site.frame = module->index && !(in_file >> FRAME_OFFSET_BITS)
                     ? frame_make(module->index, in_file)
                     : frame_make(0, ip - 1);
    site.rule.kind = RULE_CHAIN;
    if (has_libunwind && settings.unwind == UNWIND_AUTO) {
        is_stepping = true;
        site.rule = libunwind_rule(module, ip);
        is_stepping = false;
    }
    if (site.rule.kind == RULE_CHAIN)
        site.rule = rule_without_entry(ip);
    if (site.rule.kind == RULE_CHAIN && settings.unwind == UNWIND_AUTO &&
        host_libc.lacks_unwind_tables && object_is_libc(&module->object))
        site.rule = arch_rule_from_code(ip, object_segment_range(&module->object, segment));
    if (object_is_heapjam(&module->object))
        site.rule.flags |= RULE_HIDDEN;
    return site;
}

/* Generated code has no unwind entries. The JVM's and V8's keeps frame pointers. */
static struct rule rule_outside_files(uintptr_t ip)
{
    struct rule rule = rule_without_entry(ip);

    /* Only the word with the call's last byte: the code may be at the start of its mapping. */
    if (rule.kind == RULE_CHAIN && !os_is_readable((ip - 1) & -sizeof ip))
        rule.kind = RULE_NOT_CODE;
    rule.flags = RULE_NO_FILE;
    return rule;
}

struct request {
    struct collector *collector;
    struct rule_tags tags;
    uintptr_t ip;
    struct site *site;
};

static void compute_site(void *argument)
{
    const struct request *request = argument;
    bool is_final = has_finished_loading;
    uintptr_t ip = request->ip;
    const struct module *module =
        module_at(request->collector, ip - 1, request->tags.transient ? unloads.count + 1 : 0);
    uint64_t tag =
        module && module->is_permanent ? request->tags.permanent : request->tags.transient;

    *request->site =
        module ? site_in(module, ip) : (struct site){frame_make(0, ip - 1), rule_outside_files(ip)};
    /* Until libunwind is loaded the rule is only a guess, and is not cached. */
    if (!is_final)
        request->site->rule.flags |= RULE_UNSTABLE;
    else if (tag)
        store(ip | tag, ip, request->site);
}

/* A library can be loaded where generated code was, with no dlclose() to tell us. */
static bool find_current(struct rule_tags tags, uintptr_t ip, struct site *site)
{
    return rule_cache_find(tags, ip, site) &&
           !(site->rule.flags & RULE_NO_FILE && module_is_known_at(ip));
}

bool rule_cache_add(struct collector *collector, struct rule_tags tags, uintptr_t ip,
                    struct site *site)
{
    if (find_current(tags, ip, site))
        return true;

    struct request request = {collector, tags, ip, site};
    int saved_errno = errno;
    uint64_t since = 0;
    bool is_found = false;
    /* A handler must not run on our stack, or stop us while we hold the lock. */
    signal_mask mask = os_block_signals();

    while (!is_found) {
        if (try_lock()) {
            if (!find_current(tags, ip, site))
                own_stack_call(compute_site, &request, own_stack, sizeof own_stack);
            unlock_cache();
            is_found = true;
        } else if (wait_for_lock(&since)) {
            /* A crowd wants the same rule, and must not queue for the lock once that is there. */
            is_found = find_current(tags, ip, site);
        } else {
            break;
        }
    }
    os_restore_signals(mask);
    errno = saved_errno;
    return is_found;
}
