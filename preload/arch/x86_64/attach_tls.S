/* How compiled code finds a thread-local variable: see preload/attach/thread_data.h. */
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
