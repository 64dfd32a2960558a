/* Reading and writing machine code. */
#include <string.h>

#include "instructions.h"
#include "preload/arch/arch.h"

#define LOAD_X16_FROM_AHEAD 0x58000050U /* ldr x16, . + 8 */
#define BRANCH_TO_X16 0xd61f0200U

enum {
    STEP = sizeof(uint32_t),
    STUB_MAX_BYTES = 24,
    /* How far before a call its address is looked for. */
    SETUP_MAX_BYTES = 32 * STEP,
};

static bool is_in_reach(uintptr_t at, uintptr_t target)
{
    return target - at + ARCH_CALL_REACH_BYTES < 2 * ARCH_CALL_REACH_BYTES;
}

static uint32_t branch(uintptr_t at, uintptr_t target)
{
    return BRANCH | (uint32_t)((target - at) / STEP & BRANCH_DISTANCE);
}

size_t arch_encode_jump(uint8_t jump[JUMP_MAX_BYTES], uintptr_t *at, uintptr_t target)
{
    uint32_t first = instruction_at(*at), words[JUMP_MAX_BYTES / STEP];
    size_t count = 0;

    if (first == BTI_C)
        *at += STEP;
    /* These are branch targets too, but the target would not expect a signed return address. */
    if (first == PACIASP || first == PACIBSP)
        words[count++] = BTI_C;

    uintptr_t from = *at + count * STEP;
    if (is_in_reach(from, target)) {
        words[count++] = branch(from, target);
    } else {
        /* Any call may change x16, and a function's start accepts a jump through it. */
        words[count++] = LOAD_X16_FROM_AHEAD;
        words[count++] = BRANCH_TO_X16;
        words[count++] = (uint32_t)target;
        words[count++] = (uint32_t)(target >> 32);
    }
    memcpy(jump, words, count * STEP);
    return count * STEP;
}

uintptr_t arch_next_call(uintptr_t at, uintptr_t end, uintptr_t *callee)
{
    for (at += -at % STEP; at + STEP <= end; at += STEP) {
        if (is_branch(instruction_at(at))) {
            *callee = branch_target(at);
            return at;
        }
    }
    return 0;
}

/* b and bl are among the few instructions that may be changed while another processor runs them. */
bool arch_encode_call(uintptr_t at, uintptr_t target, uint32_t *word)
{
    *word = (instruction_at(at) & BRANCH_LINKS) | branch(at, target);
    return is_in_reach(at, target);
}

static bool is_load(uint32_t instruction)
{
    return (instruction & 0xffc00000) == 0xf9400000; /* ldr xT, [xN, #offset] */
}

static bool is_addition(uint32_t instruction)
{
    return (instruction & 0xffc00000) == 0x91000000; /* add xT, xN, #offset */
}

/* adrp, or the adr that a linker may put in its place */
static bool is_page(uint32_t instruction)
{
    return (instruction & 0x1f000000) == 0x10000000;
}

/* The last such instruction before `at` that writes the base register of the one there, or 0. */
static uintptr_t source_of(uintptr_t at, uintptr_t first, bool (*is_wanted)(uint32_t))
{
    unsigned base = base_register(instruction_at(at));

    while ((at -= STEP) >= first)
        if (is_wanted(instruction_at(at)) && written_register(instruction_at(at)) == base)
            return at;
    return 0;
}

/* An address is made in two steps: its page, and then a load or an addition with the rest. Returns
 * the one that the instruction at `at` completes, or 0. */
static uintptr_t address_made_at(uintptr_t at, uintptr_t first)
{
    uint32_t second = instruction_at(at);
    uintptr_t page_at = is_load(second) || is_addition(second) ? source_of(at, first, is_page) : 0;
    if (!page_at)
        return 0;

    uint32_t page = instruction_at(page_at);
    uintptr_t distance = signed_field(page, 5, 19) << 2 | (page >> 29 & 3);
    uintptr_t base = page >> 31 ? ((page_at >> 12) + distance) << 12 : page_at + distance;
    return base + (second >> 10 & 0xfff) * (is_load(second) ? sizeof(uintptr_t) : 1);
}

/* The slot that a br or blr goes through, or 0. */
static uintptr_t slot_of_branch(uintptr_t at, uintptr_t first)
{
    uintptr_t load_at = source_of(at, first, is_load);
    return load_at ? address_made_at(load_at, first) : 0;
}

/* The slot that a stub jumps through, or 0 if this is no stub. */
static uintptr_t slot_of_stub(uintptr_t stub, struct range text)
{
    if (!range_has(text, stub) || !range_has(text, stub + STUB_MAX_BYTES - 1) ||
        !is_page(instruction_at(instruction_at(stub) == BTI_C ? stub + STEP : stub)))
        return 0;
    for (uintptr_t at = stub; at < stub + STUB_MAX_BYTES; at += STEP)
        if (is_branch_to_register(instruction_at(at)))
            return slot_of_branch(at, stub);
    return 0;
}

bool arch_next_target(struct range *code, struct range text, struct call_target *target)
{
    for (uintptr_t at = code->start + -code->start % STEP; at + STEP <= code->end; at += STEP) {
        uintptr_t first = at - text.start > SETUP_MAX_BYTES ? at - SETUP_MAX_BYTES : text.start;

        *target = (struct call_target){0};
        if (is_branch(instruction_at(at)))
            *target =
                (struct call_target){branch_target(at), slot_of_stub(branch_target(at), text)};
        else if (is_branch_to_register(instruction_at(at)))
            target->slot = slot_of_branch(at, first);
        if (target->function || target->slot) {
            code->start = at + STEP;
            return true;
        }
    }
    return false;
}

bool arch_calls_import(struct range function, struct range text, uintptr_t slot)
{
    for (uintptr_t at = function.start; at + STEP <= function.end; at += STEP) {
        uint32_t instruction = instruction_at(at);
        if (is_branch(instruction)
                ? instruction & BRANCH_LINKS && slot_of_stub(branch_target(at), text) == slot
                : address_made_at(at, function.start) == slot)
            return true;
    }
    return false;
}

struct rule arch_rule_from_code(uintptr_t return_address, struct range text)
{
    (void)return_address, (void)text;
    return (struct rule){.kind = RULE_CHAIN};
}
