/* The few instructions that we read or write. Each is one aligned word. */
#ifndef PRELOAD_ARCH_INSTRUCTIONS_H
#define PRELOAD_ARCH_INSTRUCTIONS_H

#include <stdbool.h>
#include <stdint.h>

#define BTI_C 0xd503245fU
#define PACIASP 0xd503233fU
#define PACIBSP 0xd503237fU
#define SVC 0xd4000001U
#define BRANCH 0x14000000U
#define BRANCH_LINKS 0x80000000U
#define BRANCH_DISTANCE 0x03ffffffU

static inline uint32_t instruction_at(uintptr_t address)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no code is at address 0 */
    return *(const uint32_t *)address;
}

/* Of a field of `bits` bits that starts at bit `first`. */
static inline uintptr_t signed_field(uint32_t instruction, unsigned first, unsigned bits)
{
    return (uintptr_t)((int64_t)((uint64_t)instruction << (64 - first - bits)) >> (64 - bits));
}

/* b or bl */
static inline bool is_branch(uint32_t instruction)
{
    return (instruction & ~(BRANCH_LINKS | BRANCH_DISTANCE)) == BRANCH;
}

static inline uintptr_t branch_target(uintptr_t at)
{
    return at + signed_field(instruction_at(at), 0, 26) * sizeof(uint32_t);
}

/* br or blr */
static inline bool is_branch_to_register(uint32_t instruction)
{
    return (instruction & 0xffdffc1f) == 0xd61f0000;
}

/* mov of a small number, to either half of a register */
static inline bool is_move(uint32_t instruction, unsigned to, uint16_t value)
{
    return (instruction & 0x7fffffff) == (0x52800000 | (uint32_t)value << 5 | to);
}

static inline unsigned written_register(uint32_t instruction)
{
    return instruction & 31;
}

static inline unsigned base_register(uint32_t instruction)
{
    return instruction >> 5 & 31;
}

#endif
