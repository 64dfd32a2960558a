/* How to get from one frame to its caller's. Every return address has one such rule. */
#ifndef PRELOAD_UNWIND_RULE_H
#define PRELOAD_UNWIND_RULE_H

#include <stdint.h>

/* Except in a signal's frame, arch_return_address_at() then finds the return address. */
enum rule_kind {
    RULE_FROM_SP, /* caller's sp = sp + sp_offset; its fp is saved at that + fp_offset, if not 0 */
    RULE_FROM_FP, /* caller's sp = fp + sp_offset; likewise */
    RULE_REALIGNED, /* caller's sp is saved at fp + sp_offset, and its fp at fp + fp_offset */
    RULE_SIGNAL,    /* sp is saved at sp + sp_offset, ip near it, and fp at sp + fp_offset */
    RULE_CHAIN,     /* there is no unwind entry: try the frame pointer */
    RULE_OUTERMOST,
    RULE_UNKNOWN,  /* a real frame, whose caller can't be found */
    RULE_NOT_CODE, /* junk that was taken for a return address */
};

struct rule {
    int32_t sp_offset;
    int16_t fp_offset;
    uint8_t kind;
    uint8_t flags;
};

enum {
    RULE_HIDDEN = 1,   /* a frame of our own */
    RULE_NO_FILE = 2,  /* generated code */
    RULE_UNSTABLE = 4, /* asking again may give a better answer */
};

#endif
