#include "report/load/live_usage.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "report/model/sums.h"
#include "report/symbols/host_process.h"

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

static char *read_proc(uint32_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/%s", pid, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}

/* What follows this many words of a line. */
static const char *field_of(const char *line, unsigned index)
{
    for (line += strspn(line, " \t"); index--; line += strspn(line, " \t"))
        line += strcspn(line, " \t\n");
    return line;
}

static uint64_t number_at(const char *text)
{
    return g_ascii_strtoull(text, NULL, 10);
}

/* On btrfs and overlayfs the list has another device than stat() gives, but the same path. */
static bool maps_file(uint32_t pid, int fd, const struct stat *file)
{
    g_autofree char *maps = read_proc(pid, "maps");
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    g_autofree char *device =
        g_strdup_printf("%02x:%02x ", major(file->st_dev), minor(file->st_dev));

    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));)
        if (number_at(field_of(line, MAPS_INODE)) == file->st_ino &&
            (g_str_has_prefix(field_of(line, MAPS_DEVICE), device) ||
             g_strcmp0(field_of(line, MAPS_PATH), path) == 0))
            return true;
    return false;
}

static void raise_to(_Atomic uint64_t *figure, uint64_t in_all, uint64_t at_start)
{
    *figure = MAX(*figure, saturated_difference(in_all, at_start));
}

/* The mapping is checked last: if the process still has it, no figure is from a successor. */
static bool refresh_from(uint32_t pid, struct capture_process *process, int fd,
                         const struct stat *file)
{
    clockid_t clock;
    struct timespec cpu;
    if (!pid || clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_gettime(clock, &cpu) != 0)
        return false;

    g_autofree char *stat = read_proc(pid, "stat"), *status = read_proc(pid, "status");
    const char *fields = stat ? strrchr(stat, ')') : NULL;
    if (!fields || !status)
        return false;
    const char *peak = strstr(status, "\nVmHWM:");
    if (!peak || !maps_file(pid, fd, file))
        return false;

    uint64_t tick_ns = SECOND_NS / (uint64_t)sysconf(_SC_CLK_TCK);
    raise_to(&process->cpu_ns, (uint64_t)cpu.tv_sec * SECOND_NS + (uint64_t)cpu.tv_nsec,
             process->start_cpu_ns);
    raise_to(&process->system_ns, number_at(field_of(fields + 1, STAT_SYSTEM_TICKS)) * tick_ns,
             process->start_system_ns);
    raise_to(&process->minor_faults, number_at(field_of(fields + 1, STAT_MINOR_FAULTS)),
             process->start_minor_faults);
    raise_to(&process->peak_resident_bytes, number_at(field_of(peak + 1, 1)) << 10, 0);
    return true;
}

void live_usage_refresh(struct capture_process *process, int fd, uint64_t now_ns)
{
    struct stat file;

    if (process->ending == ENDING_NONE && fstat(fd, &file) == 0 &&
        refresh_from((uint32_t)host_process_find(process, 0).pid, process, fd, &file))
        raise_to(&process->sampled_ns, now_ns, process->start_monotonic_ns);
}
