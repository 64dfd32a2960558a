/* Frames whose rules are known, to check libunwind with. They never run. See arch.h. */

        .text
        .balign 4

        .type   frame_from_sp, %function
frame_from_sp:
        .cfi_startproc
        hint    25                      /* paciasp */
        .cfi_window_save
        stp     x29, x30, [sp, -64]!
        .cfi_def_cfa_offset 64
        .cfi_offset x29, -64
        .cfi_offset x30, -56
        blr     x0
.Lreturn_from_sp:
        brk     0
        .cfi_endproc
        .size   frame_from_sp, . - frame_from_sp

        .type   frame_from_fp, %function
frame_from_fp:
        .cfi_startproc
        stp     x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        mov     x29, sp
        .cfi_def_cfa_register x29
        blr     x0
.Lreturn_from_fp:
        brk     0
        .cfi_endproc
        .size   frame_from_fp, . - frame_from_fp

        .section .data.rel.ro, "aw"
        .balign 8
        .globl  arch_frame_from_sp, arch_frame_from_fp
        .hidden arch_frame_from_sp, arch_frame_from_fp
arch_frame_from_sp:
        .quad   .Lreturn_from_sp
        .long   64, -64
arch_frame_from_fp:
        .quad   .Lreturn_from_fp
        .long   16, -16

#include "notes.inc"
