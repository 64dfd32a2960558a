/* How glibc calls its lock functions on x86-64. */
#include "preload/libc/glibc/glibc.h"

#include <cpuid.h>

#include "collector/common/basics.h"
#include "preload/arch/x86_64/instructions.h"

const char glibc_locks_in_c[] = "2.30";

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

bool glibc_is_futex_wait(const void *code)
{
    return calls_futex(code, 0x80); /* FUTEX_WAIT_PRIVATE */
}

bool glibc_is_futex_wake(const void *code)
{
    return calls_futex(code, 0x81); /* FUTEX_WAKE_PRIVATE */
}

/* These are in adapters.S. */
HIDDEN void glibc_futex_wait_adapter(void);
HIDDEN void glibc_futex_wake_adapter(void);
extern HIDDEN void *glibc_futex_wait_hook, *glibc_futex_wake_hook;
extern HIDDEN bool glibc_has_xsave;

static const char wait_in_assembly[] = "\x41\x52"             /* push %r10 */
                                       "\x52"                 /* push %rdx */
                                       "\x4d\x31\xd2"         /* xor %r10, %r10 */
                                       "\xba\x02\x00\x00\x00" /* mov $2, %edx */
                                       "\xbe\x80\x00\x00\x00" /* mov $FUTEX_WAIT_PRIVATE, %esi */
                                       "\x39\xd0"             /* cmp %edx, %eax */
                                       "\x75\x08"             /* jne 2f */
                                       "\x90"                 /* 1: nop */
                                       "\xb8\xca\x00\x00\x00" /* mov $SYS_futex, %eax */
                                       "\x0f\x05"             /* syscall */
                                       "\x89\xd0"             /* 2: mov %edx, %eax */
                                       "\x87\x07"             /* xchg %eax, (%rdi) */
                                       "\x85\xc0"             /* test %eax, %eax */
                                       "\x75\xf0"             /* jne 1b */
                                       "\x5a"                 /* pop %rdx */
                                       "\x41\x5a"             /* pop %r10 */
                                       "\xc3";                /* ret */

/* The nop above is a SystemTap probe, which a build may leave out. */
static const char wait_without_probe[] = "\x41\x52\x52\x4d\x31\xd2\xba\x02\x00\x00\x00"
                                         "\xbe\x80\x00\x00\x00\x39\xd0\x75\x07"
                                         "\xb8\xca\x00\x00\x00\x0f\x05\x89\xd0\x87\x07"
                                         "\x85\xc0\x75\xf1\x5a\x41\x5a\xc3";

static const char wake_in_assembly[] = "\x56"                     /* push %rsi */
                                       "\x52"                     /* push %rdx */
                                       "\xc7\x07\x00\x00\x00\x00" /* movl $0, (%rdi) */
                                       "\xbe\x81\x00\x00\x00" /* mov $FUTEX_WAKE_PRIVATE, %esi */
                                       "\xba\x01\x00\x00\x00" /* mov $1, %edx */
                                       "\xb8\xca\x00\x00\x00" /* mov $SYS_futex, %eax */
                                       "\x0f\x05"             /* syscall */
                                       "\x5a"                 /* pop %rdx */
                                       "\x5e"                 /* pop %rsi */
                                       "\xc3";                /* ret */

#define IS_CODE(code, known) (memcmp(skip_endbr(code), known, sizeof(known) - 1) == 0)

static void choose_register_save(void)
{
    unsigned eax, ebx, ecx, edx;

    __cpuid(1, eax, ebx, ecx, edx);
    glibc_has_xsave = ecx & bit_OSXSAVE;
}

void *glibc_adapt_futex_wait(const void *code, void (*hook)(atomic_int *lock, uintptr_t caller))
{
    if (!IS_CODE(code, wait_in_assembly) && !IS_CODE(code, wait_without_probe))
        return NULL;
    choose_register_save(); /* for the wake too, which is never hooked alone */
    glibc_futex_wait_hook = hook;
    return glibc_futex_wait_adapter;
}

void *glibc_adapt_futex_wake(const void *code, void (*hook)(atomic_int *lock))
{
    if (!IS_CODE(code, wake_in_assembly))
        return NULL;
    glibc_futex_wake_hook = hook;
    return glibc_futex_wake_adapter;
}
