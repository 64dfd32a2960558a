#include "glibc_locks.h"

#include "instructions.h"

enum {
    FUTEX_CODE_BYTES = 96
};

static const uint8_t load_futex_number[] = {0xb8, 0xca, 0, 0, 0}; /* mov $SYS_futex, %eax */

static bool calls_futex(const void *code, uint8_t operation)
{
    const uint8_t load_operation[] = {0xbe, operation, 0, 0, 0}; /* mov $operation, %esi */
    uint8_t first = *skip_endbr(code);

    /* A jump or a breakpoint means that another tool got here first. */
    if (first == OPCODE_JUMP || first == jump_indirect[0] || first == 0xcc)
        return false;
    return memmem(code, FUTEX_CODE_BYTES, load_operation, sizeof load_operation) &&
           memmem(code, FUTEX_CODE_BYTES, load_futex_number, sizeof load_futex_number);
}

bool arch_is_futex_wait(const void *code)
{
    return calls_futex(code, 0x80); /* FUTEX_WAIT_PRIVATE */
}

bool arch_is_futex_wake(const void *code)
{
    return calls_futex(code, 0x81); /* FUTEX_WAKE_PRIVATE */
}
