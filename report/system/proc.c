/* Reads /proc, and finds a capture's process there. */
#include "report/system/system.h"

#include <stdbool.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "collector/common/basics.h"

/* The text files of /proc. */

char *proc_read(pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

const char *proc_field(const char *line, unsigned index)
{
    for (line += strspn(line, " \t"); index--; line += strspn(line, " \t"))
        line += strcspn(line, " \t\n");
    return line;
}

uint64_t proc_number(const char *line, unsigned index)
{
    return g_ascii_strtoull(proc_field(line, index), NULL, 10);
}

const char *status_field(const char *status, const char *label)
{
    g_autofree char *start = g_strdup_printf("\n%s:\t", label);
    const char *line = strstr(status, start);
    return line ? line + strlen(start) : "";
}

uint64_t status_number(const char *status, const char *label)
{
    return proc_number(status_field(status, label), 0);
}

const char *stat_fields(const char *stat)
{
    const char *name_end = strrchr(stat, ')');
    return name_end ? proc_field(name_end, 1) : "";
}

/* Finds a capture's process in /proc while it lives. */

#define SECOND UINT64_C(1000000000)

enum {
    START_TIME_FIELD = 19, /* of /proc/PID/stat, counted from 0 after the name */
    EFFECTIVE_USER_FIELD = 1,
};

static uint64_t namespace_of(const char *pid, const char *kind)
{
    g_autofree char *path = g_build_filename("/proc", pid, "ns", kind, NULL);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

uint64_t host_process_own_pid(pid_t pid, const char *status)
{
    const char *pids = status_field(status, "NSpid");
    uint64_t own_pid = (uint64_t)pid;

    for (; g_ascii_isdigit(*pids); pids = proc_field(pids, 1))
        own_pid = proc_number(pids, 0);
    return own_pid;
}

static uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* UINT64_MAX if it is unknown, or the process is a zombie. */
static uint64_t start_of(pid_t pid)
{
    g_autofree char *stat = proc_read(pid, "stat");
    const char *fields = stat_fields(stat);

    if (!g_ascii_isdigit(*proc_field(fields, START_TIME_FIELD)) || *fields == 'Z')
        return UINT64_MAX;
    uint64_t since_boot_ns =
        proc_number(fields, START_TIME_FIELD) * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    uint64_t now = clock_ns(CLOCK_REALTIME);
    return now - clock_ns(CLOCK_BOOTTIME) + since_boot_ns;
}

/* Pids and the numbers of namespaces are used again, but only by processes that start later. */
static bool is_host(const struct capture_process *process, pid_t candidate,
                    struct host_process *host)
{
    g_autofree char *pid = g_strdup_printf("%d", candidate);
    if (candidate <= 0 ||
        (process->pid_namespace && namespace_of(pid, "pid") != process->pid_namespace))
        return false;

    g_autofree char *status = proc_read(candidate, "status");
    const char *users = status_field(status, "Uid");
    if (!*users || host_process_own_pid(candidate, status) != process->pid)
        return false;
    uint64_t start_ns = start_of(candidate);
    if (start_ns > process->start_realtime_ns)
        return false;
    *host =
        (struct host_process){candidate, (uid_t)proc_number(users, EFFECTIVE_USER_FIELD), start_ns};
    return true;
}

struct host_process host_process_find(const struct capture_process *process, pid_t likely_pid)
{
    struct host_process host = {0};

    if (is_host(process, likely_pid, &host) || is_host(process, (pid_t)process->pid, &host) ||
        !process->pid_namespace || process->pid_namespace == namespace_of("self", "pid"))
        return host;
    g_autoptr(GDir) all = g_dir_open("/proc", 0, NULL);
    for (const char *name; all && !host.pid && (name = g_dir_read_name(all));)
        is_host(process, (pid_t)g_ascii_strtoll(name, NULL, 10), &host);
    return host;
}

/* Real time is the same in every time namespace, but may be set. */
uint64_t host_process_age_ns(const struct capture_process *process, uint64_t monotonic_ns)
{
    if (process->time_namespace == (uint32_t)namespace_of("self", "time"))
        return saturated_difference(monotonic_ns, process->start_monotonic_ns);
    uint64_t real_ns = clock_ns(CLOCK_REALTIME) - (clock_ns(CLOCK_MONOTONIC) - monotonic_ns);
    return saturated_difference(real_ns, process->start_realtime_ns);
}
