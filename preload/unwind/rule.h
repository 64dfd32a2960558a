/* How to get from one frame to its caller's. Every return address has one such rule. */
#ifndef PRELOAD_UNWIND_RULE_H
#define PRELOAD_UNWIND_RULE_H

#include <stdint.h>

/* In the first three, the return address is saved at the caller's sp + ip_offset. */
enum rule_kind {
    RULE_FROM_SP, /* caller's sp = sp + sp_offset; its fp is saved at that + fp_offset, if not 0 */
    RULE_FROM_FP, /* caller's sp = fp + sp_offset; likewise */
    RULE_REALIGNED, /* caller's sp is saved at fp + sp_offset, and its fp at fp + fp_offset */
    RULE_SIGNAL,    /* all three are saved at their offsets from sp, and a link register after fp */
    RULE_LINK,      /* as RULE_FROM_SP, but the return address is still in the link register */
    RULE_CHAIN,     /* there is no unwind entry: try the frame pointer */
    RULE_OUTERMOST,
    RULE_UNKNOWN,  /* a real frame, whose caller can't be found */
    RULE_NOT_CODE, /* junk that was taken for a return address */
};

struct rule {
    int32_t sp_offset, fp_offset, ip_offset;
    uint8_t kind;
    uint8_t flags;
};

enum {
    RULE_HIDDEN = 1,   /* a frame of our own */
    RULE_NO_FILE = 2,  /* generated code */
    RULE_UNSTABLE = 4, /* asking again may give a better answer */
};

#endif
