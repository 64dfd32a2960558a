#include "report/symbols/perf_map_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "report/model/intern.h"
#include "report/symbols/host_process.h"
#include "report/symbols/live_bytes.h"
#include "report/symbols/root.h"
#include "report/symbols/runtimes.h"

#define SECOND UINT64_C(1000000000)
#define FILE_CLOCK_LAG_NS (SECOND / 100) /* files get the time of the kernel's last tick */
#define EXIT_NS SECOND /* other threads may still generate code after the ending is recorded */

enum {
    HELD_MAX = 256 /* descriptors */
};

/* A process with a /tmp of its own, as it was last seen. These are kept until the program ends. */
struct container {
    struct host_process host;
    int tmp_fd;
};

static GHashTable *containers; /* by key_of() */

/* Who may own a map, and when it may have been written. */
struct terms {
    uint64_t users[2]; /* each an id plus one, or 0 */
    uint64_t earliest_ns, latest_ns;
};

static const char *key_of(const struct capture_process *process)
{
    return intern_printf("%u %" PRIu64, process->pid, process->start_realtime_ns);
}

static const char *name_of(const struct capture_process *process)
{
    return intern_printf("perf-%u.map", process->pid);
}

static struct container *known_container(const struct capture_process *process)
{
    return containers ? g_hash_table_lookup(containers, key_of(process)) : NULL;
}

/* Returns a descriptor of the process's /tmp, or -1 if that is ours or can't be reached. */
static int open_other_tmp(pid_t pid)
{
    g_autofree char *root = g_strdup_printf("/proc/%d/root", pid);
    struct stat theirs, ours;
    int fd = pid ? root_open_folder(root, "/tmp") : -1;

    if (fd < 0 || fstat(fd, &theirs) != 0 || stat("/tmp", &ours) != 0 ||
        theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino)
        return MAX(fd, -1);
    close(fd);
    return -1;
}

/* An open folder keeps its file system busy, so none is held without need. Takes `tmp_fd`, unless
 * it returns false. */
static bool hold_if_needed(const struct capture_process *process, struct host_process host,
                           int tmp_fd)
{
    if (!containers)
        containers = g_hash_table_new(NULL, NULL);
    if (g_hash_table_size(containers) == HELD_MAX ||
        (faccessat(tmp_fd, name_of(process), F_OK, 0) != 0 && !runtime_was_asked_for_map(host.pid)))
        return false;
    struct container container = {host, tmp_fd};
    g_hash_table_insert(containers, (void *)key_of(process),
                        g_memdup2(&container, sizeof container));
    return true;
}

void perf_map_file_watch(int capture_fd)
{
    struct capture_process process;

    if (!live_bytes_read_process(capture_fd, &process) || !process.pid || known_container(&process))
        return;
    struct host_process host = host_process_find(&process, 0);
    int tmp_fd = open_other_tmp(host.pid);
    if (tmp_fd >= 0 && !hold_if_needed(&process, host, tmp_fd))
        close(tmp_fd);
}

static const char *refusal_of(const struct stat *status, const struct terms *terms)
{
    uint64_t user = (uint64_t)status->st_uid + 1;
    uint64_t written_ns =
        (uint64_t)status->st_mtim.tv_sec * SECOND + (uint64_t)status->st_mtim.tv_nsec;
    /* Some file systems and archives keep whole seconds. */
    uint64_t lag_ns = FILE_CLOCK_LAG_NS + (status->st_mtim.tv_nsec ? 0 : SECOND);

    if (user != terms->users[0] && user != terms->users[1])
        return terms->users[0] ? "belongs to another user than the program's"
                               : "may not be the program's: this capture does not name its user";
    if (written_ns + lag_ns < terms->earliest_ns)
        return "is older than the process";
    if (written_ns > terms->latest_ns)
        return "was written after the process was last seen, perhaps by a later one with its pid";
    return NULL;
}

/* `tmp_fd` is a folder, or -errno, and `shown` its name. The map itself may not be a link. */
static struct perf_map_file open_in(int tmp_fd, const char *shown, const char *name,
                                    const struct terms *terms)
{
    struct stat status;
    int fd = tmp_fd < 0 ? -ENOENT : folder_open_file(tmp_fd, name, &status);
    struct perf_map_file file = {.fd = -1};

    if (fd == -ENOENT)
        return file;
    file.path = intern_printf("%s/%s", shown, name);
    if (fd == -EINVAL || fd == -EISDIR)
        file.refusal = "is not a regular file";
    else if (fd < 0)
        file.refusal = intern_printf("can't be read (%s)", g_strerror(-fd));
    else if ((file.refusal = refusal_of(&status, terms)))
        close(fd);
    else
        file.fd = fd;
    return file;
}

static struct perf_map_file open_under(const char *root, const char *folder, const char *shown,
                                       const char *name, const struct terms *terms)
{
    int tmp_fd = root_open_folder(root, folder);
    struct perf_map_file file = open_in(tmp_fd, shown, name, terms);
    if (tmp_fd >= 0)
        close(tmp_fd);
    return file;
}

static struct perf_map_file open_original(const struct capture_process *process,
                                          uint64_t duration_ns, const char *sysroot,
                                          struct terms *terms)
{
    const struct container *known = known_container(process);
    struct host_process host = host_process_find(process, known ? known->host.pid : 0);
    const char *name = name_of(process);

    if (!host.pid || process->ending == ENDING_EXEC)
        terms->latest_ns = process->start_realtime_ns + duration_ns + EXIT_NS;
    const struct host_process *seen = known ? &known->host : &host;
    if (seen->pid) {
        terms->users[1] = (uint64_t)seen->user + 1;
        terms->earliest_ns = MIN(terms->earliest_ns, seen->start_realtime_ns);
    }

    struct perf_map_file file = {.fd = -1};
    if (sysroot)
        file = open_under(sysroot, "/tmp", "the root's /tmp", name, terms);
    int tmp_fd = known ? known->tmp_fd : open_other_tmp(host.pid);
    if (!file.path && tmp_fd >= 0)
        file = open_in(tmp_fd, "the container's /tmp", name, terms);
    else if (!file.path && (host.pid || !sysroot))
        file = open_under(NULL, "/tmp", "/tmp", name, terms);
    if (!known && tmp_fd >= 0 && !hold_if_needed(process, host, tmp_fd))
        close(tmp_fd);
    return file;
}

struct perf_map_file perf_map_file_open(const struct capture_process *process, uint64_t duration_ns,
                                        const struct symbolizer_options *options)
{
    struct terms terms = {
        .users = {process->user, (uint64_t)geteuid() + 1},
        .earliest_ns = process->start_realtime_ns - process->start_age_ns,
        .latest_ns = UINT64_MAX,
    };
    struct perf_map_file copy = {.fd = -1};

    for (const char *const *dir = options->debug_dirs; dir && *dir && copy.fd < 0; dir++) {
        struct perf_map_file file = open_under(NULL, *dir, *dir, name_of(process), &terms);
        copy = file.path ? file : copy;
    }
    if (copy.fd >= 0)
        return copy;
    terms.users[1] = 0;
    struct perf_map_file original = open_original(process, duration_ns, options->sysroot, &terms);
    return original.fd >= 0 || !copy.path ? original : copy;
}
