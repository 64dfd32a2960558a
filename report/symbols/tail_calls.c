/* The caller's call-site entry names the function that it called. If the next frame is another's,
 * then follow that function's tail calls for as long as only one way can lead there. */
#include "report/symbols/tail_calls.h"

#include "collector/hash.h"
#include "report/symbols/targets.h"

enum {
    CHAIN_MAX = 32,
    SEARCH_MAX = 256, /* functions */
};

struct tail_calls {
    struct targets *targets;
    GHashTable *gaps; /* struct gap */
};

struct gap {
    const struct site *caller;
    struct callee callee;
    GPtrArray *frames;
};

enum reach {
    REACH_NEVER,
    REACH_MAYBE, /* through code that is not described */
    REACH_KNOWN,
};

static guint gap_hash(const void *item)
{
    const struct gap *gap = item;
    return hash_slot(hash_add(hash_add(0, (uintptr_t)gap->caller), (uintptr_t)gap->callee.site),
                     32);
}

static gboolean gap_equal(const void *left, const void *right)
{
    const struct gap *a = left, *b = right;
    return a->caller == b->caller && a->callee.site == b->callee.site &&
           a->callee.operation == b->callee.operation && a->callee.adjacent == b->callee.adjacent;
}

static void gap_free(void *item)
{
    struct gap *gap = item;
    g_ptr_array_unref(gap->frames);
    g_free(gap);
}

struct tail_calls *tail_calls_new(struct modules *modules, const char *prefix)
{
    struct tail_calls *tail_calls = g_new(struct tail_calls, 1);
    tail_calls->targets = targets_new(modules, prefix);
    tail_calls->gaps = g_hash_table_new_full(gap_hash, gap_equal, gap_free, NULL);
    return tail_calls;
}

void tail_calls_free(struct tail_calls *tail_calls)
{
    targets_free(tail_calls->targets);
    g_hash_table_unref(tail_calls->gaps);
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

static bool has_arrived(const struct target *target, struct callee callee)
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
        if (has_arrived(target, callee))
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

static const struct frame *outermost(const struct site *site)
{
    return site->frames->pdata[site->frames->len - 1];
}

/* With `jump` 0 the function is certain, but not the place where it jumped from. */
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
    return callee.site && outermost(start)->function == outermost(callee.site)->function;
}

/* Adds the function's frames, and returns where it went next if that is certain too. */
static const struct target *follow(struct targets *targets, const struct target *from,
                                   struct gap *gap)
{
    const GArray *jumps = targets_of_jumps(targets, from);
    const struct target *next = NULL;
    bool one_function = true;
    unsigned ways = 0;

    for (guint i = 0; i < jumps->len; i++) {
        const struct target *jump = &g_array_index(jumps, struct target, i);
        if (reach_of(targets, jump, gap->callee) == REACH_NEVER)
            continue;
        one_function &= !next || next->function == jump->function;
        next = jump;
        ways++;
    }
    if (next && !is_part_of(from, gap->callee))
        prepend_function(gap->frames, from, ways == 1 ? next->from : 0);
    return one_function ? next : NULL;
}

static void gap_fill(struct targets *targets, struct gap *gap)
{
    struct target called =
        targets_of_call(targets, gap->caller, gap->callee.site ? gap->callee.site->symbol : NULL);
    const struct target *at = &called;
    /* Where a frame may be missing, it takes a known way to the callee to prove a jump. */
    enum reach needed = gap->callee.adjacent ? REACH_MAYBE : REACH_KNOWN;

    for (unsigned i = 0; i < CHAIN_MAX && at && at->function; i++) {
        if (has_arrived(at, gap->callee) || reach_of(targets, at, gap->callee) < needed)
            return;
        at = follow(targets, at, gap);
    }
}

void tail_calls_restore(struct tail_calls *tail_calls, const struct site *caller,
                        struct callee callee, GPtrArray *frames)
{
    if (!caller->function || (!callee.site && !callee.operation))
        return;

    struct gap wanted = {caller, callee, NULL};
    struct gap *gap = g_hash_table_lookup(tail_calls->gaps, &wanted);
    if (!gap) {
        gap = g_memdup2(&wanted, sizeof wanted);
        gap->frames = g_ptr_array_new();
        gap_fill(tail_calls->targets, gap);
        g_hash_table_add(tail_calls->gaps, gap);
    }
    g_ptr_array_extend(frames, gap->frames, NULL, NULL);
}
