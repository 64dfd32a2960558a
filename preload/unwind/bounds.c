/* pthread_getattr_np() would know, but it allocates while it holds a lock. */
#include "preload/unwind/bounds.h"

#include <pthread.h>

#include "preload/os.h"

enum {
    STEP_MAX_BYTES = 16 << 20
};

extern void *__libc_stack_end;

THREAD_LOCAL struct stack_bounds stack_bounds;

static pthread_t main_thread;

void bounds_start(void)
{
    main_thread = pthread_self();
}

void bounds_extend(uintptr_t sp)
{
    struct range *verified = &stack_bounds.verified;

    /* Any other thread's descriptor lies at the top of its stack. */
    if (!verified->end) {
        pthread_t self = pthread_self();
        verified->end = self == main_thread ? (uintptr_t)__libc_stack_end : (uintptr_t)self;
        verified->start = verified->end;
    }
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
