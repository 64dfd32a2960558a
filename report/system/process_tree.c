/* Follows a process and its descendants, by scanning /proc. */
#include "report/system/system.h"

#include <stdlib.h>
#include <unistd.h>

#include "collector/common/basics.h"

enum {
    PAUSE_PER_COST = 20
};

struct scan {
    struct process_tree *tree;
    GHashTable *earlier;
    uint64_t cpu_ns; /* of the descendants that are there, and of all that members have reaped */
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
    /* The state is that of the first thread. */
    member->is_alive = *fields != 'Z' || member->threads > 1;
    *(is_root ? &tree->root_cpu_ns : &tree->seen_cpu_ns) += member->recent_cpu_ns;
    scan->cpu_ns += (is_root ? 0 : cpu_ns) +
                    sum_of_ticks_ns(fields, STAT_CHILDREN_USER_TICKS, STAT_CHILDREN_SYSTEM_TICKS);
    if (member->is_alive)
        g_ptr_array_add(tree->members, member);
}

/* Returns whether it is in the tree. One that is not is read only once. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the processes' ancestry */
static bool look_at(struct scan *scan, pid_t pid)
{
    struct process_tree *tree = scan->tree;
    void *key = GINT_TO_POINTER(pid);
    struct tree_member *member = g_hash_table_lookup(tree->known, key);

    if (member || !pid)
        return member && member->is_in_tree;
    bool is_known = g_hash_table_steal_extended(scan->earlier, key, NULL, (void **)&member);
    member = is_known ? member : g_new0(struct tree_member, 1);
    g_hash_table_insert(tree->known, key, member);
    if (is_known && !member->is_in_tree)
        return false;

    g_autofree char *stat = proc_read(pid, "stat");
    const char *fields = stat_fields(stat);
    uint64_t start_ticks = proc_number(fields, STAT_START_TICKS);
    pid_t parent = (pid_t)proc_number(fields, STAT_PARENT);
    /* One that has just gone may still be named as a parent. */
    if (!*fields)
        return member->is_in_tree;
    if (!is_known || start_ticks != member->start_ticks) {
        *member = (struct tree_member){pid, .start_ticks = start_ticks,
                                       .found_ns = tree->scanned_ns ? monotonic_ns() : 0};
        member->is_in_tree =
            pid != getpid() && ((pid == tree->root && !tree->scanned_ns) || look_at(scan, parent));
    }
    member->parent = parent;
    if (member->is_in_tree)
        count_member(scan, member, fields);
    return member->is_in_tree;
}

void process_tree_scan(struct process_tree *tree)
{
    g_autoptr(GHashTable) earlier = tree->known;
    g_autoptr(GDir) folder = g_dir_open("/proc", 0, NULL);
    struct scan scan = {tree, earlier, 0};
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    tree->known = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_ptr_array_set_size(tree->members, 0);
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        look_at(&scan, (pid_t)strtol(name, NULL, 10));
    if (!tree->scanned_ns)
        tree->first_cpu_ns = scan.cpu_ns;
    /* Each is too low: one lacks short lives, and the other those that no member waited for. */
    tree->descendants_cpu_ns =
        larger(tree->seen_cpu_ns, saturated_difference(scan.cpu_ns, tree->first_cpu_ns));
    tree->scan_cost_ns = tree->scanned_ns ? clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns : 0;
    tree->scanned_ns = monotonic_ns();
}

void process_tree_open(struct process_tree *tree, pid_t root)
{
    *tree = (struct process_tree){root, g_hash_table_new(NULL, NULL), g_ptr_array_new(),
                                  .opened_ns = monotonic_ns()};
    process_tree_scan(tree);
}

void process_tree_close(struct process_tree *tree)
{
    g_hash_table_unref(tree->known);
    g_ptr_array_unref(tree->members);
}

bool process_tree_is_due(const struct process_tree *tree, uint64_t pause_ns)
{
    return monotonic_ns() - tree->scanned_ns >=
           larger(pause_ns, PAUSE_PER_COST * tree->scan_cost_ns);
}
