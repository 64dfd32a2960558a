#include "report/attach/system_call.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>

struct system_call system_call_read(const char *line)
{
    char *rest;
    struct system_call call = {.number = strtol(line, &rest, 10)};

    if (rest == line || call.number < 0)
        return (struct system_call){.number = -1};
    for (size_t i = 0; i < CALL_ARGUMENTS_MAX; i++)
        call.arguments[i] = strtoul(rest, &rest, 16);
    call.sp = strtoul(rest, &rest, 16);
    call.next_ip = strtoul(rest, &rest, 16);
    return call;
}

static bool is_epoll_wait(long number)
{
#ifdef SYS_epoll_wait
    if (number == SYS_epoll_wait)
        return true;
#endif
    return number == SYS_epoll_pwait;
}

bool system_call_only_waits(const struct system_call *call)
{
    static const long numbers[] = {
        SYS_read,          SYS_readv,           SYS_recvfrom, SYS_recvmsg,   SYS_accept,
        SYS_accept4,       SYS_ppoll,           SYS_pselect6, SYS_nanosleep, SYS_clock_nanosleep,
        SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_wait4,    SYS_waitid,    SYS_restart_syscall,
#ifdef SYS_poll
        SYS_poll,          SYS_select,          SYS_pause,
#endif
    };

    /* Conditions, semaphores and joins wait in this way, and locks in the other. */
    if (call->number == SYS_futex)
        return ((int)call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (call->number == numbers[i])
            return true;
    return is_epoll_wait(call->number);
}

bool system_call_fails_when_stopped(const struct system_call *call)
{
    return is_epoll_wait(call->number) || system_call_loses_its_time(call) ||
           call->number == SYS_rt_sigtimedwait;
}

bool system_call_loses_its_time(const struct system_call *call)
{
    if (is_epoll_wait(call->number))
        return (int)call->arguments[3] >= 0;
    return call->number == SYS_rt_sigtimedwait
               ? call->arguments[2] != 0
               : call->number == SYS_recvfrom || call->number == SYS_recvmsg;
}
