#include "preload/unwind/walk.h"

#include "preload/settings.h"
#include "preload/unwind/bounds.h"
#include "preload/unwind/modules.h"
#include "preload/unwind/rules.h"

enum {
    WORD = sizeof(uintptr_t),
    /* The report trims the allocator's frames, which should not count against the depth. */
    ALLOCATOR_FRAMES = CAPTURE_DEPTH_MAX - DEPTH_MAX,
    OWN_FRAMES_MAX = 16,
    /* How far a bare frame pointer may point, on a stack whose end we don't know. */
    CHAIN_STEP_MAX = 256 << 10,
    MEMO_SLOT_BITS = 4,
    MEMO_READS = 132,
};

/* A walk is a chain of loads, each of which needs the one before. But its result depends only on
 * its first registers and on the words that it read. A memo lists those, and checking them all is
 * several times faster, as the loads no longer wait for each other. */
struct memo {
    alignas(CAPTURE_ALIGNMENT) uintptr_t ip; /* 0 if it is not valid */
    uintptr_t sp, fp, fp_mask;
    uintptr_t highest;
    uint64_t tag;
    uint32_t stack;
    uint32_t count;
    uint32_t offsets[MEMO_READS]; /* from sp */
    uintptr_t words[MEMO_READS];
};

/* Each is used only by the thread that has entered its lane. */
static struct {
    WHOLE_PAGES struct memo of_lane[COLLECTOR_LANES][1 << MEMO_SLOT_BITS];
} memos;

struct walk {
    struct registers at;
    /* Code without frame pointers keeps anything in that register, so it is read only when a rule
     * needs it. Until then, this is where it was saved; 0 if it is in `at`. */
    uintptr_t fp_at;
    struct range verified;
    uintptr_t probed_page;
    struct memo *memo; /* NULL once the walk can't be remembered */
};

void walk_begin_session(void)
{
    static bool is_inherited;

    if (!is_inherited)
        os_forget_on_fork(&memos, sizeof memos);
    is_inherited = true;
    rules_begin_session();
}

static inline bool read_stack(struct walk *walk, uintptr_t address, uintptr_t *word)
{
    if (address % WORD)
        return false;
    if (unlikely(!range_has(walk->verified, address))) {
        walk->memo = NULL;
        if (address / PAGE_BYTES != walk->probed_page && !os_is_readable(address))
            return false;
        walk->probed_page = address / PAGE_BYTES;
    }
    *word = *(const uintptr_t *)address;

    struct memo *memo = walk->memo;
    if (memo && memo->count < MEMO_READS && address - memo->sp <= UINT32_MAX) {
        memo->offsets[memo->count] = (uint32_t)(address - memo->sp);
        memo->words[memo->count++] = *word;
        memo->highest = address > memo->highest ? address : memo->highest;
    } else {
        walk->memo = NULL;
    }
    return true;
}

static inline bool load_fp(struct walk *walk)
{
    uintptr_t saved_at = walk->fp_at;
    walk->fp_at = 0;
    if (saved_at)
        return read_stack(walk, saved_at, &walk->at.fp);
    if (walk->memo)
        walk->memo->fp_mask = UINTPTR_MAX;
    return true;
}

static uintptr_t plus(uintptr_t address, int32_t offset)
{
    return address + (uintptr_t)(intptr_t)offset;
}

/* A signal may have been taken on another stack, and at any instruction. */
static bool leave_signal_frame(struct walk *walk, struct rule rule)
{
    uintptr_t saved = plus(walk->at.sp, rule.sp_offset);

    walk->fp_at = plus(walk->at.sp, rule.fp_offset);
    if (!read_stack(walk, saved, &walk->at.sp) || !read_stack(walk, saved + WORD, &walk->at.ip))
        return false;
    walk->at.ip++; /* as if it were a return address */
    return true;
}

static bool chain_is_plausible(const struct walk *walk)
{
    return (range_has(walk->verified, walk->at.fp) && range_has(walk->verified, walk->at.sp)) ||
           walk->at.fp - walk->at.sp < CHAIN_STEP_MAX;
}

static inline bool step(struct walk *walk, struct rule rule)
{
    uintptr_t sp;

    if (likely(rule.kind == RULE_FROM_SP)) {
        sp = plus(walk->at.sp, rule.sp_offset);
    } else if (rule.kind == RULE_SIGNAL) {
        return leave_signal_frame(walk, rule);
    } else if (rule.kind > RULE_CHAIN || !load_fp(walk)) {
        return false;
    } else if (rule.kind == RULE_FROM_FP) {
        sp = plus(walk->at.fp, rule.sp_offset);
    } else if (rule.kind == RULE_REALIGNED) {
        if (!read_stack(walk, plus(walk->at.fp, rule.sp_offset), &sp))
            return false;
    } else {
        if (walk->at.fp < walk->at.sp || !chain_is_plausible(walk))
            return false;
        sp = walk->at.fp + 2 * WORD;
    }

    if (rule.kind == RULE_REALIGNED || rule.kind == RULE_CHAIN)
        walk->fp_at = plus(walk->at.fp, rule.fp_offset);
    else if (!(rule.flags & RULE_KEEPS_FP))
        walk->fp_at = plus(sp, rule.fp_offset);
    if (sp <= walk->at.sp)
        return false;
    walk->at.sp = sp;
    return read_stack(walk, sp - WORD, &walk->at.ip);
}

static inline bool find_site(struct collector *collector, struct rule_tags tags, struct walk *walk,
                             struct site *site)
{
    uintptr_t ip = walk->at.ip;

    if (ip < PAGE_BYTES || ip >> ADDRESS_BITS)
        return false;
    bool found = rules_find(tags, ip, site);
    if (likely(found && !(site->rule.flags & RULE_NO_FILE)))
        return site->rule.kind != RULE_NOT_CODE;

    /* A library can be loaded where generated code was, with no dlclose() to tell us. */
    walk->memo = NULL;
    if ((!found || module_is_known_at(ip)) && !rules_learn(collector, tags, ip, site))
        return false;
    return site->rule.kind != RULE_NOT_CODE;
}

static NOINLINE uint32_t walk_afresh(struct collector *collector, struct rule_tags tags,
                                     struct walk *walk, unsigned flags)
{
    unsigned limit = (unsigned)settings.depth + (flags & STACK_INSIDE ? ALLOCATOR_FRAMES : 0);
    uint64_t frames[limit];
    unsigned depth = 0;
    bool is_whole = false;
    struct site site;

    for (unsigned steps = 0; steps < limit + OWN_FRAMES_MAX; steps++) {
        if (!find_site(collector, tags, walk, &site))
            break;
        if (!(site.rule.flags & RULE_HIDDEN)) {
            if (depth == limit)
                break;
            frames[depth++] = site.frame;
        }
        if (!step(walk, site.rule)) {
            /* The ABI ends a chain with a frame pointer of 0. */
            is_whole =
                site.rule.kind == RULE_OUTERMOST || (site.rule.kind == RULE_CHAIN && !walk->at.fp);
            break;
        }
    }
    return collector_stack(collector, frames, depth, flags | (is_whole ? 0 : STACK_TRUNCATED));
}

static inline bool memo_holds(const struct memo *memo, struct registers start, uint64_t tag,
                              struct range verified)
{
    if (memo->ip != start.ip || memo->sp != start.sp || memo->tag != tag ||
        (memo->fp ^ start.fp) & memo->fp_mask || memo->highest >= verified.end)
        return false;

    uintptr_t difference = 0;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < memo->count; i++)
        difference |= *(const uintptr_t *)(start.sp + memo->offsets[i]) ^ memo->words[i];
    return !difference;
}

uint32_t walk_stack(struct collector *collector, unsigned lane, struct registers start,
                    unsigned flags)
{
    struct rule_tags tags = rules_tags(collector);
    struct range verified = bounds_for(start.sp);
    struct memo *memo = NULL;

    if (likely(lane != LANE_SHARED && tags.transient && range_has(verified, start.sp))) {
        memo = &memos.of_lane[lane][hash_slot(start.ip + start.sp, MEMO_SLOT_BITS)];
        if (memo_holds(memo, start, tags.transient | flags, verified))
            return memo->stack;
        memo->ip = memo->fp_mask = memo->highest = memo->count = 0;
        memo->sp = start.sp;
        memo->fp = start.fp;
        memo->tag = tags.transient | flags;
    }

    struct walk walk = {
        .at = start, .verified = verified, .probed_page = UINTPTR_MAX, .memo = memo};
    uint32_t stack = walk_afresh(collector, tags, &walk, flags);
    if (walk.memo && stack) {
        walk.memo->stack = stack;
        walk.memo->ip = start.ip;
    }
    return stack;
}
