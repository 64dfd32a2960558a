#include "report/load/live_usage.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "report/model/sums.h"
#include "report/symbols/host_process.h"
#include "report/symbols/proc.h"

enum {
    SECOND_NS = 1000000000,
    /* Fields of /proc/PID/stat, counted from the one after the name. */
    STAT_MINOR_FAULTS = 7,
    STAT_SYSTEM_TICKS = 12,
    /* Fields of a line of /proc/PID/maps. */
    MAPS_DEVICE = 3,
    MAPS_INODE = 4,
    MAPS_PATH = 5,
};

/* On btrfs and overlayfs the list has another device than stat() gives, but the same path. */
static bool maps_file(pid_t pid, int fd, const struct stat *file)
{
    g_autofree char *maps = proc_read(pid, "maps");
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    g_autofree char *device =
        g_strdup_printf("%02x:%02x ", major(file->st_dev), minor(file->st_dev));

    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));)
        if (proc_number(line, MAPS_INODE) == file->st_ino &&
            (g_str_has_prefix(proc_field(line, MAPS_DEVICE), device) ||
             g_strcmp0(proc_field(line, MAPS_PATH), path) == 0))
            return true;
    return false;
}

static void raise_to(_Atomic uint64_t *figure, uint64_t in_all, uint64_t at_start)
{
    *figure = MAX(*figure, saturated_difference(in_all, at_start));
}

bool process_usage_read(struct process_usage *usage, pid_t pid, pid_t thread)
{
    clockid_t clock;
    struct timespec cpu;
    if (!pid || clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &cpu) != 0)
        return false;

    g_autofree char *stat = proc_read(pid, "stat"), *status = proc_read(thread, "status");
    const char *fields = stat_fields(stat), *peak_kib = status_field(status, "VmHWM");
    *usage = (struct process_usage){
        .cpu_ns = (uint64_t)cpu.tv_sec * SECOND_NS + (uint64_t)cpu.tv_nsec,
        .system_ns =
            proc_number(fields, STAT_SYSTEM_TICKS) * (SECOND_NS / (uint64_t)sysconf(_SC_CLK_TCK)),
        .minor_faults = proc_number(fields, STAT_MINOR_FAULTS),
        .peak_resident_bytes = proc_number(peak_kib, 0) << 10,
        .threads = (uint32_t)status_number(status, "Threads"),
    };
    return *fields && *peak_kib;
}

/* The mapping is checked last: if the process still has it, no figure is from a successor. */
static bool refresh_from(pid_t pid, struct capture_process *process, int fd,
                         const struct stat *file)
{
    struct process_usage usage;

    if (!process_usage_read(&usage, pid, pid) || !maps_file(pid, fd, file))
        return false;
    raise_to(&process->cpu_ns, usage.cpu_ns, process->start_cpu_ns);
    raise_to(&process->system_ns, usage.system_ns, process->start_system_ns);
    raise_to(&process->minor_faults, usage.minor_faults, process->start_minor_faults);
    raise_to(&process->peak_resident_bytes, usage.peak_resident_bytes, 0);
    return true;
}

void live_usage_refresh(struct capture_process *process, int fd, uint64_t now_ns)
{
    struct stat file;

    if (process->ending == ENDING_NONE && fstat(fd, &file) == 0 &&
        refresh_from(host_process_find(process, 0).pid, process, fd, &file))
        raise_to(&process->sampled_ns, host_process_age_ns(process, now_ns), 0);
}
