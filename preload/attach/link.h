/* The host's side of the control block. These are compiled into start.c, and call nothing. */
#ifndef PRELOAD_ATTACH_LINK_H
#define PRELOAD_ATTACH_LINK_H

#include <linux/futex.h>

#include "collector/common/attach.h"
#include "preload/base/os.h"

/* glibc's mutex starts with its futex word, which the kernel marks when the owner dies. */
static ALWAYS_INLINE bool attach_is_wanted(const struct attach_control *control)
{
    int word = __atomic_load_n((const int *)&control->wanted, __ATOMIC_ACQUIRE);
    return word & FUTEX_TID_MASK && !(word & FUTEX_OWNER_DIED);
}

static ALWAYS_INLINE void attach_pause(long ns)
{
    volatile struct timespec time;

    time.tv_sec = 0;
    time.tv_nsec = ns;
    SYSCALL(nanosleep, &time, NULL);
}

static ALWAYS_INLINE void attach_close(struct attach_control *control, enum attach_file file)
{
    if (control->files[file] >= 0)
        SYSCALL(close, control->files[file]);
    control->files[file] = -1;
}

/* The library's entry. It returns when the hooks are out again. */
typedef void attach_server(struct attach_control *control, void *library);

#endif
