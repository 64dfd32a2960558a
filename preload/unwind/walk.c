/* The stack walker. */
#include "preload/unwind/unwind.h"

#include "preload/base/settings.h"
#include "preload/libc/libc.h"
#include "preload/unwind/memo.h"

enum {
    STEP_MAX_BYTES = 16 << 20
};

THREAD_LOCAL struct stack_bounds stack_bounds;

void bounds_extend(uintptr_t sp)
{
    struct range *verified = &stack_bounds.verified;

    if (!verified->end)
        verified->start = verified->end = libc_stack_end();
    if (sp >= verified->start || sp < stack_bounds.floor || verified->start - sp > STEP_MAX_BYTES)
        return;
    /* Upwards, because a read below the main stack would grow it. */
    for (uintptr_t page = sp - sp % PAGE_BYTES + PAGE_BYTES; page < verified->start;
         page += PAGE_BYTES) {
        if (!os_is_readable(page)) {
            stack_bounds.floor = page;
            return;
        }
    }
    verified->start = sp - sp % PAGE_BYTES;
}

/* Each set is used only by the thread that has entered its lane. */
struct memos {
    struct memo sets[COLLECTOR_LANES][1 << MEMO_SET_BITS][MEMO_WAYS];
};

static inline struct memo *memo_set(struct memos *memos, unsigned lane, struct registers start)
{
    return memos->sets[lane][hash_slot(start.ip + start.sp, MEMO_SET_BITS)];
}

static void swap_reads(struct memo *memo, uint32_t a, uint32_t b)
{
    uint32_t offset = memo->offsets[a];
    uintptr_t word = memo->words[a];

    memo->offsets[a] = memo->offsets[b];
    memo->words[a] = memo->words[b];
    memo->offsets[b] = offset;
    memo->words[b] = word;
}

/* A frame pointer is saved next to its return address, and one load can check both. This moves such
 * pairs to the front. It is done at the first hit, so that a stack seen once doesn't pay for it. */
static NOINLINE void memo_pair_up(struct memo *memo)
{
    memo->was_hit = true;
    /* The walk reads a return address first, and then the frame pointer below it. */
    for (uint32_t i = 0; i + 1 < memo->count; i++) {
        if (memo->offsets[i + 1] + sizeof(uintptr_t) != memo->offsets[i])
            continue;
        swap_reads(memo, memo->paired, i);
        swap_reads(memo, memo->paired + 1, ++i);
        swap_reads(memo, memo->paired, memo->paired + 1);
        memo->paired += 2;
    }
}

/* Everything from start.sp up to `limit` must be readable. */
static inline bool memo_matches(struct memo *memo, struct registers start, uint64_t tag,
                                uintptr_t limit)
{
    if (memo->ip != start.ip || memo->sp != start.sp || memo->tag != tag || memo->limit != limit ||
        (memo->fp ^ start.fp) & memo->fp_mask)
        return false;
    if (memo->last_mismatch < memo->count && memo_difference(memo, start.sp, memo->last_mismatch))
        return false;
    if (unlikely(!memo_words_match(memo, start.sp))) {
        memo->last_mismatch = memo->count - 1;
        while (memo->last_mismatch && !memo_difference(memo, start.sp, memo->last_mismatch))
            memo->last_mismatch--;
        return false;
    }
    if (unlikely(!memo->was_hit))
        memo_pair_up(memo);
    return true;
}

enum {
    WORD = sizeof(uintptr_t),
    /* The report trims the allocator's frames, which should not count against the depth. */
    ALLOCATOR_FRAMES = CAPTURE_DEPTH_MAX - DEPTH_MAX,
    OWN_FRAMES_MAX = 16,
    /* How far a bare frame pointer may point, on a stack whose end we don't know. */
    CHAIN_STEP_MAX = 256 << 10,
};

static struct memos *memos;

struct walk {
    struct registers at;
    /* Code without frame pointers keeps anything in that register, so it is read only when a rule
     * needs it. Until then, this is where it was saved; 0 if it is in `at`. */
    uintptr_t fp_at;
    uintptr_t link_at; /* where a signal saved the link register, while that is still its value */
    bool sp_is_guess;  /* the true one may be higher */
    uintptr_t base, span; /* the verified part of the stack, from the first stack pointer up */
    uintptr_t *probed_page;
    struct memo *memo;
    size_t reads; /* MEMO_READS - 1 once the walk can't be remembered */
};

bool walk_prepare(void)
{
    if (!memos)
        modules_zero_on_fork();
    return MEMORY_TABLE(memos) && MEMORY_TABLE(rule_cache);
}

static ALWAYS_INLINE void give_up_memo(struct walk *walk)
{
    walk->reads = MEMO_READS - 1;
}

/* On a fibre or a signal stack. Nothing is carried over from one walk to the next. */
static NOINLINE bool is_readable(uintptr_t address, uintptr_t *probed_page)
{
    if (address % WORD || (address / PAGE_BYTES != *probed_page && !os_is_readable(address)))
        return false;
    *probed_page = address / PAGE_BYTES;
    return true;
}

static ALWAYS_INLINE bool read_stack(struct walk *walk, uintptr_t address, uintptr_t *word)
{
    uintptr_t offset = address - walk->base;

    if (unlikely(offset >= walk->span)) {
        give_up_memo(walk);
        if (!is_readable(address, walk->probed_page))
            return false;
    }
    *word = stack_word(address);
    if (likely(walk->reads < MEMO_READS - 1)) {
        walk->memo->offsets[walk->reads] = (uint32_t)offset;
        walk->memo->words[walk->reads++] = *word;
    }
    return true;
}

static ALWAYS_INLINE bool load_fp(struct walk *walk)
{
    uintptr_t saved_at = walk->fp_at;
    walk->fp_at = 0;
    if (likely(saved_at))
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
static ALWAYS_INLINE bool leave_signal_frame(struct walk *walk, struct rule rule)
{
    uintptr_t frame = walk->at.sp;

    walk->fp_at = plus(frame, rule.fp_offset);
    walk->link_at = walk->fp_at + WORD;
    if (!read_stack(walk, plus(frame, rule.sp_offset), &walk->at.sp) ||
        !read_stack(walk, plus(frame, rule.ip_offset), &walk->at.ip))
        return false;
    walk->at.ip++; /* as if it were a return address */
    return true;
}

static ALWAYS_INLINE bool chain_is_plausible(const struct walk *walk)
{
    return walk->at.fp >= walk->at.sp &&
           (walk->at.fp - walk->at.sp < CHAIN_STEP_MAX ||
            (walk->at.fp - walk->base < walk->span && walk->at.sp >= walk->base));
}

/* Turns a rule into one that starts from the frame pointer, if its function seems to keep one. */
static ALWAYS_INLINE struct rule rule_without_sp(struct walk *walk, struct rule rule)
{
    if (rule.kind == RULE_SIGNAL)
        rule.kind = RULE_CHAIN;
    if (rule.kind != RULE_FROM_SP)
        return rule;
    bool keeps_fp = rule.fp_offset && rule.ip_offset == rule.fp_offset + WORD && load_fp(walk) &&
                    chain_is_plausible(walk) &&
                    walk->at.fp >= plus(plus(walk->at.sp, rule.sp_offset), rule.fp_offset);
    rule.kind = keeps_fp ? RULE_FROM_FP : RULE_UNKNOWN;
    rule.sp_offset = -rule.fp_offset;
    return rule;
}

static ALWAYS_INLINE bool return_to(struct walk *walk, uintptr_t sp, uintptr_t ip_at)
{
    walk->at.sp = sp;
    walk->link_at = 0;
    if (!read_stack(walk, ip_at, &walk->at.ip))
        return false;
    walk->at.ip = arch_plain_address(walk->at.ip);
    return true;
}

static ALWAYS_INLINE bool step(struct walk *walk, struct rule rule)
{
    uintptr_t sp;

    if (!CHAIN_GIVES_SP) {
        if (unlikely(walk->sp_is_guess))
            rule = rule_without_sp(walk, rule);
        walk->sp_is_guess = rule.kind == RULE_CHAIN;
    }
    if (rule.kind == RULE_FROM_SP || rule.kind == RULE_FROM_FP) {
        if (rule.kind == RULE_FROM_FP && !load_fp(walk))
            return false;
        sp = plus(rule.kind == RULE_FROM_FP ? walk->at.fp : walk->at.sp, rule.sp_offset);
        if (rule.fp_offset)
            walk->fp_at = plus(sp, rule.fp_offset);
    } else if (rule.kind == RULE_CHAIN) {
        if (!load_fp(walk) || !chain_is_plausible(walk))
            return false;
        sp = walk->at.fp + 2 * sizeof sp;
        rule.ip_offset = -WORD;
        walk->fp_at = walk->at.fp;
    } else if (rule.kind == RULE_REALIGNED) {
        if (!load_fp(walk) || !read_stack(walk, plus(walk->at.fp, rule.sp_offset), &sp))
            return false;
        walk->fp_at = plus(walk->at.fp, rule.fp_offset);
    } else if (HAS_LINK_REGISTER && rule.kind == RULE_LINK && walk->link_at) {
        sp = plus(walk->at.sp, rule.sp_offset);
        if (rule.fp_offset)
            walk->fp_at = plus(sp, rule.fp_offset);
        return return_to(walk, sp, walk->link_at);
    } else {
        return rule.kind == RULE_SIGNAL && leave_signal_frame(walk, rule);
    }
    return likely(sp > walk->at.sp) && return_to(walk, sp, plus(sp, rule.ip_offset));
}

/* Returns a site of the kind RULE_NOT_CODE if the walk must end before `ip`. */
static NOINLINE struct site find_unusual_site(struct collector *collector, struct rule_tags tags,
                                              uintptr_t ip)
{
    struct site site;

    if (ip < PAGE_BYTES || ip >> ADDRESS_BITS)
        return (struct site){.rule.kind = RULE_NOT_CODE};
    if (rule_cache_add(collector, tags, ip, &site))
        return site;
    return (struct site){.rule = {.kind = RULE_NOT_CODE, .flags = RULE_UNSTABLE}};
}

/* Returns the depth, and adds STACK_TRUNCATED to the flags unless the walk reaches the end. */
static ALWAYS_INLINE unsigned collect(struct collector *collector, struct rule_tags tags,
                                      struct walk *walk, uint64_t *frames, unsigned limit,
                                      unsigned *flags)
{
    unsigned depth = 0;

    for (unsigned hidden = 0; hidden < OWN_FRAMES_MAX;) {
        struct site site;
        if (unlikely(walk->at.ip >> ADDRESS_BITS || !rule_cache_find(tags, walk->at.ip, &site) ||
                     site.rule.flags || site.rule.kind == RULE_NOT_CODE)) {
            site = find_unusual_site(collector, tags, walk->at.ip);
            if (site.rule.flags & (RULE_NO_FILE | RULE_UNSTABLE))
                give_up_memo(walk);
            if (site.rule.kind == RULE_NOT_CODE)
                break;
        }
        if (unlikely(site.rule.flags & RULE_HIDDEN))
            hidden++;
        else if (likely(depth < limit))
            frames[depth++] = site.frame;
        else
            break;
        if (likely(step(walk, site.rule)))
            continue;
        /* The ABI ends a chain with a frame pointer of 0. */
        if (site.rule.kind == RULE_OUTERMOST || (site.rule.kind == RULE_CHAIN && !walk->at.fp))
            return depth;
        break;
    }
    *flags |= STACK_TRUNCATED;
    return depth;
}

/* What a walk depends on besides the stack: the table, the unloads so far, and the flags. While a
 * library is being unloaded it is 0, which no memo has. */
static inline uint64_t memo_tag(const struct collector *collector, unsigned flags)
{
    uint64_t table = collector == session.restarted;
    return unloads.under_way ? 0 : ((unloads.count + 1) << 1 | table) << 8 | flags;
}

/* `limit` is the end of the readable stack, or 0 if that isn't known. `memo` may be NULL. */
static NOINLINE uint32_t walk_and_remember(struct collector *collector, struct registers start,
                                           uintptr_t limit, struct memo *memo, unsigned flags)
{
    uint64_t tag = memo_tag(collector, flags);
    struct rule_tags tags = rule_cache_tags(collector);
    unsigned room = (unsigned)settings.depth + (flags & STACK_INSIDE ? ALLOCATOR_FRAMES : 0);
    uint64_t frames[room];
    uintptr_t probed_page = UINTPTR_MAX;
    uintptr_t span = limit > start.sp + WORD ? limit - start.sp - (WORD - 1) : 0;
    struct walk walk = {.at = start,
                        .base = start.sp,
                        .span = span < INT32_MAX ? span : INT32_MAX,
                        .probed_page = &probed_page,
                        .memo = memo};

    if (memo)
        memo->ip = memo->fp_mask = 0;
    if (!memo || !tag)
        give_up_memo(&walk);
    unsigned depth = collect(collector, tags, &walk, frames, room, &flags);
    uint32_t stack = collector_stack(collector, frames, depth, flags);

    if (memo && stack && walk.reads < MEMO_READS - 1) {
        memo->ip = start.ip;
        memo->sp = start.sp;
        memo->fp = start.fp;
        memo->limit = limit;
        memo->tag = tag;
        memo->stack = stack;
        memo->count = (uint32_t)walk.reads;
        memo->paired = 0;
        memo->was_hit = false;
    }
    return stack;
}

uint32_t walk_stack(struct collector *collector, unsigned lane, const struct registers *start,
                    unsigned flags)
{
    uintptr_t limit = bounds_limit(start->sp);
    if (unlikely(lane == LANE_SHARED || !limit))
        return walk_and_remember(collector, *start, limit, NULL, flags);

    struct memo *set = memo_set(memos, lane, *start);
    uint64_t tag = memo_tag(collector, flags);
    for (struct memo *memo = set; memo < set + MEMO_WAYS; memo++)
        if (memo_matches(memo, *start, tag, limit))
            return memo->stack;
    return walk_and_remember(collector, *start, limit, &set[set->next_replaced++ % MEMO_WAYS],
                             flags);
}

size_t walk_addresses(struct collector *collector, struct registers start, uintptr_t *addresses,
                      size_t most, bool *is_certain)
{
    struct rule_tags tags = rule_cache_tags(collector);
    uintptr_t probed_page = UINTPTR_MAX;
    struct walk walk = {.at = start, .probed_page = &probed_page};
    struct rule rule = {.kind = RULE_UNKNOWN};
    size_t count = 0;

    give_up_memo(&walk);
    *is_certain = true;
    do {
        addresses[count++] = walk.at.ip;
        rule = find_unusual_site(collector, tags, walk.at.ip).rule;
        *is_certain &= rule.kind != RULE_CHAIN && rule.kind != RULE_SIGNAL;
    } while (count < most && step(&walk, rule));
    *is_certain &= rule.kind == RULE_OUTERMOST;
    return count;
}
