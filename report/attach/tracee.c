#include "report/attach/tracee.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define GET_RSEQ_CONFIGURATION 0x420f /* which older headers lack */

enum {
    STOP_LIMIT_US = 1000000,
    AT_CALL = SIGTRAP | 0x80,
    INTERRUPTED = SIGTRAP | PTRACE_EVENT_STOP << 8,
    SEQUENCE_POINTER_AT = 8,
};

/* Returns why it has stopped, or 0 if it has ended or takes too long. The stop is left uncollected,
 * as the kernel would otherwise drop its signal if we died. */
static int await_stop(pid_t thread)
{
    int64_t deadline = g_get_monotonic_time() + STOP_LIMIT_US;
    sigset_t child, before;
    siginfo_t stop = {0};

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, &before);
    while (waitid(P_PID, (id_t)thread, &stop, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) ==
               0 &&
           !stop.si_pid && g_get_monotonic_time() < deadline)
        sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = 1000000});
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (stop.si_pid && stop.si_code != CLD_TRAPPED)
        waitpid(thread, NULL, WNOHANG | __WALL);
    return stop.si_pid && stop.si_code == CLD_TRAPPED ? stop.si_status : 0;
}

static long signal_of(int stop)
{
    return stop == AT_CALL || stop >> 8 ? 0 : stop;
}

/* Passes on the signals that come first. */
static bool await_interruption(pid_t thread)
{
    int stop;

    while ((stop = await_stop(thread)) && !(stop >> 8))
        if (ptrace(PTRACE_INTERRUPT, thread, 0, 0) != 0 ||
            ptrace(PTRACE_CONT, thread, 0, signal_of(stop)) != 0)
            return false;
    return stop == INTERRUPTED;
}

int tracee_seize(pid_t thread)
{
    if (ptrace(PTRACE_SEIZE, thread, 0, PTRACE_O_TRACESYSGOOD) != 0)
        return -errno;
    if (ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0 && await_interruption(thread))
        return 0;
    tracee_let_go(thread);
    return -EAGAIN;
}

bool tracee_stop_again(pid_t thread)
{
    return ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0 && ptrace(PTRACE_CONT, thread, 0, 0) == 0 &&
           await_interruption(thread);
}

bool tracee_run_to_call(pid_t thread)
{
    for (int stop = AT_CALL; ptrace(PTRACE_SYSCALL, thread, 0, signal_of(stop)) == 0;) {
        stop = await_stop(thread);
        if (stop == AT_CALL)
            return true;
        if (!stop || (stop >> 8 && stop != INTERRUPTED))
            break;
    }
    return false;
}

/* The kernel queues a signal again if it is blocked by the time that it is passed on. */
void tracee_enter_call(pid_t thread, uint64_t mask)
{
    int stop = ptrace(PTRACE_SYSCALL, thread, 0, 0) == 0 ? await_stop(thread) : 0;

    if (!signal_of(stop) || !tracee_set_signal_mask(thread, UINT64_MAX))
        return;
    if (ptrace(PTRACE_SYSCALL, thread, 0, signal_of(stop)) == 0)
        await_stop(thread);
    tracee_set_signal_mask(thread, mask);
}

void tracee_let_go(pid_t thread)
{
    siginfo_t stop = {0};

    /* Only a thread that is stopped can be let go. One that won't stop is freed by our exit. */
    waitid(P_PID, (id_t)thread, &stop, WSTOPPED | WNOHANG | WNOWAIT | __WALL);
    if (stop.si_pid || ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0)
        ptrace(PTRACE_DETACH, thread, 0, signal_of(await_stop(thread)));
}

bool tracee_get_registers(pid_t thread, thread_registers *registers)
{
    struct iovec set = {registers, sizeof *registers};
    return ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &set) == 0 &&
           set.iov_len == sizeof *registers;
}

bool tracee_set_registers(pid_t thread, const thread_registers *registers)
{
    struct iovec set = {(void *)registers, sizeof *registers};
    return ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &set) == 0 && arch_leave_call(thread);
}

bool tracee_set_signal_mask(pid_t thread, uint64_t mask)
{
    return ptrace(PTRACE_SETSIGMASK, thread, sizeof mask, &mask) == 0;
}

bool tracee_get_state(pid_t thread, struct thread_state *state)
{
    struct iovec vectors = {state->vectors, sizeof state->vectors};

    state->vector_set = arch_vector_set(thread);
    if (ptrace(PTRACE_GETREGSET, thread, (long)state->vector_set, &vectors) != 0)
        state->vector_set = 0;
    state->vector_bytes = vectors.iov_len;
    return ptrace(PTRACE_GETSIGMASK, thread, sizeof state->signal_mask, &state->signal_mask) == 0 &&
           tracee_get_registers(thread, &state->registers);
}

bool tracee_set_state(pid_t thread, const struct thread_state *state)
{
    struct iovec vectors = {(void *)state->vectors, state->vector_bytes};

    return ptrace(PTRACE_SETREGSET, thread, (long)state->vector_set, &vectors) == 0 &&
           tracee_set_signal_mask(thread, state->signal_mask) &&
           tracee_set_registers(thread, &state->registers);
}

uint64_t tracee_sequence_pointer(pid_t thread)
{
    uint64_t configuration[3] = {0}; /* it starts with the address of the thread's struct rseq */

    ptrace(GET_RSEQ_CONFIGURATION, thread, sizeof configuration, configuration);
    return configuration[0] ? configuration[0] + SEQUENCE_POINTER_AT : 0;
}
