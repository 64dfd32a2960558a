/* Encodings that the files of this folder share. */
#ifndef PRELOAD_ARCH_INSTRUCTIONS_H
#define PRELOAD_ARCH_INSTRUCTIONS_H

#include <stdint.h>
#include <string.h>

enum {
    OPCODE_CALL = 0xe8,
    OPCODE_JUMP = 0xe9,
};

static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
static const uint8_t jump_indirect[] = {0xff, 0x25};

static inline const uint8_t *skip_endbr(const uint8_t *code)
{
    return memcmp(code, endbr64, sizeof endbr64) == 0 ? code + sizeof endbr64 : code;
}

#endif
