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

#include "notes.inc"
