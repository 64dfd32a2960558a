/* How much CPU the process can have: its threads' affinity, its cgroup's quota, and what other
 * processes take. */
#include "preload/state/state.h"

#include <string.h>

#include "preload/base/proc.h"

#define CGROUPS "/sys/fs/cgroup"

enum {
    CPUS_MAX = 4096,
    IDLE_COLUMN = 4, /* of /proc/stat */
    IOWAIT_COLUMN = 5,
};

static struct {
    _Atomic uint64_t
        allowed[CPUS_MAX / 64]; /* a bit for each that a thread which recorded may run on */
    uint32_t quota;             /* see cpu_quota in the capture */
    char statistics[512];       /* the path of cpu.stat in the cgroup that has the quota */
    uint64_t start_ns, start_cpu_ns, start_throttled;
} cpus;

static uint32_t start_idle_ticks[CPUS_MAX];

NOINLINE void cpus_note_thread(struct capture_process *process)
{
    uint64_t allowed[LENGTH(cpus.allowed)] = {0};
    uint32_t count = 0;

    SYSCALL(sched_getaffinity, 0, sizeof allowed, allowed);
    for (size_t i = 0; i < LENGTH(allowed); i++) {
        if (allowed[i] & ~cpus.allowed[i])
            cpus.allowed[i] |= allowed[i];
        for (uint64_t bits = cpus.allowed[i]; bits; bits &= bits - 1)
            count++;
    }
    process->cpus = count;
    process->cpu_quota = cpus.quota;
}

/* The start of a file in a cgroup's folder. */
static const char *read_in(struct text folder, const char *name, char *buffer, size_t capacity)
{
    text_add(&folder, "/%s", name);
    return os_read_file(folder.string, buffer, capacity);
}

/* In thousandths of a CPU, or 0 for none. Version 2 has the quota and its period in one file. */
static uint64_t quota_of(struct text folder, bool is_version_2)
{
    char line[48];
    const char *at =
        read_in(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", line, sizeof line);
    uint64_t quota = text_read_number(&at, 10);

    if (!quota)
        return 0;
    at = is_version_2 ? at + (*at == ' ') : read_in(folder, "cpu.cfs_period_us", line, sizeof line);
    return 1000 * quota / larger(text_read_number(&at, 10), 1);
}

/* The lowest on the way up counts. A container may have its own cgroup mounted as the root. */
static void find_quota_above(const char *cgroup, bool is_version_2)
{
    char path[sizeof cpus.statistics];
    struct text folder = TEXT_IN(path);

    text_add(&folder, is_version_2 ? CGROUPS : CGROUPS "/cpu");
    size_t root_length = folder.length;
    text_add_bytes(&folder, cgroup, strcspn(cgroup, "\n"));
    while (folder.length >= root_length) {
        uint64_t quota = quota_of(folder, is_version_2);
        if (quota && (!cpus.quota || quota < cpus.quota)) {
            struct text statistics = TEXT_IN(cpus.statistics);
            text_add_bytes(&statistics, path, folder.length);
            text_add(&statistics, "/cpu.stat");
            cpus.quota = (uint32_t)smaller(quota, UINT32_MAX);
        }
        while (path[--folder.length] != '/')
            continue;
    }
}

static NOINLINE void find_quota(void)
{
    /* What comes before the path of the process's cgroup. The last is for version 2. */
    static const char *const labels[] = {":cpu:", ":cpu,cpuacct:", ":cpuacct,cpu:", "0::"};
    static char lines[4096];

    os_read_file("/proc/self/cgroup", lines, sizeof lines);
    for (size_t i = 0; i < LENGTH(labels); i++) {
        const char *label = strstr(lines, labels[i]);
        if (label)
            find_quota_above(label + strlen(labels[i]), i + 1 == LENGTH(labels));
    }
}

static uint64_t throttled_periods(void)
{
    return cpus.quota ? os_number_after(cpus.statistics, "\nnr_throttled ") : OS_NO_NUMBER;
}

/* Reads for how long a CPU has been idle or waiting for disks. The lines of the CPUs come first. */
static bool next_idle_ticks(struct lines *stat, uint64_t *cpu, uint32_t *ticks)
{
    const char *at = lines_next(stat);

    if (at && strncmp(at, "cpu ", 4) == 0)
        at = lines_next(stat);
    if (!at || strncmp(at, "cpu", 3) != 0)
        return false;
    at += 3;
    *cpu = text_read_number(&at, 10);
    *ticks = 0;
    for (unsigned column = 1; column <= IOWAIT_COLUMN; column++) {
        at += *at == ' ';
        uint32_t number = (uint32_t)text_read_number(&at, 10);
        *ticks += column >= IDLE_COLUMN ? number : 0;
    }
    return *cpu < CPUS_MAX;
}

/* Since the start, of the CPUs that the process may use. Returns of how many it knows. */
static NOINLINE unsigned read_idle_time(bool is_start, uint64_t *idle_ns)
{
    char buffer[512];
    struct lines stat;
    unsigned known = 0;
    uint64_t cpu;

    if (!lines_open(&stat, "/proc/stat", buffer, sizeof buffer))
        return 0;
    for (uint32_t ticks; next_idle_ticks(&stat, &cpu, &ticks);) {
        if (is_start)
            start_idle_ticks[cpu] = ticks;
        if (!(cpus.allowed[cpu / 64] >> cpu % 64 & 1) || !start_idle_ticks[cpu])
            continue;
        known++;
        *idle_ns += saturated_difference(ticks, start_idle_ticks[cpu]) * (SECOND / 100);
    }
    lines_close(&stat);
    return known;
}

void cpus_begin(void)
{
    memset(&cpus, 0, sizeof cpus);
    find_quota();
    cpus.start_throttled = throttled_periods();
    read_idle_time(true, &(uint64_t){0});
    cpus.start_cpu_ns = os_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    cpus.start_ns = os_clock_ns(CLOCK_MONOTONIC);
}

void cpus_sample(struct capture_process *process)
{
    uint64_t throttled = throttled_periods(), idle_ns = 0;

    if (throttled != OS_NO_NUMBER)
        process->throttled_periods = saturated_difference(throttled, cpus.start_throttled);
    if (!process->cpus || read_idle_time(false, &idle_ns) < process->cpus)
        return;
    uint64_t own_ns =
        saturated_difference(os_clock_ns(CLOCK_PROCESS_CPUTIME_ID), cpus.start_cpu_ns);
    process->others_cpu_ns = saturated_difference(
        process->cpus * saturated_difference(os_clock_ns(CLOCK_MONOTONIC), cpus.start_ns),
        own_ns + idle_ns);
}
