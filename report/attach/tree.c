/* Traces a process and its descendants, each from a child process of ours. */
#include "report/attach/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/analysis/analysis.h"
#include "report/display/display.h"
#include "report/launch/launch.h"

/* A younger process is likely to end, or to execute another program. */
#define LEAST_AGE_NS (20 * MILLISECOND)
#define BUSY_NS (20 * MILLISECOND) /* two of the ticks that /proc counts in */
#define UNTRACED_NS (100 * MILLISECOND)

enum {
    STEP_MS = 10,
    /* Beyond the first number, a process with one thread is left alone until it uses a CPU. */
    EAGER_WORKERS = 32,
    WORKERS_MAX = 256,
    RESULTS_MAX = 4096,
    UNTRACED_DIVISOR = 4,     /* a larger part of the tree's CPU time is a gap */
    DESCENDANTS_DIVISOR = 10, /* they matter from this part of their root's CPU time */
    IDLE_DIVISOR = 100,
};

struct tracee {
    uint64_t start_ticks;
    const char *executable; /* as it was when the worker started */
    const char *root;
    pid_t worker; /* 0 once it was refused */
    int out;
};

struct refusal {
    const char *executable, *reason;
    uint64_t cpu_ns;
};

struct result {
    const char *root;
    GBytes *bytes;
};

static const char *link_of(pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    g_autofree char *target = g_file_read_link(path, NULL);

    return intern_or_empty(target);
}

/* Another user's process shows only its name. */
static const char *executable_of(pid_t pid)
{
    g_autofree char *name = proc_read(pid, "comm");
    const char *path = link_of(pid, "exe");

    return *path ? path : intern_or_empty(g_strchomp(name));
}

const char *process_root_folder(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/root", pid);
    int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return root < 0 ? NULL : intern_printf("/proc/self/fd/%d", root);
}

static const char *shared_root_folder(struct tree_trace *trace, pid_t pid)
{
    void *key = (void *)intern_printf("%s %s", link_of(pid, "ns/mnt"), link_of(pid, "root"));

    if (!g_hash_table_lookup(trace->roots, key))
        g_hash_table_insert(trace->roots, key, (void *)process_root_folder(pid));
    return g_hash_table_lookup(trace->roots, key);
}

static struct refusal *refusal_of(const struct tree_trace *trace, const char *executable)
{
    array_for_each(struct refusal, refusal, trace->refusals)
        if (refusal->executable == executable)
            return refusal;
    return NULL;
}

static void refuse(struct tree_trace *trace, struct tracee *tracee, const char *reason)
{
    tracee->worker = 0;
    if (refusal_of(trace, tracee->executable))
        return;
    g_array_append_val(trace->refusals, ((struct refusal){tracee->executable, reason, 0}));
    /* Otherwise the report will say so. */
    if (!trace->workers && !trace->results->len)
        print_notice("%s. Waiting for a descendant that can be traced", reason);
}

/* `ready_fd` is -1 if nobody waits for the worker. */
static void start_worker(struct tree_trace *trace, const struct tree_member *member, int ready_fd)
{
    struct tracee *tracee = g_new(struct tracee, 1);
    pid_t self = getpid();

    *tracee = (struct tracee){member->start_ticks, executable_of(member->pid),
                              shared_root_folder(trace, member->pid),
                              .out = memfd_create("result", MFD_CLOEXEC)};
    g_hash_table_insert(trace->tracees, GINT_TO_POINTER(member->pid), tracee);
    tracee->worker = tracee->out < 0 ? -1 : fork();
    if (tracee->worker == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        _exit(getppid() == self
                  ? (int)trace->work(member->pid, trace->signal_fd, ready_fd, tracee->out)
                  : WORK_REFUSAL);
    }
    if (tracee->worker > 0) {
        trace->workers++;
        return;
    }
    refuse(trace, tracee,
           intern_printf("cannot start a process to trace %s: %s", tracee->executable,
                         g_strerror(errno)));
    if (tracee->out >= 0)
        close(tracee->out);
}

static bool runs_same_program(const struct tracee *tracee, pid_t pid)
{
    return tracee->executable == executable_of(pid) && !process_is_ending(pid);
}

/* Returns whether the tracee can be forgotten. If its process lives on, it gets a new worker. */
static bool take_result(struct tree_trace *trace, pid_t pid, struct tracee *tracee, int wait_status)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(tracee->out, false, NULL);
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    int result = WIFEXITED(wait_status) && size ? WEXITSTATUS(wait_status) : -1;

    close(tracee->out);
    trace->workers--;
    trace->is_incomplete |= result == WORK_REPORT_NOT_KEPT;
    if (result == WORK_REPORT || result == WORK_REPORT_NOT_KEPT) {
        g_array_append_val(trace->results,
                           ((struct result){tracee->root, g_mapped_file_get_bytes(file)}));
        return true;
    }
    if (result == WORK_REFUSAL && !runs_same_program(tracee, pid))
        return true;
    refuse(trace, tracee,
           result == WORK_REFUSAL
               ? intern_printf("%.*s", (int)size, g_mapped_file_get_contents(file))
               : intern_printf("the process that traced %s %s", tracee->executable,
                               child_describe_ending(wait_status)));
    return false;
}

static void reap_workers(struct tree_trace *trace, int flags)
{
    GHashTableIter each;
    struct tracee *tracee;
    void *pid;
    int status;

    g_hash_table_iter_init(&each, trace->tracees);
    while (g_hash_table_iter_next(&each, &pid, (void **)&tracee))
        if (tracee->worker ? waitpid(tracee->worker, &status, flags) > 0 &&
                                 take_result(trace, GPOINTER_TO_INT(pid), tracee, status)
                           : !g_hash_table_contains(trace->tree.known, pid))
            g_hash_table_iter_remove(&each);
}

/* As after vfork(). A container may forbid kcmp(), and then equal sizes are the sign. */
static bool has_parents_memory(const struct tree_member *member)
{
    long order = syscall(SYS_kcmp, member->pid, member->parent, KCMP_VM, 0, 0);

    if (order >= 0)
        return order == 0;
    g_autofree char *own = proc_read(member->pid, "statm");
    g_autofree char *parents = proc_read(member->parent, "statm");
    return proc_number(own, 0) && g_str_equal(own, parents);
}

static bool is_worth_a_worker(const struct tree_trace *trace, const struct tree_member *member)
{
    return trace->workers < WORKERS_MAX && trace->results->len + trace->workers < RESULTS_MAX &&
           monotonic_ns() >= member->found_ns + LEAST_AGE_NS &&
           (trace->workers < EAGER_WORKERS || member->threads > 1 || member->recent_cpu_ns) &&
           !has_parents_memory(member);
}

static void serve_members(struct tree_trace *trace, int ready_fd)
{
    ptr_array_for_each(const struct tree_member, member, trace->tree.members) {
        const struct tracee *tracee =
            g_hash_table_lookup(trace->tracees, GINT_TO_POINTER(member->pid));
        if (tracee && tracee->worker)
            continue;
        if (tracee && tracee->start_ticks == member->start_ticks &&
            tracee->executable == executable_of(member->pid))
            refusal_of(trace, tracee->executable)->cpu_ns += member->recent_cpu_ns;
        else if (is_worth_a_worker(trace, member))
            start_worker(trace, member, ready_fd);
    }
}

void tree_trace_begin(struct tree_trace *trace, pid_t root, tree_work *work, int signal_fd)
{
    int ready[2] = {-1, -1};
    char nothing;

    *trace = (struct tree_trace){.work = work,
                                 .signal_fd = signal_fd,
                                 .tracees = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                 .roots = g_hash_table_new(NULL, NULL),
                                 .refusals = array_new(struct refusal),
                                 .results = array_new(struct result)};
    process_tree_open(&trace->tree, root);
    bool can_wait = pipe2(ready, O_CLOEXEC) == 0;
    serve_members(trace, ready[1]);
    if (can_wait) {
        close(ready[1]);
        while (read(ready[0], &nothing, 1) > 0)
            continue;
        close(ready[0]);
    }
}

int tree_trace_step(struct tree_trace *trace)
{
    if (process_tree_is_due(&trace->tree, STEP_MS * MILLISECOND)) {
        reap_workers(trace, WNOHANG);
        process_tree_scan(&trace->tree);
        serve_members(trace, -1);
    }
    return trace->tree.members->len ? STEP_MS : -1;
}

void tree_trace_end(struct tree_trace *trace)
{
    g_autoptr(GList) tracees = g_hash_table_get_values(trace->tracees);

    process_tree_scan(&trace->tree);
    ptr_array_for_each(const struct tree_member, member, trace->tree.members)
        trace->left_alone += trace->workers >= EAGER_WORKERS && trace->workers < WORKERS_MAX &&
                             member->threads == 1 &&
                             !g_hash_table_contains(trace->tracees, GINT_TO_POINTER(member->pid));
    for (const GList *each = tracees; each; each = each->next)
        if (((const struct tracee *)each->data)->worker)
            kill(((const struct tracee *)each->data)->worker, SIGTERM);
    reap_workers(trace, 0);
}

static struct report *load_result(const struct result *result, GHashTable *readers,
                                  struct symbolizer_options places, GError **error)
{
    int fd = memfd_create("result", MFD_CLOEXEC);
    size_t size;
    const void *bytes = g_bytes_get_data(result->bytes, &size);
    struct report *report = NULL;

    places.sysroot = result->root;
    if (!g_hash_table_contains(readers, result->root))
        g_hash_table_insert(readers, (void *)result->root, input_reader_new(&places));
    if (fd >= 0 && pwrite(fd, bytes, size, 0) == (ssize_t)size)
        report = input_reader_load_fd(g_hash_table_lookup(readers, result->root), fd, "a capture",
                                      true, error);
    else
        set_error(error, "a capture cannot be copied: %s", g_strerror(errno));
    if (fd >= 0)
        close(fd);
    return report;
}

static int by_pid(const void *left, const void *right)
{
    return ASCENDING(((const struct process *)left)->pid, ((const struct process *)right)->pid);
}

static void add_gaps(struct report *report, const struct tree_trace *trace)
{
    uint64_t all_ns = trace->tree.root_cpu_ns + trace->tree.descendants_cpu_ns;
    uint64_t untraced_ns = saturated_difference(all_ns, report_cpu_ns(report));

    array_for_each(const struct refusal, refusal, trace->refusals) {
        const char *reason = intern_printf("heapjam %s.", refusal->reason);
        saturated_subtract(&untraced_ns, refusal->cpu_ns);
        if (refusal->cpu_ns < BUSY_NS) {
            strings_add(report->remarks, "%s It used next to no CPU time.", reason);
            continue;
        }
        g_array_append_val(report->missing, ((struct missing_process){refusal->executable, NULL}));
        report_add_gap(report, reason);
    }
    if (trace->left_alone)
        strings_add(report->remarks, "Idle, and left alone: %u more of the processes.",
                    trace->left_alone);
    if (untraced_ns >= MAX(UNTRACED_NS, all_ns / UNTRACED_DIVISOR))
        report_add_untraced(
            report,
            intern_printf(
                "Of the processes' %s of CPU time, %s was not traced: they were too short-lived or "
                "too many, or became daemons unseen. 'heapjam run' sees each from its start.",
                words_duration(all_ns).text, words_duration(untraced_ns).text));
}

struct report *tree_trace_report(struct tree_trace *trace, const struct symbolizer_options *places,
                                 GError **error)
{
    g_autoptr(GHashTable) readers =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)input_reader_free);
    struct report *report = report_new();

    array_for_each(const struct result, result, trace->results) {
        g_autoptr(GError) problem = NULL;
        struct report *part = load_result(result, readers, *places, &problem);
        g_bytes_unref(result->bytes);
        if (!part) {
            g_array_append_val(
                trace->refusals,
                ((struct refusal){NULL, intern_printf("lost a process: %s", problem->message),
                                  BUSY_NS}));
            continue;
        }
        if (part->allocator.note)
            part->allocator.note =
                intern_printf("In %s: %s", report_only_program(part), part->allocator.note);
        report_merge(report, part);
        report_free(part);
    }
    if (report->processes->len) {
        g_array_sort(report->processes, by_pid);
        add_gaps(report, trace);
    } else {
        set_error(error, "%s",
                  trace->refusals->len ? g_array_index(trace->refusals, struct refusal, 0).reason
                                       : "the processes ended before any was traced");
        g_clear_pointer(&report, report_free);
    }
    process_tree_close(&trace->tree);
    g_hash_table_unref(trace->tracees);
    g_hash_table_unref(trace->roots);
    g_array_unref(trace->refusals);
    g_array_unref(trace->results);
    return report;
}

bool tree_has_busy_descendants(const struct process_tree *tree)
{
    uint64_t busy_ns = MAX(tree->root_cpu_ns / DESCENDANTS_DIVISOR,
                           (tree->scanned_ns - tree->opened_ns) / IDLE_DIVISOR);

    return tree->descendants_cpu_ns >= MAX(BUSY_NS, busy_ns);
}
