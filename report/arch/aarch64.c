/* aarch64's part of arch.h. */
#include <elf.h>
#include <string.h>

#include "report/arch/arch.h"

#define BTI_C 0xd503245fU

enum {
    STEP = 4,
    ADDRESS_BITS = 48,
};

const char arch_name[] = "aarch64";
const char arch_musl_loader[] = "/lib/ld-musl-aarch64.so.1";
const uint16_t arch_elf_machine = EM_AARCH64;
const size_t arch_instruction_alignment = STEP;

/* Skips the first instruction, if the bits of it in `mask` have this value. */
static bool take(struct machine_code *code, uint32_t mask, uint32_t value, uint32_t *instruction)
{
    if (!code->bytes || code->size < STEP)
        return false;
    memcpy(instruction, code->bytes, STEP);
    if ((*instruction & mask) != value)
        return false;
    *code = (struct machine_code){code->bytes + STEP, code->size - STEP, code->address + STEP};
    return true;
}

static uint64_t signed_field(uint32_t instruction, unsigned first, unsigned bits)
{
    return (uint64_t)((int64_t)((uint64_t)instruction << (64 - first - bits)) >> (64 - bits));
}

/* adrp xN, page; ldr xT, [xN, #offset]. Sets `loaded` to T. */
static bool take_slot(struct machine_code *code, uint64_t *slot, uint32_t *loaded)
{
    uint64_t page = code->address >> 12;
    uint32_t adrp, ldr;

    if (!take(code, 0x9f000000, 0x90000000, &adrp) ||
        !take(code, 0xffc003e0, 0xf9400000 | (adrp & 31) << 5, &ldr))
        return false;
    page += signed_field(adrp, 5, 19) << 2 | (adrp >> 29 & 3);
    *slot = (page << 12) + (ldr >> 10 & 0xfff) * sizeof *slot;
    *loaded = ldr & 31;
    return true;
}

/* b; or, as -fno-plt has it, a load and then br, perhaps by way of a move to x16. */
bool arch_decode_jump(struct machine_code code, struct decoded_jump *jump)
{
    uint64_t start = code.address;
    uint32_t instruction, loaded;

    jump->through_slot = !take(&code, 0xfc000000, 0x14000000, &instruction);
    if (jump->through_slot) {
        if (!take_slot(&code, &jump->target, &loaded))
            return false;
        if (take(&code, UINT32_MAX, 0xaa0003f0 | loaded << 16, &instruction))
            loaded = 16;
        if (!take(&code, UINT32_MAX, 0xd61f0000 | loaded << 5, &instruction))
            return false;
    } else {
        jump->target = start + signed_field(instruction, 0, 26) * STEP;
    }
    jump->end = code.address;
    return true;
}

bool arch_decode_plt_entry(struct machine_code code, uint64_t *slot)
{
    uint32_t instruction, loaded;

    take(&code, UINT32_MAX, BTI_C, &instruction);
    return take_slot(&code, slot, &loaded) && loaded == 17;
}

uint64_t arch_plain_address(uint64_t address)
{
    return address & ((UINT64_C(1) << ADDRESS_BITS) - 1);
}

enum relocation_kind arch_relocation_kind(uint64_t type)
{
    switch (type) {
    case R_AARCH64_RELATIVE:
        return RELOCATION_RELATIVE;
    case R_AARCH64_JUMP_SLOT:
        return RELOCATION_PLT;
    case R_AARCH64_GLOB_DAT:
        return RELOCATION_GOT;
    case R_AARCH64_ABS64:
        return RELOCATION_DATA;
    case R_AARCH64_TLSDESC:
        return RELOCATION_TLS_DESCRIPTOR;
    default:
        return RELOCATION_OTHER;
    }
}
