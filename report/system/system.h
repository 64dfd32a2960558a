/* Other processes and their files, as the kernel shows them. */
#ifndef REPORT_SYSTEM_SYSTEM_H
#define REPORT_SYSTEM_SYSTEM_H

#include <glib.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "collector/common/maps.h"
#include "collector/layout.h"

/* 0 if it can't be read. Safe in a signal handler. */
static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return timespec_ns(now);
}

#define monotonic_ns() clock_ns(CLOCK_MONOTONIC)
#define realtime_ns() clock_ns(CLOCK_REALTIME)

/* proc.c: The text files of /proc. */

/* The content of /proc/PID/NAME, or "" if it can't be read. The caller frees it. */
char *proc_read(pid_t pid, const char *name);
char *proc_read_bytes(pid_t pid, const char *name, size_t *size);

/* What follows this many words of a line: its end, if it has fewer. */
const char *proc_field(const char *line, unsigned index);
uint64_t proc_number(const char *line, unsigned index);

/* What follows a label in a `status` file, and the first number there: "" or 0 if it is absent. */
const char *status_field(const char *status, const char *label);
uint64_t status_number(const char *status, const char *label);

/* What follows the program's name in a `stat` file, starting with the state; or "". */
const char *stat_fields(const char *stat);

/* The fields that follow, counted from 0. */
enum {
    STAT_PARENT = 1,
    STAT_GROUP,
    STAT_SESSION,
    STAT_MINOR_FAULTS = 7,
    STAT_CHILDREN_MINOR_FAULTS,
    STAT_USER_TICKS = 11,
    STAT_SYSTEM_TICKS,
    STAT_CHILDREN_USER_TICKS,
    STAT_CHILDREN_SYSTEM_TICKS,
    STAT_THREADS = 17,
    STAT_START_TICKS = 19,
    STAT_STACK_START = 25,
    STAT_ARGUMENTS_START = 45,
};

uint64_t clock_ticks_ns(uint64_t ticks);

/* 0 if it is unknown, as it is once the process has been reaped. */
uint64_t process_cpu_ns(pid_t pid);

/* Whether it has given up its memory, or is gone. */
bool process_is_ending(pid_t pid);

struct process_usage {
    uint64_t cpu_ns, system_ns, minor_faults, peak_resident_bytes;
    uint32_t threads;
};

/* `thread` is one of the process's that has not ended. */
bool process_usage_read(struct process_usage *usage, pid_t pid, pid_t thread);

bool process_maps_file(pid_t pid, int fd);

/* Finds a capture's process in /proc while it lives. In a container it knows itself by another pid,
 * and perhaps by another user id, than it has here. */

/* All as this process sees it. */
struct host_process {
    pid_t pid; /* 0 if it has ended, is on another machine, or may not be examined */
    uid_t user;
    uint64_t start_realtime_ns; /* up to a clock tick too early */
};

/* Looks at `likely_pid` first, unless that is 0. */
struct host_process host_process_find(const struct capture_process *process, pid_t likely_pid);

/* How long its capture had been going at a recent time on our own monotonic clock. */
uint64_t host_process_age_ns(const struct capture_process *process, uint64_t moment_ns);

/* A process has a pid in each namespace that it is in. This is the one that it knows, given the one
 * here and its `status` file. */
uint64_t host_process_own_pid(pid_t pid, const char *status);

/* process_tree.c: Follows a process and its descendants. One stays in the tree when its parent
 * ends. This process and its own descendants are left out.
 *
 * A daemon's parent may end before any scan. The daemon is then in the tree if a member leads its
 * process group or session, or if it is a fork of a member, with the same address of its stack.
 * Otherwise it is a stray if it has the root's cgroup and came just as a member's child ended: it
 * is probably the tree's, so its CPU time counts, but it is no member. */

struct tree_member {
    pid_t pid, parent;
    uint64_t start_ticks, stack_start;
    uint64_t found_ns;      /* 0 for those of the first scan */
    uint64_t cpu_ns;        /* its own, as of the last scan */
    uint64_t recent_cpu_ns; /* since the scan before */
    uint32_t threads;
    bool is_in_tree, is_orphan, is_stray;
};

struct process_tree {
    pid_t root;
    GHashTable *known;  /* a struct tree_member for each process of the machine, by pid */
    GPtrArray *members; /* those that are in the tree and alive. Valid until the next scan */
    uint64_t opened_ns, scanned_ns, scan_cost_ns;

    /* The CPU time since the first scan. The descendants' includes those that no scan saw, if a
     * member waited for them. */
    uint64_t root_cpu_ns, descendants_cpu_ns;
    uint64_t seen_cpu_ns, first_cpu_ns, stray_cpu_ns;

    char *cgroup;            /* the root's */
    uint64_t reaped_faults;  /* of the members' children, which grows as one is reaped */
    uint64_t child_ended_ns; /* when a scan last saw that, or a zombie */
};

/* It makes the first scan. */
void process_tree_open(struct process_tree *tree, pid_t root);
void process_tree_scan(struct process_tree *tree);
void process_tree_close(struct process_tree *tree);

/* Whether that pause has passed, and a longer one if scans would otherwise take much of a CPU. */
bool process_tree_is_due(const struct process_tree *tree, uint64_t pause_ns);

/* live_bytes.c: Reads parts of a capture that its process may be changing. One copy proves nothing:
 * the kernel takes its bytes in any order, and the process may run between any two of them. */

/* Reads until two copies in a row agree, or a few times. Returns false if it can't be read. */
bool live_bytes_read(int fd, void *bytes, size_t size, off_t offset);

/* For the capture of a library of this build. */
static inline bool live_bytes_read_process(int fd, struct capture_process *process)
{
    return live_bytes_read(fd, process, sizeof *process, offsetof(struct capture_table, process));
}

/* draft.c: Replaces a file only with a complete one, and follows no link in its place. */

/* Creates a file beside `path`, whose name the caller frees. Returns a descriptor, or -1 with errno
 * set. */
int draft_open(const char *path, char **draft);

/* Renames it to `path`. If it is not complete, or that fails, removes it and returns false with
 * errno as the failure left it. */
bool draft_finish(const char *draft, const char *path, bool is_complete);

/* root.c: Opens files as a process with another root folder sees them, such as one in a
 * container. */

/* Opens a regular file for reading, and nothing else, since opening a device has side effects.
 * Neither ".." nor a symbolic link leads out of `root`, which is NULL for this process's own.
 *
 * Returns a descriptor or -errno. `real_path`, unless NULL, then gets the file's path within the
 * root, without links, for the caller to free. */
int root_open(const char *root, const char *path, struct stat *status, char **real_path);

/* Likewise for a folder. The descriptor is only good for finding files in it. */
int root_open_folder(const char *root, const char *path);

/* Opens a regular file in a folder, but not a link to one. */
int folder_open_file(int folder, const char *name, struct stat *status);

#endif
