/* Finds out how a traced process ended, which it can't always record itself. */
#include "report/launch/launch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SPARE_DESCRIPTORS = 32, /* for reading and writing captures */
    PIDFD_HAS_EXIT = 1 << 3,
};

/* The first version of the kernel's struct pidfd_info, which older headers lack. */
struct pidfd_facts {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};

#define PIDFD_GET_FACTS _IOWR(0xff, 11, struct pidfd_facts)

int process_open(pid_t pid)
{
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0 || pidfd < getdtablesize() - SPARE_DESCRIPTORS)
        return pidfd;
    close(pidfd);
    return -1;
}

bool process_has_exited(int pidfd)
{
    struct pollfd process = {.fd = pidfd, .events = POLLIN};
    return pidfd >= 0 && poll(&process, 1, 0) > 0;
}

bool process_exists(pid_t pid)
{
    return kill(pid, 0) == 0 || errno != ESRCH;
}

void process_end_read_status(struct process_end *end, int pidfd)
{
    struct pidfd_facts facts = {.mask = PIDFD_HAS_EXIT};
    if (end->has_status || pidfd < 0 || ioctl(pidfd, PIDFD_GET_FACTS, &facts) != 0 ||
        !(facts.mask & PIDFD_HAS_EXIT))
        return;
    end->has_status = true;
    end->wait_status = facts.wait_status;
}

enum ending process_ending_of(int wait_status)
{
    if (WIFEXITED(wait_status))
        return ENDING_EXIT;
    int number = WTERMSIG(wait_status);
    return number == SIGINT || number == SIGTERM || number == SIGHUP ? ENDING_SIGNAL : ENDING_NONE;
}

static uint64_t final_cpu_ns(const struct process_end *end, const struct capture_process *process,
                             uint64_t duration_ns)
{
    unsigned __int128 most = (unsigned __int128)duration_ns * (uint16_t)get_nprocs(), cpu_ns = 0;

    /* The kernel's figure includes the programs that the process ran before an exec. Without a
     * status, it may be that of a process with the same pid in another namespace. */
    if (end->has_status && end->cpu_ns)
        cpu_ns = saturated_difference(end->cpu_ns, process->start_cpu_ns);
    else if (process->sampled_ns)
        cpu_ns = (unsigned __int128)process->cpu_ns * duration_ns / process->sampled_ns;
    return (uint64_t)MIN(cpu_ns, most);
}

void process_end_record(const struct process_end *end, struct capture_process *process)
{
    if (process->ending != ENDING_NONE)
        return;
    uint64_t duration_ns = host_process_age_ns(process, end->monotonic_ns);
    if (duration_ns > process->sampled_ns) {
        process->cpu_ns = final_cpu_ns(end, process, duration_ns);
        process->sampled_ns = duration_ns;
    }
    if (end->has_status) {
        process->ending = process_ending_of(end->wait_status);
        process->flags &= ~(uint32_t)PROCESS_EXITS_UNSEEN;
    }
}
