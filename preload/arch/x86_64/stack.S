/* Code that runs on another stack, or on none. See arch.h. */
#include <cet.h>
#include <sys/syscall.h>

        .text

        .globl  arch_call_on_stack
        .hidden arch_call_on_stack
        .type   arch_call_on_stack, @function
arch_call_on_stack:
        .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        mov     %rdx, %rsp
        mov     %rdi, %rax
        mov     %rsi, %rdi
        call    *%rax
        leave
        .cfi_def_cfa %rsp, 8
        ret
        .cfi_endproc
        .size   arch_call_on_stack, . - arch_call_on_stack

        .globl  arch_clone
        .hidden arch_clone
        .type   arch_clone, @function
arch_clone:
        .cfi_startproc
        mov     %rdi, %r9               /* the system call keeps it, in both processes */
        mov     %rsi, %rdi
        mov     %rdx, %rsi
        mov     $SYS_clone, %eax
        syscall
        test    %rax, %rax
        jz      1f
        ret
1:      .cfi_undefined %rip
        xor     %ebp, %ebp
        call    *%r9
        mov     %eax, %edi
        mov     $SYS_exit, %eax
        syscall
        hlt
        .cfi_endproc
        .size   arch_clone, . - arch_clone

        .globl  arch_sleep_for_ever
        .hidden arch_sleep_for_ever
        .type   arch_sleep_for_ever, @function
arch_sleep_for_ever:
        .cfi_startproc
        .cfi_undefined %rip
        lea     zero(%rip), %rdi
        mov     $128, %esi              /* FUTEX_WAIT_PRIVATE */
        xor     %edx, %edx
        xor     %r10d, %r10d
        mov     $SYS_futex, %eax
        syscall
        jmp     arch_sleep_for_ever
        .cfi_endproc
        .size   arch_sleep_for_ever, . - arch_sleep_for_ever

        /* futex fails at once on a word that is not aligned, and clang's .lcomm aligns nothing. */
        .bss
        .balign 4
zero:   .zero   4

        .section .note.GNU-stack, "", @progbits
