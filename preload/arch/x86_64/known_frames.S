/* Frames whose rules are known, to check libunwind with. They never run. See arch.h. */
#include <cet.h>

        .text

        .type   frame_from_sp, @function
frame_from_sp:
        .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        sub     $48, %rsp
        .cfi_def_cfa_offset 64
        call    *%rax
.Lreturn_from_sp:
        hlt
        .cfi_endproc
        .size   frame_from_sp, . - frame_from_sp

        .type   frame_from_fp, @function
frame_from_fp:
        .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        call    *%rax
.Lreturn_from_fp:
        hlt
        .cfi_endproc
        .size   frame_from_fp, . - frame_from_fp

        .section .data.rel.ro, "aw"
        .balign 8
        .globl  arch_frame_from_sp, arch_frame_from_fp
        .hidden arch_frame_from_sp, arch_frame_from_fp
arch_frame_from_sp:
        .quad   .Lreturn_from_sp
        .long   64, -16
arch_frame_from_fp:
        .quad   .Lreturn_from_fp
        .long   16, -16

        .section .note.GNU-stack, "", @progbits
