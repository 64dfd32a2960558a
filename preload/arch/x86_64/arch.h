/* Everything that depends on the processor. The build puts this folder on the include path, and
 * another processor is another folder with the same names in it. */
#ifndef PRELOAD_ARCH_H
#define PRELOAD_ARCH_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "collector/common/range.h"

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

/* How far a direct call reaches, either way. */
#define ARCH_CALL_REACH_BYTES ((uintptr_t)1 << 31)

enum {
    PAGE_BYTES = 4096, /* the least that a kernel may use: see page_bytes() */
    PAGE_MAX_BYTES = 4096,
    ADDRESS_BITS = 47,
    JUMP_MAX_BYTES = 14,
    CALL_BYTES = 5, /* of a direct one */
    /* From a frame pointer to the caller's stack pointer, in code that keeps frame pointers. */
    FRAME_RECORD_BYTES = 16,
    /* From the saved stack pointer to the saved instruction pointer, in a signal's frame. */
    SIGNAL_SP_TO_IP_BYTES = 8,
};

struct registers {
    uintptr_t ip, sp, fp;
};

/* The registers as they will be when the current function has returned. */
#define CALLER_REGISTERS()                                                                         \
    ((struct registers){.ip = (uintptr_t)__builtin_return_address(0),                              \
                        .sp = (uintptr_t)__builtin_frame_address(0) + FRAME_RECORD_BYTES,          \
                        .fp = *(const uintptr_t *)__builtin_frame_address(0)})

/* Where a frame keeps its return address, given its caller's stack pointer and the place where it
 * saved the frame pointer. */
static inline uintptr_t arch_return_address_at(uintptr_t caller_sp, uintptr_t fp_at)
{
    (void)fp_at;
    return caller_sp - sizeof(uintptr_t);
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

/* Return addresses in our own code, and the offsets of their rules: see unwind/rule.h. */
extern const struct known_frame {
    uintptr_t return_address;
    int32_t sp_offset, fp_offset;
} arch_frame_from_sp, arch_frame_from_fp;

/* The code that Python 3.12 and 3.13 copy for each function under -X perf. It keeps no frame
 * pointer: sub $8, %rsp; call *%rcx; add $8, %rsp; ret. */
#define ARCH_TRAMPOLINE                                                                            \
    {                                                                                              \
        0x48, 0x83, 0xec, 0x08, 0xff, 0xd1, 0x48, 0x83, 0xc4, 0x08, 0xc3                           \
    }
enum {
    TRAMPOLINE_RETURN_OFFSET = 6,
    TRAMPOLINE_FRAME_BYTES = 16,
};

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

/* Gives a signal its default action, without libc. */
void arch_default_signal(int signal);

/* `top` is the 16-byte aligned end of the other stack. */
void arch_call_on_stack(void (*function)(void *), void *argument, void *top);

/* Starts a process that shares our memory and thread-local state, and exits with what `function`
 * returns. Returns its id, or -errno. */
long arch_clone(int (*function)(void), unsigned long flags, void *top);

/* For a thread that the caller has stopped with ptrace: makes it go on in a loop that sleeps for
 * ever, and uses no stack. The caller must share the thread's address space. */
void arch_divert_to_sleep(long thread);

/* Encodes a jump to be stored at *at, which it moves past a branch-target marker. Returns its
 * length. The short form can be stored under a thread that sleeps further on in the function. */
size_t arch_encode_jump(uint8_t jump[JUMP_MAX_BYTES], uintptr_t *at, uintptr_t target);

/* Returns the first address from `at` on whose bytes read as a direct call or jump that ends by
 * `end`, and sets `callee`; or returns 0. They may be parts of other instructions, but such bytes
 * are very unlikely to point at exactly a given function. */
uintptr_t arch_next_call(uintptr_t at, uintptr_t end, uintptr_t *callee);

/* Changes such an instruction, in writable code that other threads may be running. Returns false if
 * the target is out of its reach.
 */
bool arch_retarget_call(uintptr_t at, uintptr_t target);

struct call_target {
    uintptr_t function;
    uintptr_t slot; /* or 0, unless the call goes through one, directly or by a stub */
};

/* Finds what reads as the next call or jump in `code`, of any of those kinds, and moves the start
 * of `code` past its first byte. Stubs are looked for in `text`. */
bool arch_next_target(struct range *code, struct range text, struct call_target *target);

/* Whether the code in `function` calls through an import slot, directly or by a stub in `text`. */
bool arch_calls_import(struct range function, struct range text, uintptr_t slot);

#endif
