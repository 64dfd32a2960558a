/* Finds the kernel's coarse clock in the [vvar] mapping. The layout is no interface, so it goes by
 * the clock's value. */
#include "preload/base/coarse_clock.h"

#include <linux/capability.h>
#include <string.h>

#include "preload/base/memory.h"
#include "preload/base/os.h"
#include "preload/base/proc.h"
#include "preload/base/valgrind.h"

enum {
    TRIES = 4, /* a tick may come between two readings */
};

static const uint32_t never;
static const volatile struct timespec *found;

struct coarse_clock coarse_clock = {.word = &never};

static struct range find_vvar(void)
{
    static char buffer[1024];
    struct range vvar = {0};
    struct lines maps;
    struct mapping mapping;

    if (!lines_open(&maps, PROC_SELF "maps", buffer, sizeof buffer))
        return vvar;
    while (!vvar.end && maps_next(&maps, &mapping))
        if (strcmp(mapping.path, "[vvar]") == 0)
            vvar = mapping.range;
    lines_close(&maps);
    return vvar;
}

static bool may_leave_time_namespace(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return SYSCALL(capget, &header, sets) != 0 || sets[0].permitted & CAP_TO_MASK(CAP_SYS_ADMIN);
}

/* The real time is the same in every time namespace. */
static const volatile struct timespec *find_clock_in(uintptr_t start, uintptr_t end)
{
    for (unsigned i = 0; i < TRIES; i++) {
        uint64_t now = os_clock_ns(CLOCK_REALTIME_COARSE);
        for (uintptr_t at = start; now && at + sizeof(struct timespec) <= end; at += sizeof now) {
            const volatile struct timespec *time = (const void *)at;
            if ((uint64_t)time->tv_sec == now / SECOND && (uint64_t)time->tv_nsec == now % SECOND)
                return time;
        }
    }
    return NULL;
}

void coarse_clock_find(void)
{
    struct range vvar = valgrind_is_running() ? (struct range){0} : find_vvar();
    const volatile struct timespec *clock = NULL;
    struct timespec period = {0};

    /* The first page is always there. In a time namespace the clock is in a later one, which
     * raises SIGBUS for a process that has gone back to the first namespace. */
    for (uintptr_t page = vvar.start; page < vvar.end && !clock; page += page_bytes())
        if (os_is_readable(page) && (page == vvar.start || !may_leave_time_namespace()))
            clock = find_clock_in(page, page + page_bytes());
    SYSCALL(clock_getres, CLOCK_REALTIME_COARSE, &period);
    coarse_clock_give_up();
    if (clock && period.tv_nsec) {
        found = clock;
        coarse_clock.word = (clock_word *)&clock->tv_nsec;
        coarse_clock.period_ns = (uint64_t)period.tv_nsec;
    }
}

void coarse_clock_give_up(void)
{
    coarse_clock.period_ns = 0;
    coarse_clock.word = &never;
    coarse_clock.was_sought = true;
}

bool coarse_clock_is_running(void)
{
    uintptr_t clock = (uintptr_t)found;

    return coarse_clock.period_ns && find_clock_in(clock, clock + sizeof *found);
}
