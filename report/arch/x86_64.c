/* x86-64's part of arch.h. */
#include <elf.h>
#include <string.h>

#include "report/arch/arch.h"

enum {
    DISPLACEMENT_BYTES = 4,
    JMP = 0xe9,
    JCC_ESCAPE = 0x0f,
    JCC_FIRST = 0x80,
    JCC_LAST = 0x8f,
};

#define JMP_THROUGH_SLOT "\xff\x25"
#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define BND "\xf2"

const char arch_name[] = "x86-64";
const char arch_musl_loader[] = "/lib/ld-musl-x86_64.so.1";
const uint16_t arch_elf_machine = EM_X86_64;
const size_t arch_instruction_alignment = 1;

static void advance(struct machine_code *code, size_t bytes)
{
    *code = (struct machine_code){code->bytes + bytes, code->size - bytes, code->address + bytes};
}

/* Skips the opcode, if the code starts with it and has room for a displacement after it. */
static bool take_opcode(struct machine_code *code, const char *opcode)
{
    if (!code->bytes || code->size < strlen(opcode) + DISPLACEMENT_BYTES ||
        memcmp(code->bytes, opcode, strlen(opcode)) != 0)
        return false;
    advance(code, strlen(opcode));
    return true;
}

static bool take_direct_jump(struct machine_code *code)
{
    if (take_opcode(code, (const char[]){(char)JMP, 0}))
        return true;
    return code->size > 1 && code->bytes[1] >= JCC_FIRST && code->bytes[1] <= JCC_LAST &&
           take_opcode(code, (const char[]){JCC_ESCAPE, (char)code->bytes[1], 0});
}

static uint64_t take_destination(struct machine_code *code)
{
    int32_t displacement;
    memcpy(&displacement, code->bytes, sizeof displacement);
    advance(code, sizeof displacement);
    return code->address + (uint64_t)(int64_t)displacement;
}

/* Only jumps with a 32-bit displacement. */
bool arch_decode_jump(struct machine_code code, struct decoded_jump *jump)
{
    jump->through_slot = take_opcode(&code, JMP_THROUGH_SLOT);
    if (!jump->through_slot && !take_direct_jump(&code))
        return false;
    jump->target = take_destination(&code);
    jump->end = code.address;
    return true;
}

bool arch_decode_plt_entry(struct machine_code code, uint64_t *slot)
{
    take_opcode(&code, ENDBR64);
    take_opcode(&code, BND);
    if (!take_opcode(&code, JMP_THROUGH_SLOT))
        return false;
    *slot = take_destination(&code);
    return true;
}

uint64_t arch_plain_address(uint64_t address)
{
    return address;
}

enum relocation_kind arch_relocation_kind(uint64_t type)
{
    switch (type) {
    case R_X86_64_RELATIVE:
        return RELOCATION_RELATIVE;
    case R_X86_64_JUMP_SLOT:
        return RELOCATION_PLT;
    case R_X86_64_GLOB_DAT:
        return RELOCATION_GOT;
    case R_X86_64_64:
        return RELOCATION_DATA;
    default:
        return RELOCATION_OTHER;
    }
}
