/* Reads /proc, and finds a capture's process there. */
#include "report/system/system.h"

#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    EFFECTIVE_USER_FIELD = 1, /* of "Uid" in /proc/PID/status */
};

char *proc_read_bytes(pid_t pid, const char *name, size_t *size)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, size, NULL) ? text : g_strdup("");
}

char *proc_read(pid_t pid, const char *name)
{
    return proc_read_bytes(pid, name, NULL);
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

uint64_t clock_ticks_ns(uint64_t ticks)
{
    return ticks * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

uint64_t process_cpu_ns(pid_t pid)
{
    clockid_t clock;
    return pid && clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
}

bool process_is_ending(pid_t pid)
{
    g_autofree char *pages = proc_read(pid, "statm"), *stat = proc_read(pid, "stat");
    return !proc_number(pages, 0) && proc_number(stat_fields(stat), STAT_THREADS) <= 1;
}

bool process_usage_read(struct process_usage *usage, pid_t pid, pid_t thread)
{
    g_autofree char *stat = proc_read(pid, "stat"), *status = proc_read(thread, "status");
    const char *fields = stat_fields(stat), *peak_kib = status_field(status, "VmHWM");

    *usage = (struct process_usage){
        .cpu_ns = process_cpu_ns(pid),
        .system_ns = clock_ticks_ns(proc_number(fields, STAT_SYSTEM_TICKS)),
        .minor_faults = proc_number(fields, STAT_MINOR_FAULTS),
        .peak_resident_bytes = proc_number(peak_kib, 0) << 10,
        .threads = (uint32_t)status_number(status, "Threads"),
    };
    return usage->cpu_ns && *fields && *peak_kib;
}

/* On btrfs and overlayfs the list has another device than stat() gives, but the same path. */
bool process_maps_file(pid_t pid, int fd)
{
    g_autofree char *maps = proc_read(pid, "maps");
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    struct stat file;

    if (fstat(fd, &file) != 0)
        return false;
    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        struct mapping mapping = mapping_parse(line);
        if (mapping.inode == file.st_ino &&
            ((mapping.major == major(file.st_dev) && mapping.minor == minor(file.st_dev)) ||
             g_strcmp0(mapping.path, path) == 0))
            return true;
    }
    return false;
}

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

/* UINT64_MAX if it is unknown, or the process is a zombie. */
static uint64_t start_of(pid_t pid)
{
    g_autofree char *stat = proc_read(pid, "stat");
    const char *fields = stat_fields(stat);

    if (!g_ascii_isdigit(*proc_field(fields, STAT_START_TICKS)) || *fields == 'Z')
        return UINT64_MAX;
    return realtime_ns() - clock_ns(CLOCK_BOOTTIME) +
           clock_ticks_ns(proc_number(fields, STAT_START_TICKS));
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
uint64_t host_process_age_ns(const struct capture_process *process, uint64_t moment_ns)
{
    if (process->time_namespace == (uint32_t)namespace_of("self", "time"))
        return saturated_difference(moment_ns, process->start_monotonic_ns);
    uint64_t real_ns = realtime_ns() - (monotonic_ns() - moment_ns);
    return saturated_difference(real_ns, process->start_realtime_ns);
}
