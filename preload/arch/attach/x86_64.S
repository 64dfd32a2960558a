/* The start of the stub of `heapjam attach`: a struct attach_mark, and an entry point for each
 * trigger. No trigger takes a vector register. See collector/common/attach.h. */
#include "collector/common/attach.h"

        .section ATTACH_STUB_SECTION, "ax", @progbits
        .balign 8
        .long   ATTACH_STUB_MAGIC, 0, 0, 8
data:   .quad   0

        .set    trigger, 0
        .rept   ATTACH_TRIGGERS
        push    $trigger
        jmp     enter
        .balign 8
        .set    trigger, trigger + 1
        .endr

enter:  push    %rax
        push    %rdi
        push    %rsi
        push    %rdx
        push    %rcx
        push    %r8
        push    %r9
        push    %rbx
        mov     %rsp, %rbx
        and     $-16, %rsp
        mov     %rdi, %r9
        mov     data(%rip), %rdi
        mov     64(%rbx), %esi
        mov     72(%rbx), %rdx
        lea     80(%rbx), %rcx
        mov     %rbp, %r8
        call    attach_stub
        mov     %rbx, %rsp
        pop     %rbx
        pop     %r9
        pop     %r8
        pop     %rcx
        pop     %rdx
        pop     %rsi
        pop     %rdi
        pop     %rax
        pop     %r11
        mov     data(%rip), %r10
        jmp     *ATTACH_TARGETS_OFFSET(%r10, %r11, 8)

/* How compiled code finds a thread-local variable: see preload/attach/thread_data.c. */
#include <cet.h>

        .text

        .globl  __tls_get_addr
        .hidden __tls_get_addr
        .type   __tls_get_addr, @function
__tls_get_addr:
        .cfi_startproc
        _CET_ENDBR
        mov     8(%rdi), %rdi           /* after the module's number */
        jmp     thread_data_at
        .cfi_endproc
        .size   __tls_get_addr, . - __tls_get_addr

        .section .note.GNU-stack, "", @progbits
