/* DWARF's call-site entry names the function that a frame called. If the next frame belongs to a
 * different function, follow tail calls towards it for as long as only one path can lead there. */
#include "report/symbols/tail_calls.h"

#include "collector/hash.h"
#include "report/symbols/targets.h"

enum {
    CHAIN_MAX = 32,
    SEARCH_MAX = 256, /* functions */
};

struct tail_calls {
    struct targets *targets;
    GHashTable *cache; /* struct missing_frames */
};

struct missing_frames {
    const struct site *caller;
    struct callee callee;
    GPtrArray *frames;
};

enum reach {
    REACH_NEVER,
    REACH_MAYBE, /* through code without debug information */
    REACH_KNOWN,
};

static guint missing_hash(const void *item)
{
    const struct missing_frames *missing = item;
    return hash_slot(
        hash_add(hash_add(0, (uintptr_t)missing->caller), (uintptr_t)missing->callee.site), 32);
}

static gboolean missing_equal(const void *left, const void *right)
{
    const struct missing_frames *a = left, *b = right;
    return a->caller == b->caller && a->callee.site == b->callee.site &&
           a->callee.operation == b->callee.operation && a->callee.adjacent == b->callee.adjacent;
}

static void missing_free(void *item)
{
    struct missing_frames *missing = item;
    g_ptr_array_unref(missing->frames);
    g_free(missing);
}

struct tail_calls *tail_calls_new(struct modules *modules, const char *prefix)
{
    struct tail_calls *tail_calls = g_new(struct tail_calls, 1);
    tail_calls->targets = targets_new(modules, prefix);
    tail_calls->cache = g_hash_table_new_full(missing_hash, missing_equal, missing_free, NULL);
    return tail_calls;
}

void tail_calls_free(struct tail_calls *tail_calls)
{
    targets_free(tail_calls->targets);
    g_hash_table_unref(tail_calls->cache);
    g_free(tail_calls);
}

/* Some entry points only jump to another. */
static bool entry_leads_to(unsigned entry, unsigned operation)
{
    static const struct {
        unsigned from, to;
    } jumps[] = {
        {OP_DELETE, OP_FREE},          {OP_DELETE, OP_SDALLOCX}, {OP_NEW, OP_MALLOC},
        {OP_REALLOCARRAY, OP_REALLOC}, {OP_RALLOCX, OP_REALLOC}, {OP_ALIGNED_ALLOC, OP_MEMALIGN},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(jumps); i++)
        if (entry == jumps[i].from && operation == jumps[i].to)
            return true;
    return entry == operation;
}

static bool is_callee(const struct target *target, struct callee callee)
{
    if (!callee.site)
        return target->entry && entry_leads_to(target->entry, callee.operation);
    if (target->function)
        return target->function == callee.site->function;
    return target->symbol && target->symbol == callee.site->symbol;
}

static enum reach reach_of(struct targets *targets, const struct target *start,
                           struct callee callee)
{
    g_autoptr(GPtrArray) queue = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    enum reach reach = REACH_NEVER;

    g_ptr_array_add(queue, (void *)start);
    for (guint i = 0; i < queue->len; i++) {
        const struct target *target = queue->pdata[i];
        if (is_callee(target, callee))
            return REACH_KNOWN;
        if (target->entry)
            continue;
        if (!target->function || g_hash_table_size(seen) >= SEARCH_MAX) {
            reach = REACH_MAYBE;
        } else if (g_hash_table_add(seen, target->function)) {
            const GArray *jumps = targets_of_jumps(targets, target);
            for (guint j = 0; j < jumps->len; j++)
                g_ptr_array_add(queue, &g_array_index(jumps, struct target, j));
        }
    }
    return reach;
}

static const struct frame *outermost_frame(const struct site *site)
{
    return site->frames->pdata[site->frames->len - 1];
}

/* `jump` is the address of the tail call, or 0 if only the function is known. */
static void prepend_function(GPtrArray *frames, const struct target *target, uint64_t jump)
{
    const struct site *site =
        image_site(target->image, jump ? jump : die_start(&target->function->die));
    guint count = jump ? site->frames->len : 1;

    for (guint i = 1; i <= count; i++) {
        struct frame frame = *(const struct frame *)site->frames->pdata[site->frames->len - i];
        frame.tail_call = true;
        frame.line = jump ? frame.line : 0;
        g_ptr_array_insert(frames, 0, (void *)intern_frame(&frame));
    }
}

/* The compiler splits a function into parts that jump to one another. */
static bool is_part_of(const struct target *target, struct callee callee)
{
    const struct site *start = image_site(target->image, die_start(&target->function->die));
    return callee.site &&
           outermost_frame(start)->function == outermost_frame(callee.site)->function;
}

/* Adds the frames of `from`. Returns the function that it jumped to, or NULL if that is not
 * certain. */
static const struct target *follow_tail_call(struct targets *targets, const struct target *from,
                                             struct missing_frames *missing)
{
    const GArray *jumps = targets_of_jumps(targets, from);
    const struct target *next = NULL;
    bool one_function = true;
    unsigned ways = 0;

    for (guint i = 0; i < jumps->len; i++) {
        const struct target *jump = &g_array_index(jumps, struct target, i);
        if (reach_of(targets, jump, missing->callee) == REACH_NEVER)
            continue;
        one_function &= !next || next->function == jump->function;
        next = jump;
        ways++;
    }
    if (next && !is_part_of(from, missing->callee))
        prepend_function(missing->frames, from, ways == 1 ? next->from : 0);
    return one_function ? next : NULL;
}

static void missing_fill(struct targets *targets, struct missing_frames *missing)
{
    struct target called = targets_of_call(
        targets, missing->caller, missing->callee.site ? missing->callee.site->symbol : NULL);
    const struct target *at = &called;
    /* If the walk may have skipped a frame, only a known path to the callee proves a tail call. */
    enum reach needed = missing->callee.adjacent ? REACH_MAYBE : REACH_KNOWN;

    for (unsigned i = 0; i < CHAIN_MAX && at && at->function; i++) {
        if (is_callee(at, missing->callee) || reach_of(targets, at, missing->callee) < needed)
            return;
        at = follow_tail_call(targets, at, missing);
    }
}

void tail_calls_restore(struct tail_calls *tail_calls, const struct site *caller,
                        struct callee callee, GPtrArray *frames)
{
    if (!caller->function || (!callee.site && !callee.operation))
        return;

    struct missing_frames wanted = {caller, callee, NULL};
    struct missing_frames *missing = g_hash_table_lookup(tail_calls->cache, &wanted);
    if (!missing) {
        missing = g_memdup2(&wanted, sizeof wanted);
        missing->frames = g_ptr_array_new();
        missing_fill(tail_calls->targets, missing);
        g_hash_table_add(tail_calls->cache, missing);
    }
    g_ptr_array_extend(frames, missing->frames, NULL, NULL);
}
