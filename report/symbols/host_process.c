#include "report/symbols/host_process.h"

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SECOND UINT64_C(1000000000)

enum {
    START_TIME_FIELD = 19, /* of /proc/PID/stat, counted from 0 after the name */
};

static uint64_t namespace_of(const char *pid)
{
    g_autofree char *path = g_build_filename("/proc", pid, "ns/pid", NULL);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* Empty if it can't be read. */
static char *read_file(const char *pid, const char *name)
{
    g_autofree char *path = g_build_filename("/proc", pid, name, NULL);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

/* Reads the number at `index` in a line of /proc/PID/status, or the last if there are fewer. */
static bool status_number(const char *status, const char *label, unsigned index, uint64_t *number)
{
    char *at = strstr(status, label);
    if (!at)
        return false;
    at += strlen(label);
    do
        *number = g_ascii_strtoull(at, &at, 10);
    while (index-- && *at == '\t' && g_ascii_isdigit(at[1]));
    return true;
}

static uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* UINT64_MAX if it is unknown, or the process is a zombie. */
static uint64_t start_of(const char *pid)
{
    g_autofree char *line = read_file(pid, "stat");
    const char *name_end = g_strrstr(line, ") ");
    g_auto(GStrv) fields = g_strsplit(name_end ? name_end + 2 : "", " ", 0);

    if (g_strv_length(fields) <= START_TIME_FIELD || *fields[0] == 'Z')
        return UINT64_MAX;
    uint64_t since_boot_ns = g_ascii_strtoull(fields[START_TIME_FIELD], NULL, 10) *
                             (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    uint64_t now = clock_ns(CLOCK_REALTIME);
    return now - clock_ns(CLOCK_BOOTTIME) + since_boot_ns;
}

/* Pids and the numbers of namespaces are used again, but only by processes that start later. */
static bool is_host(const struct capture_process *process, pid_t candidate,
                    struct host_process *host)
{
    g_autofree char *pid = g_strdup_printf("%d", candidate);
    if (candidate <= 0 || (process->pid_namespace && namespace_of(pid) != process->pid_namespace))
        return false;

    g_autofree char *status = read_file(pid, "status");
    uint64_t own_pid = (uint64_t)candidate, user, start_ns;
    status_number(status, "\nNSpid:", G_MAXUINT, &own_pid);
    if (own_pid != process->pid || !status_number(status, "\nUid:", 1, &user) ||
        (start_ns = start_of(pid)) > process->start_realtime_ns)
        return false;
    *host = (struct host_process){candidate, (uid_t)user, start_ns};
    return true;
}

struct host_process host_process_find(const struct capture_process *process, pid_t likely_pid)
{
    struct host_process host = {0};

    if (is_host(process, likely_pid, &host) || is_host(process, (pid_t)process->pid, &host) ||
        !process->pid_namespace || process->pid_namespace == namespace_of("self"))
        return host;
    g_autoptr(GDir) all = g_dir_open("/proc", 0, NULL);
    for (const char *name; all && !host.pid && (name = g_dir_read_name(all));)
        is_host(process, (pid_t)g_ascii_strtoll(name, NULL, 10), &host);
    return host;
}
