/* Everything that depends on the processor. */
#ifndef PRELOAD_ARCH_H
#define PRELOAD_ARCH_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARCH_LIBUNWIND "libunwind-x86_64.so.8"

enum {
    PAGE_BYTES = 4096,
    ADDRESS_BITS = 47,
    JUMP_MAX_BYTES = 14,
};

struct registers {
    uintptr_t ip, sp, fp;
};

/* The registers as they will be when the current function has returned. */
#define CALLER_REGISTERS()                                                                         \
    ((struct registers){.ip = (uintptr_t)__builtin_return_address(0),                              \
                        .sp = (uintptr_t)__builtin_frame_address(0) + 2 * sizeof(void *),          \
                        .fp = *(const uintptr_t *)__builtin_frame_address(0)})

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

/* Sets a signal's action behind libc's back. A handler set this way must not return. */
void arch_set_signal(int signal, void (*handler)(int));

/* `top` is the 16-byte aligned end of the other stack. */
void arch_call_on_stack(void (*function)(void *), void *argument, void *top);

/* Starts a process that shares our memory and thread-local state, and exits with what `function`
 * returns. Returns its id, or -errno. */
long arch_clone(int (*function)(void), unsigned long flags, void *top);

/* Whether code starts as glibc's futex wait or wake does in the versions that we know. */
bool arch_is_futex_wait(const void *code);
bool arch_is_futex_wake(const void *code);

/* Encodes a jump to be stored at *at, which it moves past a branch-target marker. Returns its
 * length. The short form can be stored under a thread that sleeps further on in the function. */
size_t arch_encode_jump(uint8_t jump[JUMP_MAX_BYTES], uintptr_t *at, uintptr_t target);

/* Whether the code in `function` calls through an import slot, directly or by a stub in `text`. */
struct range;
bool arch_calls_import(struct range function, struct range text, uintptr_t slot);

#endif
