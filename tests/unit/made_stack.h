/* Made-up code and stacks for the real walker. Two things are replaced: the loader, by a list of
 * modules, and libunwind, by a list of rules. */
#ifndef TESTS_UNIT_MADE_STACK_H
#define TESTS_UNIT_MADE_STACK_H

#include "preload/base/settings.h"
#include "preload/unwind/memo.h"
#include "preload/unwind/unwind.h"
#include "tests/unit/table.h"

/* Each module's code starts at its number times MODULE_BYTES, where nothing is mapped. */
enum made_module {
    PROGRAM = 1,
    PLUGIN,  /* may be unloaded */
    HEAPJAM, /* our own library */
    MODULE_END,
};

enum {
    WORD = sizeof(uintptr_t),
    MODULE_BYTES = 1 << 22,
    CODE_BYTES = MODULE_BYTES / 2, /* the rest is data */
    STACK_BYTES = 1 << 20,
    LANE = 1,
};

struct session session;
struct settings settings;

static struct module modules[MODULE_END];
static struct rule rules[MODULE_END][CODE_BYTES];
static unsigned sites_made;
static struct range plugin_place;
static _Atomic unsigned rules_learnt;
static void (*while_learning)(void);

static struct range stack;         /* with an unreadable page at each end */
static struct registers registers; /* of the innermost frame so far */
static uint64_t expected[4096];    /* its frames, outermost first */
static unsigned expected_depth;

const struct module *module_at(struct collector *unused, uintptr_t address, uint64_t epoch)
{
    (void)unused, (void)epoch;
    uintptr_t number = address / MODULE_BYTES;
    if (range_has(plugin_place, address))
        return &modules[PLUGIN];
    return number && number < MODULE_END ? &modules[number] : NULL;
}

void modules_zero_on_fork(void)
{
}

bool module_is_known_at(uintptr_t address)
{
    return module_at(collector, address, 0) != NULL;
}

bool libunwind_load(uintptr_t image)
{
    (void)image;
    return true;
}

struct rule arch_rule_from_code(uintptr_t return_address, struct range text)
{
    (void)return_address, (void)text;
    return (struct rule){.kind = RULE_CHAIN};
}

struct rule libunwind_rule(const struct module *owner, uintptr_t return_address)
{
    const struct object *object = &owner->object;
    rules_learnt++;
    if (while_learning)
        while_learning();
    const struct module *module = module_at(collector, return_address - 1, 0);
    return rules[module - modules][return_address - 1 - object->bias];
}

void session_remark(const char *sentence)
{
    fail_msg("%s", sentence);
}

static inline void load_module(enum made_module number, uintptr_t bias, unsigned index)
{
    static const ElfW(Phdr) segments[] = {
        {.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_memsz = CODE_BYTES},
        {.p_type = PT_LOAD, .p_flags = PF_R, .p_vaddr = CODE_BYTES, .p_memsz = CODE_BYTES},
    };
    modules[number] = (struct module){
        .object = {.bias = bias, .segments = segments, .segment_count = LENGTH(segments)},
        .index = index,
        .is_permanent = number != PLUGIN};
    /* The walker knows its own library as the one whose extent includes its code. */
    if (number == HEAPJAM)
        modules[number].object.extent.end = UINTPTR_MAX;
    if (number == PLUGIN)
        plugin_place = (struct range){bias, bias + MODULE_BYTES};
}

static inline struct rule *rule_at(uintptr_t ip)
{
    return &rules[ip / MODULE_BYTES][ip % MODULE_BYTES - 1];
}

/* A new return address that has this rule. */
static inline uintptr_t new_site(enum made_module number, struct rule rule)
{
    uintptr_t ip = (uintptr_t)number * MODULE_BYTES + ++sites_made;
    if (!rule.ip_offset)
        rule.ip_offset = -WORD;
    *rule_at(ip) = rule;
    return ip;
}

/* How the capture shows a return address: as the call's last byte. */
static inline uint64_t frame_of(uintptr_t ip)
{
    const struct module *module = module_at(collector, ip - 1, 0);
    return module ? frame_make(module->index, ip - 1 - module->object.bias) : ip - 1;
}

static inline uintptr_t *word_at(uintptr_t address)
{
    return (uintptr_t *)address;
}

static inline void push(uintptr_t word)
{
    *word_at(registers.sp -= WORD) = word;
}

static inline void arrive_at(uintptr_t ip)
{
    registers.ip = ip;
    if (ip / MODULE_BYTES != HEAPJAM)
        expected[expected_depth++] = frame_of(ip);
}

static inline void begin_stack(uintptr_t top)
{
    registers = (struct registers){.sp = top - 2 * (uintptr_t)WORD};
    expected_depth = 0;
    arrive_at(new_site(PROGRAM, (struct rule){.kind = RULE_OUTERMOST}));
}

/* Each call_*() adds a frame, as a compiled function would, and returns where its return address
 * is. This one leaves the frame pointer's register alone. */
static inline uintptr_t *call_plain(enum made_module number, unsigned local_bytes)
{
    push(registers.ip);
    registers.sp -= local_bytes;
    arrive_at(new_site(
        number, (struct rule){.kind = RULE_FROM_SP, .sp_offset = (int32_t)(local_bytes + WORD)}));
    return word_at(registers.sp + local_bytes);
}

/* Saves that register, and keeps something else in it. */
static inline uintptr_t *call_reusing_fp(uintptr_t value)
{
    push(registers.ip);
    push(0);
    push(registers.fp);
    registers.fp = value;
    arrive_at(new_site(
        PROGRAM,
        (struct rule){.kind = RULE_FROM_SP, .sp_offset = 3 * WORD, .fp_offset = -3 * WORD}));
    return word_at(registers.sp) + 2;
}

static inline uintptr_t *call_with_fp_at(uintptr_t ip, unsigned local_bytes)
{
    push(registers.ip);
    push(registers.fp);
    registers.fp = registers.sp;
    registers.sp -= local_bytes;
    arrive_at(ip);
    return word_at(registers.fp) + 1;
}

static inline uintptr_t *call_with_fp(unsigned local_bytes)
{
    struct rule rule = {.kind = RULE_FROM_FP, .sp_offset = 2 * WORD, .fp_offset = -2 * WORD};
    return call_with_fp_at(new_site(PROGRAM, rule), local_bytes);
}

static inline uintptr_t *call_without_unwind_entry(unsigned local_bytes)
{
    return call_with_fp_at(new_site(PROGRAM, (struct rule){.kind = RULE_CHAIN}), local_bytes);
}

/* Aligns the stack, and saves the caller's stack pointer in the frame. */
static inline uintptr_t *call_realigning(void)
{
    uintptr_t caller_sp = registers.sp;
    push(registers.ip);
    registers.sp -= registers.sp % 64 + 64;
    push(registers.fp);
    registers.fp = registers.sp;
    push(caller_sp);
    arrive_at(new_site(PROGRAM, (struct rule){.kind = RULE_REALIGNED, .sp_offset = -WORD}));
    return word_at(caller_sp) - 1;
}

/* The kernel saves the interrupted instruction's own address, on the stack that ends at `top`. */
static inline void take_signal(uintptr_t top)
{
    struct registers interrupted = registers;
    registers.sp = top;
    push(interrupted.ip - 1);
    push(interrupted.sp);
    push(0);
    push(interrupted.fp);
    push(0);
    registers.fp = 0;
    arrive_at(new_site(PROGRAM, (struct rule){.kind = RULE_SIGNAL,
                                              .sp_offset = 3 * WORD,
                                              .fp_offset = WORD,
                                              .ip_offset = 4 * WORD}));
}

static inline const struct capture_stack *walk_in(unsigned lane, unsigned flags)
{
    uint32_t number = walk_stack(collector, lane, &registers, flags);
    assert_int_not_equal(number, 0);
    return (const struct capture_stack *)&collector->table->stack_words[number];
}

static inline void assert_frames(const struct capture_stack *found, unsigned depth, unsigned flags)
{
    assert_int_equal(found->depth, depth);
    for (unsigned i = 0; i < depth; i++)
        assert_int_equal(found->frames[i], expected[expected_depth - 1 - i]);
    assert_int_equal(found->flags, flags);
}

/* Without a memo, and then with one being made, first used, and used again. */
static inline void assert_walk(unsigned depth, unsigned flags)
{
    assert_frames(walk_in(LANE_SHARED, flags & STACK_INSIDE), depth, flags);
    for (unsigned i = 0; i < 3; i++)
        assert_frames(walk_in(LANE, flags & STACK_INSIDE), depth, flags);
}

static inline void assert_whole_walk(void)
{
    assert_walk(expected_depth, 0);
}

static inline struct range new_stack(size_t bytes)
{
    char *memory = zeroed(bytes + 2 * (size_t)PAGE_BYTES);
    assert_int_equal(mprotect(memory, PAGE_BYTES, PROT_NONE), 0);
    assert_int_equal(mprotect(memory + PAGE_BYTES + bytes, PAGE_BYTES, PROT_NONE), 0);
    return (struct range){(uintptr_t)memory + PAGE_BYTES, (uintptr_t)memory + PAGE_BYTES + bytes};
}

/* Any other made-up stack is then like a fibre's. */
static inline void make_own_stack(struct range range)
{
    stack_bounds = (struct stack_bounds){.verified = range, .floor = range.start};
}

static inline void unload_a_library(void)
{
    rule_cache_unload_begin();
    rule_cache_unload_end();
}

static inline void forget_rules(void)
{
    assert_true(walk_prepare());
    memset(rule_cache, 0, sizeof *rule_cache);
    rules_learnt = 0;
}

static inline int reset_without_libunwind(void **state)
{
    table_create(state);
    settings.depth = 64;
    session.restarted = NULL;
    while_learning = NULL;
    sites_made = 0;
    for (unsigned number = PROGRAM; number < MODULE_END; number++)
        load_module(number, (uintptr_t)number * MODULE_BYTES, number);
    unload_a_library(); /* No earlier test's memo is valid after this. */
    forget_rules();
    stack = new_stack(STACK_BYTES);
    make_own_stack(stack);
    begin_stack(stack.end);
    return 0;
}

static inline int reset(void **state)
{
    rule_cache_load_libunwind(0);
    return reset_without_libunwind(state);
}

#define STACK_TEST(name) cmocka_unit_test_setup_teardown(name, reset, table_destroy)

#endif
