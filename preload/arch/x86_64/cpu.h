/* x86-64's part of arch.h. */
#ifndef PRELOAD_ARCH_CPU_H
#define PRELOAD_ARCH_CPU_H

#include <elf.h>
#include <linux/audit.h>
#include <stddef.h>

#include "collector/common/basics.h"

#define ARCH_AUDIT AUDIT_ARCH_X86_64 /* as a seccomp filter sees it */
#define ARCH_VDSO_CLOCK "__vdso_clock_gettime"

/* The kernel's name for the counter of arch_ticks(), as a clock source. */
#define ARCH_CLOCK_SOURCE "tsc"

/* libunwind's names. */
#define ARCH_LIBUNWIND "libunwind-x86_64.so.8"
#define ARCH_LIBRARY_FOLDERS "/usr/lib/x86_64-linux-gnu:/usr/lib64:/usr/lib:/usr/local/lib"
#define ARCH_LIBUNWIND_PREFIX "_Ux86_64_"
#define ARCH_LIBUNWIND_IP UNW_X86_64_RIP
#define ARCH_LIBUNWIND_SP UNW_X86_64_RSP
#define ARCH_LIBUNWIND_FP UNW_X86_64_RBP
#define ARCH_LIBUNWIND_LINK (-1)

/* For a function that an entry point may reach with its stack a word off, as libc.so.6's does. */
#define ARCH_ALIGNS_STACK __attribute__((force_align_arg_pointer))

/* How far a direct call reaches, either way. */
#define ARCH_CALL_REACH_BYTES ((uintptr_t)1 << 31)

/* Moving its target by a multiple of this changes one byte, which no thread can see half of. */
#define ARCH_CALL_STRIDE_BYTES ((uintptr_t)1 << 24)

enum {
    PAGE_BYTES = 4096, /* the least that a kernel may use: see page_bytes() */
    PAGE_MAX_BYTES = 4096,
    ADDRESS_BITS = 47,
    JUMP_MAX_BYTES = 14,
    CALL_BYTES = 5, /* of a direct one */
    /* Whether the caller's stack pointer is just above a saved frame pointer and return address. */
    CHAIN_GIVES_SP = true,
    HAS_LINK_REGISTER = false,
};

#define ARCH_CALLER_SP() ((uintptr_t)__builtin_frame_address(0) + 2 * sizeof(uintptr_t))

/* Removes a saved return address's signature. */
static inline uintptr_t arch_plain_address(uintptr_t address)
{
    return address;
}

static inline uint64_t arch_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

static inline long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    long result;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return result;
}

static inline bool arch_relocation_is_address(uint64_t type)
{
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
}

static inline bool arch_relocation_is_relative(uint64_t type)
{
    return type == R_X86_64_RELATIVE;
}

static inline bool arch_relocation_is_thread_local(uint64_t type)
{
    return type == R_X86_64_DTPMOD64 || type == R_X86_64_DTPOFF64 || type == R_X86_64_TPOFF64 ||
           type == R_X86_64_TLSDESC;
}

/* Code with no unwind entry that the frame pointer doesn't lead through, and its rule. Python 3.12
 * and 3.13 copy this for each function under -X perf: sub $8, %rsp; call *%rcx; add $8, %rsp; ret.
 */
#define ARCH_TRAMPOLINE "\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3"
#define ARCH_TRAMPOLINE_RETURN_OFFSET 6
#define ARCH_TRAMPOLINE_RULE .kind = RULE_FROM_SP, .sp_offset = 16, .ip_offset = -8

/* The word at `address` in a function's unwind entry, as libunwind should see it. */
static inline uint64_t arch_unwind_word(uintptr_t entry, uintptr_t address)
{
    (void)entry;
    return *(const uint64_t *)address;
}

/* What the loader adds to the protection of code, given its PT_GNU_PROPERTY segment. */
static inline int arch_code_protection(struct range properties)
{
    (void)properties;
    return 0;
}

/* Instructions that change nothing, and that valgrind takes for a request. */
static inline uintptr_t arch_ask_valgrind(uintptr_t request, uintptr_t first, uintptr_t second)
{
    volatile uintptr_t words[6] = {request, first, second};
    uintptr_t answer = 0;
    __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi;"
                     "xchgq %%rbx, %%rbx"
                     : "+d"(answer)
                     : "a"(words)
                     : "cc", "memory");
    return answer;
}

/* Returns the function that an IFUNC symbol's resolver chooses. */
static inline void *arch_resolve_ifunc(uintptr_t resolver)
{
    return ((void *(*)(void))resolver)();
}

/* Makes the processor run the code that was just written. This one needs nothing for that. */
static inline void arch_sync_code(struct range written)
{
    (void)written;
}

#endif
