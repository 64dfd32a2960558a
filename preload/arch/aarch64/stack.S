/* Code that runs on another stack, or on none. See arch.h. */
#include <sys/syscall.h>

        .text
        .balign 4

        .globl  arch_call_on_stack
        .hidden arch_call_on_stack
        .type   arch_call_on_stack, %function
arch_call_on_stack:
        .cfi_startproc
        hint    25                      /* paciasp */
        .cfi_window_save
        stp     x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        mov     x29, sp
        .cfi_def_cfa_register x29
        mov     sp, x2
        mov     x2, x0
        mov     x0, x1
        blr     x2
        mov     sp, x29
        ldp     x29, x30, [sp], 16
        .cfi_def_cfa sp, 0
        .cfi_restore x29
        .cfi_restore x30
        hint    29                      /* autiasp */
        .cfi_window_save
        ret
        .cfi_endproc
        .size   arch_call_on_stack, . - arch_call_on_stack

        .globl  arch_clone
        .hidden arch_clone
        .type   arch_clone, %function
arch_clone:
        .cfi_startproc
        hint    34                      /* bti c */
        mov     x9, x0                  /* the system call keeps it, in both processes */
        mov     x0, x1
        mov     x1, x2
        mov     x8, SYS_clone
        svc     0
        cbz     x0, 1f
        ret
1:      .cfi_undefined x30
        mov     x29, 0
        blr     x9
        mov     x8, SYS_exit
        svc     0
        brk     0
        .cfi_endproc
        .size   arch_clone, . - arch_clone

        .globl  arch_sleep_for_ever
        .hidden arch_sleep_for_ever
        .type   arch_sleep_for_ever, %function
arch_sleep_for_ever:
        .cfi_startproc
        .cfi_undefined x30
        adrp    x0, zero
        add     x0, x0, :lo12:zero
        mov     x1, 128                 /* FUTEX_WAIT_PRIVATE */
        mov     x2, 0
        mov     x3, 0
        mov     x8, SYS_futex
        svc     0
        b       arch_sleep_for_ever
        .cfi_endproc
        .size   arch_sleep_for_ever, . - arch_sleep_for_ever

        .bss
        .balign 4
zero:   .zero   4

#include "notes.inc"
