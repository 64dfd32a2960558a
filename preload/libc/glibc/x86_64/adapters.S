/* Stand-ins for the lock functions of glibc 2.29 and older. Their callers have stepped over the red
 * zone, but have not aligned the stack, and expect nearly every register to be kept. */
#include <cet.h>

/* x87, SSE and AVX: a hook may call libc's string functions, which clear the upper halves. */
#define XSAVE_PARTS 7
#define XSAVE_HEADER 512
#define XSAVE_BYTES 832

        .macro  adapter name, hook, first_step:vararg
        .globl  \name
        .hidden \name
        .type   \name, @function
\name:
        .cfi_startproc
        _CET_ENDBR
        \first_step
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        .irp    register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
        push    %\register
        .endr
        sub     $XSAVE_BYTES, %rsp
        and     $-64, %rsp
        call    save_vectors
        mov     8(%rbp), %rsi
        call    *\hook(%rip)
        call    restore_vectors
        lea     -9 * 8(%rbp), %rsp
        .irp    register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
        pop     %\register
        .endr
        pop     %rbp
        .cfi_def_cfa %rsp, 8
        .cfi_restore %rbp
        ret
        .cfi_endproc
        .size   \name, . - \name
        .endm

        .text

        adapter glibc_futex_wait_adapter, glibc_futex_wait_hook
        adapter glibc_futex_wake_adapter, glibc_futex_wake_hook, movl $0, (%rdi)

/* These two use the space at the top of their caller's stack, and change only %rax and %rdx. */

        .type   save_vectors, @function
save_vectors:
        .cfi_startproc
        cmpb    $0, glibc_has_xsave(%rip)
        je      1f
        xor     %edx, %edx
        .irp    word, 0, 1, 2, 3, 4, 5, 6, 7
        mov     %rdx, 8 + XSAVE_HEADER + 8 * \word(%rsp)
        .endr
        mov     $XSAVE_PARTS, %eax
        xsave64 8(%rsp)
        ret
1:      fxsave64 8(%rsp)
        ret
        .cfi_endproc
        .size   save_vectors, . - save_vectors

        .type   restore_vectors, @function
restore_vectors:
        .cfi_startproc
        cmpb    $0, glibc_has_xsave(%rip)
        je      1f
        xor     %edx, %edx
        mov     $XSAVE_PARTS, %eax
        xrstor64 8(%rsp)
        ret
1:      fxrstor64 8(%rsp)
        ret
        .cfi_endproc
        .size   restore_vectors, . - restore_vectors

        .bss
        .balign 8
        .irp    name, glibc_futex_wait_hook, glibc_futex_wake_hook, glibc_has_xsave
        .globl  \name
        .hidden \name
\name:  .zero   8
        .endr

        .section .note.GNU-stack, "", @progbits
