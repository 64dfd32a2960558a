/* The code that heapjam copies into the host. Its entry points are in arch/attach/. */
#ifndef PRELOAD_ATTACH_STUB_H
#define PRELOAD_ATTACH_STUB_H

#include "collector/common/attach.h"
#include "preload/base/os.h"

#define STUB_SYSCALL(name, a, b, c, d) arch_syscall(SYS_##name, a, b, c, d, 0, 0)

/* False once heapjam has died, stopped or lost interest, or if the date was set back. */
static ALWAYS_INLINE bool stub_is_awaited(const struct attach_data *data)
{
    volatile struct timespec now;

    now.tv_sec = now.tv_nsec = 0;
    STUB_SYSCALL(clock_gettime, CLOCK_REALTIME, (long)&now, 0, 0);
    return data->deadline_ns - ((uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec) <=
           2 * ATTACH_PATIENCE_NS;
}

static ALWAYS_INLINE void stub_pause(void)
{
    volatile struct timespec time;

    time.tv_sec = 0;
    time.tv_nsec = MILLISECOND / 20;
    STUB_SYSCALL(clock_nanosleep, CLOCK_MONOTONIC, 0, (long)&time, 0);
}

/* The library's entry point, as its ELF header has it. Signals are blocked. The last three are the
 * registers as they will be when the trigger has returned. */
HIDDEN void attach_visit(struct attach_data *data, unsigned trigger, uintptr_t ip, uintptr_t sp,
                         uintptr_t fp);

/* It also gets the trigger's first argument. */
HIDDEN void attach_stub(struct attach_data *data, unsigned trigger, uintptr_t ip, uintptr_t sp,
                        uintptr_t fp, int argument);

/* Before a seccomp filter goes in, as the stub has no room to check its calls against one. */
static ALWAYS_INLINE void stub_close(struct attach_data *data)
{
    data->is_closed = true;
    /* That takes some tenths of a second. A pause would be a system call. */
    for (uint32_t tries = 1U << 30; data->callers && tries; tries--)
        continue;
}

#endif
