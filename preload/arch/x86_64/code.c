/* Reading and writing machine code. */
#include <emmintrin.h>
#include <string.h>

#include "collector/common/basics.h"
#include "instructions.h"
#include "preload/arch/arch.h"

enum {
    PREFIX_BND = 0xf2,
    STUB_MAX_BYTES = 16,
};

static const uint8_t call_indirect[] = {0xff, 0x15};
static const uint8_t load_index[] = {0x41, 0xbb}; /* mov $n, %r11d, in the stubs that mold makes */

size_t arch_encode_jump(uint8_t jump[JUMP_MAX_BYTES], uintptr_t *at, uintptr_t target)
{
    *at = (uintptr_t)skip_endbr((const uint8_t *)*at);
    int64_t distance = (int64_t)(target - (*at + 1 + sizeof(int32_t)));
    int32_t near = (int32_t)distance;

    if (near == distance) {
        jump[0] = OPCODE_JUMP;
        memcpy(jump + 1, &near, sizeof near);
        return 1 + sizeof near;
    }
    memset(jump, 0, JUMP_MAX_BYTES);
    memcpy(jump, jump_indirect, sizeof jump_indirect);
    memcpy(jump + JUMP_MAX_BYTES - sizeof target, &target, sizeof target);
    return JUMP_MAX_BYTES;
}

/* Where an instruction points, if it ends with the displacement at `field`. */
static uintptr_t relative_target(const uint8_t *field)
{
    int32_t displacement;
    memcpy(&displacement, field, sizeof displacement);
    return (uintptr_t)field + sizeof displacement + (uintptr_t)(intptr_t)displacement;
}

/* Moves towards the next opcode of a call or a jump, which differ in their last bit, but not beyond
 * `last`. Every process reads some tens of KiB of libc in this way. */
static uintptr_t skip_other_bytes(uintptr_t at, uintptr_t last)
{
    for (; at + sizeof(__m128i) <= last; at += sizeof(__m128i)) {
        __m128i bytes = _mm_or_si128(_mm_loadu_si128((const void *)at), _mm_set1_epi8(1));
        int found = _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)OPCODE_JUMP)));
        if (found)
            return at + (unsigned)__builtin_ctz((unsigned)found);
    }
    return at;
}

uintptr_t arch_next_call(uintptr_t at, uintptr_t end, uintptr_t *callee)
{
    for (; at + CALL_BYTES <= end; at++) {
        at = skip_other_bytes(at, end - CALL_BYTES);
        const uint8_t *code = (const uint8_t *)at;
        if (*code == OPCODE_CALL || *code == OPCODE_JUMP) {
            *callee = relative_target(code + 1);
            return at;
        }
    }
    return 0;
}

bool arch_encode_call(uintptr_t at, uintptr_t target, uint32_t *word)
{
    int64_t distance = (int64_t)(target - (at + CALL_BYTES));

    *word = (uint32_t)distance;
    return (int32_t)*word == distance;
}

/* The slot that a stub jumps through, or 0 if this is no stub. */
static uintptr_t slot_of_stub(uintptr_t address, struct range text)
{
    if (!range_has(text, address) || !range_has(text, address + STUB_MAX_BYTES - 1))
        return 0;
    const uint8_t *code = skip_endbr((const uint8_t *)address);
    if (memcmp(code, load_index, sizeof load_index) == 0)
        code += sizeof load_index + sizeof(int32_t);
    else
        code += *code == PREFIX_BND;
    return memcmp(code, jump_indirect, sizeof jump_indirect) == 0
               ? relative_target(code + sizeof jump_indirect)
               : 0;
}

bool arch_next_target(struct range *code, struct range text, struct call_target *target)
{
    for (uintptr_t at = code->start; at + CALL_BYTES <= code->end; at++) {
        const uint8_t *bytes = (const uint8_t *)at;
        if (*bytes == OPCODE_CALL || *bytes == OPCODE_JUMP) {
            uintptr_t function = relative_target(bytes + 1);
            *target = (struct call_target){function, slot_of_stub(function, text)};
        } else if (*bytes == jump_indirect[0] && at + CALL_BYTES < code->end &&
                   (bytes[1] == jump_indirect[1] || bytes[1] == call_indirect[1])) {
            *target = (struct call_target){.slot = relative_target(bytes + 2)};
        } else {
            continue;
        }
        code->start = at + 1;
        return true;
    }
    return false;
}

/* Every byte is tried as the start of a displacement, so no disassembler is needed. Other bytes are
 * very unlikely to point at exactly this slot. */
bool arch_calls_import(struct range function, struct range text, uintptr_t slot)
{
    for (uintptr_t at = function.start + 1; at + sizeof(int32_t) <= function.end; at++) {
        const uint8_t *field = (const uint8_t *)at;
        uintptr_t target = relative_target(field);
        if (target == slot || (field[-1] == OPCODE_CALL && slot_of_stub(target, text) == slot))
            return true;
    }
    return false;
}
