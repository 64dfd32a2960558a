#include "preload/base/locking.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "preload/base/maps.h"
#include "preload/base/memory.h"

#define ALL_ADDRESSES ((struct range){0, UINTPTR_MAX})

/* Returns the number of our bytes. */
static size_t unlock_ours(void)
{
    size_t bytes = 0;

    for (struct range rest = ALL_ADDRESSES, ours; rest.start < rest.end; rest.start = ours.end) {
        ours = memory_first_own_in(rest);
        if (ours.start < ours.end)
            SYSCALL(munlock, ours.start, ours.end - ours.start);
        bytes += ours.end - ours.start;
    }
    return bytes;
}

/* The kernel may have joined a mapping of the host's with one of ours. As in mlockall(), it is no
 * error that a page can't be made resident. */
static void lock_around_ours(struct range mapping, int flags)
{
    for (struct range ours; mapping.start < mapping.end; mapping.start = ours.end) {
        ours = memory_first_own_in(mapping);
        if (ours.start <= mapping.start)
            continue;
        if (flags & MCL_ONFAULT)
            SYSCALL(mlock2, mapping.start, ours.start - mapping.start, MLOCK_ONFAULT);
        else
            SYSCALL(mlock, mapping.start, ours.start - mapping.start);
    }
}

static bool host_fits_limit(size_t our_bytes)
{
    struct rlimit limit = {0};
    size_t total = maps_total_pages() * page_bytes();

    SYSCALL(prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit);
    return total > our_bytes && total - our_bytes <= limit.rlim_cur;
}

/* Returns 0 if the host may lock all that it has, and then applies its choice for new mappings. */
static long check_and_set_future(int flags, bool future_was_locked)
{
    /* With MCL_ONFAULT the kernel checks the flags and the right to lock, and touches no page. */
    long error = SYSCALL(mlockall, flags | MCL_ONFAULT);
    if (error && error != -ENOMEM)
        return error;
    size_t our_bytes = unlock_ours();
    if (error && !host_fits_limit(our_bytes))
        return error;

    if (flags & MCL_FUTURE)
        return SYSCALL(mlockall, flags & ~MCL_CURRENT);
    /* No other call that is within the limit ends an earlier MCL_FUTURE. */
    return error && future_was_locked ? SYSCALL(munlockall) : 0;
}

long locking_lock_host(int flags)
{
    bool future_was_locked = memory_may_be_locked;
    char buffer[512];
    struct maps maps;

    if (flags & MCL_FUTURE)
        memory_may_be_locked = true;
    if (!(flags & MCL_CURRENT))
        return SYSCALL(mlockall, flags);
    if (!maps_open(&maps, buffer, sizeof buffer)) {
        long error = SYSCALL(mlockall, flags);
        unlock_ours();
        return error;
    }

    long error = check_and_set_future(flags, future_was_locked);
    while (!error && maps_next(&maps))
        lock_around_ours(maps.mapping, flags);
    maps_close(&maps);
    return error;
}
