/* Follows a process and its descendants, by scanning /proc. */
#include "report/system/system.h"

#include <stdlib.h>
#include <unistd.h>

#include "collector/common/basics.h"

#define STRAY_WINDOW_NS (300 * MILLISECOND) /* around the end of its parent */

enum {
    PAUSE_PER_COST = 20
};

struct scan {
    struct process_tree *tree;
    GHashTable *earlier;
    uint64_t cpu_ns; /* of the descendants that are there, and of all that members have reaped */
    uint64_t reaped_faults;
};

static uint64_t sum_of_ticks_ns(const char *fields, unsigned user, unsigned system)
{
    return clock_ticks_ns(proc_number(fields, user) + proc_number(fields, system));
}

static void count_member(struct scan *scan, struct tree_member *member, const char *fields)
{
    struct process_tree *tree = scan->tree;
    uint64_t cpu_ns = sum_of_ticks_ns(fields, STAT_USER_TICKS, STAT_SYSTEM_TICKS);
    bool is_root = member->pid == tree->root;

    member->recent_cpu_ns = tree->scanned_ns ? saturated_difference(cpu_ns, member->cpu_ns) : 0;
    member->cpu_ns = cpu_ns;
    member->threads = (uint32_t)proc_number(fields, STAT_THREADS);
    if (!member->is_in_tree) {
        tree->stray_cpu_ns += member->recent_cpu_ns;
        return;
    }
    *(is_root ? &tree->root_cpu_ns : &tree->seen_cpu_ns) += member->recent_cpu_ns;
    scan->cpu_ns += (is_root ? 0 : cpu_ns) +
                    sum_of_ticks_ns(fields, STAT_CHILDREN_USER_TICKS, STAT_CHILDREN_SYSTEM_TICKS);
    scan->reaped_faults += proc_number(fields, STAT_CHILDREN_MINOR_FAULTS);
    /* The state is that of the first thread. */
    if (*fields != 'Z' || member->threads > 1)
        g_ptr_array_add(tree->members, member);
    else
        scan->reaped_faults++;
}

static gboolean has_stack_start(G_GNUC_UNUSED void *pid, void *member, void *address)
{
    return ((struct tree_member *)member)->is_in_tree &&
           ((struct tree_member *)member)->stack_start == *(uint64_t *)address;
}

static bool is_fork_of_member(const struct scan *scan, struct tree_member *process,
                              const struct tree_member *parent)
{
    /* It is 0 for another user's process. */
    return process->stack_start && process->stack_start != parent->stack_start &&
           (parent->stack_start || process->is_orphan) &&
           (g_hash_table_find(scan->tree->known, has_stack_start, &process->stack_start) ||
            g_hash_table_find(scan->earlier, has_stack_start, &process->stack_start));
}

static bool may_be_orphan_of_tree(const struct process_tree *tree,
                                  const struct tree_member *process)
{
    g_autofree char *parent = proc_read(process->parent, "comm"),
                    *status = proc_read(process->parent, "status");
    g_autofree char *cgroup = proc_read(process->pid, "cgroup");

    return (host_process_own_pid(process->parent, status) == 1 ||
            g_str_equal(parent, "systemd\n")) &&
           g_str_equal(cgroup, tree->cgroup);
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than the processes' ancestry */
static struct tree_member *look_at(struct scan *scan, pid_t pid);

static void place_new_process(struct scan *scan, struct tree_member *process, const char *fields)
{
    const struct tree_member *parent = look_at(scan, process->parent);

    process->is_in_tree =
        parent->is_in_tree || (process->pid == scan->tree->root && !process->found_ns);
    if (process->is_in_tree || !process->found_ns || process->parent == getpid())
        return;
    process->is_orphan = may_be_orphan_of_tree(scan->tree, process);
    process->is_in_tree = look_at(scan, (pid_t)proc_number(fields, STAT_GROUP))->is_in_tree ||
                          look_at(scan, (pid_t)proc_number(fields, STAT_SESSION))->is_in_tree ||
                          is_fork_of_member(scan, process, parent);
    process->is_stray = parent->is_stray;
}

/* One that is neither a member nor a stray is read only once. */
static struct tree_member *look_at(struct scan *scan, pid_t pid)
{
    struct process_tree *tree = scan->tree;
    void *key = GINT_TO_POINTER(pid);
    struct tree_member *member = g_hash_table_lookup(tree->known, key);

    if (member)
        return member;
    bool is_known = g_hash_table_steal_extended(scan->earlier, key, NULL, (void **)&member);
    member = is_known ? member : g_new0(struct tree_member, 1);
    g_hash_table_insert(tree->known, key, member);
    member->is_stray |= member->is_orphan &&
                        tree->child_ended_ns + STRAY_WINDOW_NS > member->found_ns &&
                        tree->child_ended_ns < member->found_ns + STRAY_WINDOW_NS;
    if (pid == getpid() || (is_known && !member->is_in_tree && !member->is_stray))
        return member;

    g_autofree char *stat = proc_read(pid, "stat");
    const char *fields = stat_fields(stat);
    uint64_t start_ticks = proc_number(fields, STAT_START_TICKS);
    bool is_new = !is_known || start_ticks != member->start_ticks;
    /* One that has just gone may still be named as a parent. */
    if (!*fields)
        return member;
    if (is_new)
        *member = (struct tree_member){pid, .start_ticks = start_ticks,
                                       .found_ns = tree->scanned_ns ? monotonic_ns() : 0};
    member->parent = (pid_t)proc_number(fields, STAT_PARENT);
    member->stack_start = proc_number(fields, STAT_STACK_START);
    if (is_new)
        place_new_process(scan, member, fields);
    if (member->is_in_tree || member->is_stray)
        count_member(scan, member, fields);
    return member;
}
/* NOLINTEND(misc-no-recursion) */

void process_tree_scan(struct process_tree *tree)
{
    g_autoptr(GHashTable) earlier = tree->known;
    g_autoptr(GDir) folder = g_dir_open("/proc", 0, NULL);
    struct scan scan = {tree, earlier, 0, 0};
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    tree->known = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_ptr_array_set_size(tree->members, 0);
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        look_at(&scan, (pid_t)strtol(name, NULL, 10));
    if (!tree->scanned_ns)
        tree->first_cpu_ns = scan.cpu_ns;
    else if (scan.reaped_faults != tree->reaped_faults)
        tree->child_ended_ns = monotonic_ns();
    tree->reaped_faults = scan.reaped_faults;
    /* Each is too low: one lacks short lives, and the other those that no member waited for. */
    tree->descendants_cpu_ns =
        tree->stray_cpu_ns +
        larger(tree->seen_cpu_ns, saturated_difference(scan.cpu_ns, tree->first_cpu_ns));
    tree->scan_cost_ns = tree->scanned_ns ? clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns : 0;
    tree->scanned_ns = monotonic_ns();
}

void process_tree_open(struct process_tree *tree, pid_t root)
{
    *tree = (struct process_tree){root, g_hash_table_new(NULL, NULL), g_ptr_array_new(),
                                  .opened_ns = monotonic_ns(), .cgroup = proc_read(root, "cgroup")};
    process_tree_scan(tree);
}

void process_tree_close(struct process_tree *tree)
{
    g_hash_table_unref(tree->known);
    g_ptr_array_unref(tree->members);
    g_free(tree->cgroup);
}

bool process_tree_is_due(const struct process_tree *tree, uint64_t pause_ns)
{
    return monotonic_ns() - tree->scanned_ns >=
           larger(pause_ns, PAUSE_PER_COST * tree->scan_cost_ns);
}
