#include "preload/unwind/bounds.h"

#include "preload/base/os.h"
#include "preload/libc/glibc.h"

enum {
    STEP_MAX_BYTES = 16 << 20
};

THREAD_LOCAL struct stack_bounds stack_bounds;

void bounds_extend(uintptr_t sp)
{
    struct range *verified = &stack_bounds.verified;

    if (!verified->end)
        verified->start = verified->end = libc_stack_end();
    if (sp >= verified->start || sp < stack_bounds.floor || verified->start - sp > STEP_MAX_BYTES)
        return;
    /* Upwards, because a read below the main stack would grow it. */
    for (uintptr_t page = sp - sp % PAGE_BYTES + PAGE_BYTES; page < verified->start;
         page += PAGE_BYTES) {
        if (!os_is_readable(page)) {
            stack_bounds.floor = page;
            return;
        }
    }
    verified->start = sp - sp % PAGE_BYTES;
}
