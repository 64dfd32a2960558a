/* All that depends on the processor. Each has a folder here, which the build puts on the include
 * path: its cpu.h has the constants and inline functions, and its other files define the rest. */
#ifndef PRELOAD_ARCH_ARCH_H
#define PRELOAD_ARCH_ARCH_H

#include <stdatomic.h>

#include "collector/common/basics.h"
#include "cpu.h"

struct registers {
    uintptr_t ip, sp, fp;
};

/* The registers as they will be when the current function has returned. */
#define CALLER_REGISTERS()                                                                         \
    ((struct registers){.ip = (uintptr_t)__builtin_return_address(0),                              \
                        .sp = ARCH_CALLER_SP(),                                                    \
                        .fp = *(const uintptr_t *)__builtin_frame_address(0)})

/* How to get from one frame to its caller's. Every return address has one such rule. */

/* In the first three, the return address is saved at the caller's sp + ip_offset. */
enum rule_kind {
    RULE_FROM_SP, /* caller's sp = sp + sp_offset; its fp is saved at that + fp_offset, if not 0 */
    RULE_FROM_FP, /* caller's sp = fp + sp_offset; likewise */
    RULE_REALIGNED, /* caller's sp is saved at fp + sp_offset, and its fp at fp + fp_offset */
    RULE_SIGNAL,    /* all three are saved at their offsets from sp, and a link register after fp */
    RULE_LINK,      /* as RULE_FROM_SP, but the return address is still in the link register */
    RULE_CHAIN,     /* there is no unwind entry: try the frame pointer */
    RULE_OUTERMOST,
    RULE_UNKNOWN,  /* a real frame, whose caller can't be found */
    RULE_NOT_CODE, /* junk that was taken for a return address */
};

struct rule {
    int32_t sp_offset, fp_offset, ip_offset;
    uint8_t kind;
    uint8_t flags;
};

/* Works a rule out from the machine code, which has to be in `text`. It is RULE_CHAIN on a CPU
 * whose compilers keep frame pointers. */
struct rule arch_rule_from_code(uintptr_t return_address, struct range text);

/* Return addresses in our own code, and the offsets of their rules. */
extern const struct known_frame {
    uintptr_t return_address;
    int32_t sp_offset, fp_offset;
} arch_frame_from_sp, arch_frame_from_fp;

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

/* Gives the last 32 bits that such an instruction needs for another target. Returns false if that
 * is out of its reach. They may be stored under running threads if the two targets are a multiple
 * of ARCH_CALL_STRIDE_BYTES apart. */
bool arch_encode_call(uintptr_t at, uintptr_t target, uint32_t *word);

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
