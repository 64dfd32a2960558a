/* aarch64's part of arch.h. x86_64/cpu.h says what each name is for. */
#ifndef PRELOAD_ARCH_CPU_H
#define PRELOAD_ARCH_CPU_H

#include <elf.h>
#include <linux/audit.h>
#include <signal.h>
#include <stddef.h>
#include <sys/auxv.h>

#include "collector/common/basics.h"

#define ARCH_AUDIT AUDIT_ARCH_AARCH64 /* as a seccomp filter sees it */
#define ARCH_VDSO_CLOCK "__kernel_clock_gettime"
#define ARCH_CLOCK_SOURCE "arch_sys_counter"

#define ARCH_LIBUNWIND "libunwind-aarch64.so.8"
#define ARCH_LIBRARY_FOLDERS "/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/lib:/usr/local/lib"
#define ARCH_LIBUNWIND_PREFIX "_Uaarch64_"
#define ARCH_LIBUNWIND_IP UNW_AARCH64_PC
#define ARCH_LIBUNWIND_SP UNW_AARCH64_SP
#define ARCH_LIBUNWIND_FP UNW_AARCH64_X29
#define ARCH_LIBUNWIND_LINK UNW_AARCH64_X30

#define ARCH_CALL_REACH_BYTES ((uintptr_t)1 << 27)

/* Any would do, as a call is one aligned word. */
#define ARCH_CALL_STRIDE_BYTES ((uintptr_t)1 << 20)

#define ARCH_ALIGNS_STACK /* it always is */

enum {
    PAGE_BYTES = 4096,
    PAGE_MAX_BYTES = 65536,
    ADDRESS_BITS = 48, /* a process gets more only if it asks for them */
    JUMP_MAX_BYTES = 20,
    CALL_BYTES = 4,
    CHAIN_GIVES_SP = false, /* the frame pointer may be saved anywhere in a frame */
    HAS_LINK_REGISTER = true,
};

#ifdef __clang__
#define ARCH_CALLER_SP() ((uintptr_t)__builtin_sponentry())
#else
#define ARCH_CALLER_SP() ((uintptr_t)__builtin_dwarf_cfa())
#endif

/* xpaclri, which does nothing on a processor without pointer authentication. */
static inline uintptr_t arch_plain_address(uintptr_t address)
{
    register uintptr_t x30 __asm__("x30") = address;
    __asm__("hint 7" : "+r"(x30));
    return x30;
}

static inline uint64_t arch_ticks(void)
{
    uint64_t ticks;
    /* Without the barrier, the counter may be read well before the lock is tried. */
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

static inline long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    /* The kernel changes x8 to restart a sleep. */
    __asm__ volatile("svc 0"
                     : "+r"(x0), "+r"(x8)
                     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

static inline bool arch_relocation_is_address(uint64_t type)
{
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
}

static inline bool arch_relocation_is_relative(uint64_t type)
{
    return type == R_AARCH64_RELATIVE;
}

static inline bool arch_relocation_is_thread_local(uint64_t type)
{
    return type == R_AARCH64_TLS_DTPMOD || type == R_AARCH64_TLS_DTPREL ||
           type == R_AARCH64_TLS_TPREL || type == R_AARCH64_TLSDESC;
}

/* A signal's handler returns to this: mov x8, #SYS_rt_sigreturn; svc 0. */
#define ARCH_TRAMPOLINE "\x68\x11\x80\xd2\x01\x00\x00\xd4"
#define ARCH_TRAMPOLINE_RETURN_OFFSET 0
#define SAVED_AT(name) (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.name))
#define ARCH_TRAMPOLINE_RULE                                                                       \
    .kind = RULE_SIGNAL, .sp_offset = SAVED_AT(sp), .fp_offset = SAVED_AT(regs[29]),               \
    .ip_offset = SAVED_AT(pc)

static inline uintptr_t arch_ask_valgrind(uintptr_t request, uintptr_t first, uintptr_t second)
{
    volatile uintptr_t words[6] = {request, first, second};
    register uintptr_t answer __asm__("x3") = 0;
    register volatile uintptr_t *x4 __asm__("x4") = words;
    __asm__ volatile("ror x12, x12, 3; ror x12, x12, 13; ror x12, x12, 51; ror x12, x12, 61;"
                     "orr x10, x10, x10"
                     : "+r"(answer)
                     : "r"(x4)
                     : "cc", "memory");
    return answer;
}

/* The bit in the first argument says that there is a second. */
static inline void *arch_resolve_ifunc(uintptr_t resolver)
{
    const uint64_t hwcaps[3] = {sizeof hwcaps, getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};
    return ((void *(*)(uint64_t, const void *))resolver)(hwcaps[1] | UINT64_C(1) << 62, hwcaps);
}

static inline void arch_sync_code(struct range written)
{
    __builtin___clear_cache((char *)written.start, (char *)written.end);
}

uint64_t arch_unwind_word(uintptr_t entry, uintptr_t address);
int arch_code_protection(struct range properties);

#endif
