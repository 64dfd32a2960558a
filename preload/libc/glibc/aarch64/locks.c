/* How glibc calls its lock functions on aarch64. */
#include "preload/libc/glibc/glibc.h"

#include <sys/syscall.h>

#include "preload/arch/aarch64/instructions.h"

const char glibc_locks_in_c[] = "2.17";

enum {
    FUTEX_CODE_WORDS = 32,
};

static bool calls_futex(const uint32_t *code, uint16_t operation)
{
    bool has_operation = false, has_number = false;
    uint32_t first = code[code[0] == BTI_C];

    /* A jump or a breakpoint means that another tool got here first. */
    if (is_branch(first) || first >> 24 == 0x58 || first >> 21 == 0x6a1)
        return false;
    for (unsigned i = 0; i < FUTEX_CODE_WORDS; i++) {
        if (code[i] == SVC)
            return has_operation && has_number;
        has_operation |= is_move(code[i], 1, operation);
        has_number |= is_move(code[i], 8, SYS_futex);
    }
    return false;
}

bool glibc_is_futex_wait(const void *code)
{
    return calls_futex(code, 0x80); /* FUTEX_WAIT_PRIVATE */
}

bool glibc_is_futex_wake(const void *code)
{
    return calls_futex(code, 0x81); /* FUTEX_WAKE_PRIVATE */
}

/* No version has them in assembly. */

void *glibc_adapt_futex_wait(const void *code, void (*hook)(atomic_int *lock, uintptr_t caller))
{
    (void)code, (void)hook;
    return NULL;
}

void *glibc_adapt_futex_wake(const void *code, void (*hook)(atomic_int *lock))
{
    (void)code, (void)hook;
    return NULL;
}
