/* The start of the stub of `heapjam attach`: a struct attach_mark, and an entry point for each
 * trigger. No trigger takes a vector register. See collector/common/attach.h. */
#include "collector/common/attach.h"

        .section ATTACH_STUB_SECTION, "ax", %progbits
        .balign 8
        .long   ATTACH_STUB_MAGIC, 0, 0, 12
data:   .quad   0

        .set    trigger, 0
        .rept   ATTACH_TRIGGERS
        hint    34                      /* bti c */
        mov     x16, trigger
        b       enter
        .set    trigger, trigger + 1
        .endr

enter:  stp     x29, x30, [sp, -96]!
        stp     x0, x1, [sp, 16]
        stp     x2, x3, [sp, 32]
        stp     x4, x5, [sp, 48]
        stp     x6, x7, [sp, 64]
        stp     x8, x16, [sp, 80]       /* x8 is for a result in memory */
        mov     x5, x0
        ldr     x0, data
        mov     x1, x16
        mov     x2, x30
        add     x3, sp, 96
        mov     x4, x29
        mov     x29, sp
        bl      attach_stub
        ldp     x0, x1, [sp, 16]
        ldp     x2, x3, [sp, 32]
        ldp     x4, x5, [sp, 48]
        ldp     x6, x7, [sp, 64]
        ldp     x8, x16, [sp, 80]
        ldp     x29, x30, [sp], 96
        ldr     x17, data
        add     x17, x17, x16, lsl 3
        ldr     x16, [x17, ATTACH_TARGETS_OFFSET]
        br      x16

/* How compiled code finds a thread-local variable: see preload/attach/thread_data.c. This is the
 * function of each TLS descriptor. It returns a distance from the thread pointer, and may change
 * no other register. */
        .macro  pairs operation
        \operation x1, x2, [sp, 16]
        \operation x3, x4, [sp, 32]
        \operation x5, x6, [sp, 48]
        \operation x7, x8, [sp, 64]
        \operation x9, x10, [sp, 80]
        \operation x11, x12, [sp, 96]
        \operation x13, x14, [sp, 112]
        \operation x15, x16, [sp, 128]
        \operation x17, x18, [sp, 144]
        .endm

        .macro  vectors operation
        add     x1, sp, 160
        \operation {v0.2d - v3.2d}, [x1], 64
        \operation {v4.2d - v7.2d}, [x1], 64
        \operation {v8.2d - v11.2d}, [x1], 64
        \operation {v12.2d - v15.2d}, [x1], 64
        \operation {v16.2d - v19.2d}, [x1], 64
        \operation {v20.2d - v23.2d}, [x1], 64
        \operation {v24.2d - v27.2d}, [x1], 64
        \operation {v28.2d - v31.2d}, [x1], 64
        .endm

        .text
        .balign 4

        .globl  heapjam_find_thread_data
        .type   heapjam_find_thread_data, %function
heapjam_find_thread_data:
        .cfi_startproc
        hint    34                      /* bti c */
        sub     sp, sp, 672
        .cfi_def_cfa_offset 672
        stp     x29, x30, [sp]
        .cfi_offset x29, -672
        .cfi_offset x30, -664
        mov     x29, sp
        pairs   stp
        vectors st1
        ldr     x0, [x0, 8]
        bl      thread_data_at
        mrs     x1, tpidr_el0
        sub     x0, x0, x1
        vectors ld1
        pairs   ldp
        ldp     x29, x30, [sp]
        .cfi_restore x29
        .cfi_restore x30
        add     sp, sp, 672
        .cfi_def_cfa_offset 0
        ret
        .cfi_endproc
        .size   heapjam_find_thread_data, . - heapjam_find_thread_data

#include "notes.inc"
