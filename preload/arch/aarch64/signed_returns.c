/* A function that signs its return address says so in its unwind entry, with an operation at which
 * libunwind before 1.7 gives up. The walker strips every return address anyway, so libunwind is
 * shown that operation as one that does nothing. */
#include <string.h>

#include "collector/common/basics.h"
#include "preload/arch/arch.h"

enum {
    NOTHING = 0,
    SIGN_WITH_PC = 0x2c,
    SIGN = 0x2d,
    HEADER_BYTES = 16, /* the length, the common entry, and the function's start and size */
};

/* For each operation: 'n' is a LEB128 number, 'b' a block with its length, and a digit is bytes. */
static const char *operands_of(uint8_t operation)
{
    static const char operands[][3] = {"",   "4",  "1",  "2", "4",  "nn", "n", "n",
                                       "n",  "nn", "",   "",  "nn", "n",  "n", "b",
                                       "nb", "nn", "nn", "n", "nn", "nn", "nb"};

    if (operation < LENGTH(operands))
        return operands[operation];
    /* Saving a register, the size of the arguments, and saving at a negative offset. */
    return operation >> 6 == 2 || operation == 0x2e ? "n" : operation == 0x2f ? "nn" : "";
}

static uintptr_t skip(uintptr_t at, uintptr_t end, const char *operands)
{
    for (; *operands && at < end; operands++) {
        uint32_t number = 0;
        if (*operands <= '9') {
            at += (uintptr_t)(*operands - '0');
            continue;
        }
        for (unsigned shift = 0, byte = 0x80; byte & 0x80 && at < end; shift += 7) {
            byte = *(const uint8_t *)at++;
            number |= (byte & 0x7f) << shift % 32;
        }
        at += *operands == 'b' ? number : 0;
    }
    return at;
}

uint64_t arch_unwind_word(uintptr_t entry, uintptr_t address)
{
    uint8_t bytes[sizeof(uint64_t)];
    uint64_t word;

    memcpy(bytes, (const void *)address, sizeof bytes);
    if (entry && address >= entry &&
        (memchr(bytes, SIGN, sizeof bytes) || memchr(bytes, SIGN_WITH_PC, sizeof bytes))) {
        uintptr_t end = entry + sizeof(uint32_t) + *(const uint32_t *)entry;
        for (uintptr_t at = skip(entry + HEADER_BYTES, end, "b");
             address < end && at < end && at < address + sizeof bytes;) {
            uint8_t operation = *(const uint8_t *)at;
            if (at >= address && (operation == SIGN || operation == SIGN_WITH_PC))
                bytes[at - address] = NOTHING;
            at = skip(at + 1, end, operands_of(operation));
        }
    }
    memcpy(&word, bytes, sizeof word);
    return word;
}
