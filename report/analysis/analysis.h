/* What a report means: its order, its verdict and its findings, and how two reports differ. */
#ifndef REPORT_ANALYSIS_ANALYSIS_H
#define REPORT_ANALYSIS_ANALYSIS_H

#include "collector/common/cpu_cost.h"
#include "report/allocators/allocators.h"

/* parts.c: The parts of a run that are judged by themselves, so that idle processes don't dilute
 * them: each process, and the processes of each program together. */

/* Threads lost for each busy CPU, from which waiting counts as moderate, and as severe. */
#define MODERATE_LOSS 0.01
#define SEVERE_LOSS 0.1

enum {
    USUAL_TICK_NS = 4000000,
    WAITS_TO_JUDGE = 20,                /* fewer show no pattern */
    SCHEDULER_DELAY_MAX_NS = 100000000, /* a busy machine makes shorter waits by chance */
};

struct part {
    unsigned count;              /* of its processes; 0 for no part at all */
    const struct process *first; /* one of them */
    uint64_t duration_ns;        /* the wall time in which any of them ran */
    uint64_t cpu_ns;
    struct process_totals totals;
};

enum part_measure {
    PART_THREADS_LOST,
    PART_LOCK_LOSS,  /* that, for each busy CPU */
    PART_CPU_SHARE,  /* the allocator's share of the CPU time */
    PART_WHOLE_COST, /* the share of the threads' time that all three costs took, from 0 to 1 */
};

/* Pointers to the report's processes. The caller unrefs the array. */
GPtrArray *report_process_list(const struct report *report);

/* All of these processes as one part. */
struct part part_of(struct process *const *processes, guint count);

/* A struct part for each program, or for each process, the costliest first. */
GArray *parts_ranked(const struct report *report, bool by_program);

/* The waiting within the covered time, and the threads' time that all three costs took. */
uint64_t part_waiting_ns(const struct part *part);
uint64_t part_cost_ns(const struct part *part);

/* What sleep adds to PART_WHOLE_COST. Unlike the rest of that, it is not sampled. */
double part_asleep_share(const struct part *part);

/* What a cost in CPU time is a share of. The wall time stands in for a CPU time that is unknown. */
static inline uint64_t cpu_base_ns(uint64_t cost_ns, uint64_t cpu_ns, uint64_t duration_ns)
{
    return larger(cpu_ns ? cpu_ns : duration_ns, larger(cost_ns, 1));
}

double part_measure(const struct part *part, enum part_measure measure);

/* A handful of short waits are mostly the scheduler's doing, unless their holders kept the lock. */
bool waits_may_be_chance(const struct process_totals *totals);

/* A part that waited very little is not judged either. */
bool part_waited_enough(const struct part *part);

/* The part of these processes that is highest by the measure, of those with enough to judge. */
struct part part_worst(const GPtrArray *processes, enum part_measure measure);

/* The worst part of a report of several processes by PART_LOCK_LOSS or PART_CPU_SHARE, if it is
 * severe. */
struct part report_severe_part(const struct report *report, enum part_measure loss);

/* "server (pid 4242)" or "40 processes of worker", as an interned string. */
const char *part_name(const struct part *part);

/* verdict.c: Figures derived from a report, and how severe its costs are. */

struct phase {
    uint64_t start_ns;    /* since the report's start */
    uint64_t duration_ns; /* 0 if there is none */
    double threads_lost;
};

enum {
    NOTICEABLE_WAIT_NS = 10000000
};

/* The wall time in which any of the processes ran. Overlapping runs count once. */
uint64_t report_duration_ns(const struct report *report);

/* A time divided by that, or 0 if that is unknown. */
double report_per_wall_time(const struct report *report, uint64_t ns);

/* How many threads were waiting on average, unfinished waits included. */
double report_threads_lost(const struct report *report);

/* The processes' CPU time, and how many CPUs they kept busy on average. 0 if that is unknown. */
uint64_t report_cpu_ns(const struct report *report);
double report_busy_cpus(const struct report *report);

/* See cpu_cost.h. */
uint64_t report_kernel_cost_ns(const struct report *report);

/* The allocator's CPU time. The kernel's cost and its own work don't overlap, and the rest of it is
 * part of the lock waits. */
struct cpu_cost {
    uint64_t all_ns, kernel_ns, own_ns;
    uint64_t base_ns;  /* what shares are of: the processes' CPU time, and at least all_ns */
    uint64_t error_ns; /* two standard errors of the samples' time */
};

struct cpu_cost report_cpu_cost(const struct report *report);

/* The same, unless that is less than severe and a part's is severe. `part` gets that, or none. */
struct cpu_cost report_worst_cpu_cost(const struct report *report, struct part *part);

/* The wait time that `fraction` (0 to 1) of the waits did not exceed, within about 3%. */
uint64_t report_percentile_ns(const struct report *report, double fraction);

enum severity {
    SEVERITY_UNKNOWN, /* some waits may have been missed, or there were too few to judge */
    SEVERITY_NEGLIGIBLE,
    SEVERITY_MODERATE,
    SEVERITY_SEVERE,
};

/* Of the waiting for locks, of the allocator's CPU time, of the kernel's part in that, and of all.
 * One severe part makes the whole severe, and what could not be measured is not negligible. */
enum severity report_lock_severity(const struct report *report);
enum severity report_cpu_severity(const struct report *report);
enum severity report_kernel_severity(const struct report *report);

/* Whether memory that is given back costs so much that it is to be cured before the arenas are. */
bool report_returns_much(const struct report *report);
enum severity report_severity(const struct report *report);

/* The same by the processes' totals alone, of which `whole` is the sum. It is never unknown. */
enum severity processes_severity(const GPtrArray *processes, const struct part *whole);

/* Whether the waiting would matter, but may be chance. */
bool report_has_too_few_waits(const struct report *report);

/* A lock for which a thread waited throughout a window, or NULL. */
const struct lock *report_stuck_lock(const struct report *report);

/* What this many waiting threads would mean, beside the CPUs that the processes kept busy. */
enum severity report_severity_of_loss(const struct report *report, double threads_lost);

/* A time in which the waiting was at least moderate, and much worse than on average. */
struct phase report_worst_phase(const struct report *report);

/* "unknown", "negligible", "moderate" or "severe". */
const char *severity_name(enum severity severity);

/* The same for people, as in the verdict: "inconclusive" in place of "unknown". */
const char *severity_word(enum severity severity);

/* "none", "partial" or "full". */
const char *coverage_name(enum coverage coverage);

/* What every format and view gives its room to. */

bool report_kind_matters(const struct report *report, enum stack_kind kind);

static inline bool report_kernel_matters(const struct report *report)
{
    return report_kind_matters(report, STACK_KERNEL);
}

/* Whether that matters, and is mostly system calls and the first faults on new memory. */
bool report_own_work_is_in_kernel(const struct report *report);

/* The list to show first: that of the cost that matters most, or else the waiters. */
enum stack_kind report_leading_kind(const struct report *report);

/* Whether there is a reason for a log that nobody asked for. */
static inline bool report_is_eventful(const struct report *report)
{
    return report->totals.count || report->totals.unfinished_count ||
           report_cpu_severity(report) >= SEVERITY_MODERATE;
}

/* An allocator's label, to show beside a lock, stack or finding. NULL if there is only one. */
static inline const char *report_shown_label(const struct report *report, const char *label)
{
    return report->allocators->len > 1 ? label : NULL;
}

/* Likewise a program's name. */
static inline const char *report_shown_program(const struct report *report, const char *program)
{
    return report->has_several_programs ? program : NULL;
}

/* For a report of one process: fills in that one's totals and executable, so that it can be
 * judged and named after a merge. */
void report_describe_process(struct report *report);

/* sentences.c: The sentences at the head of a report. They are interned, and may hold control
 * characters. */

/* "server (pid 4242), glibc 2.36, 8 threads, 12.4 s" */
const char *report_title(const struct report *report);

/* "293,207 waits for allocator locks took 4.1 s: on average 0.33 threads were waiting." */
const char *report_headline(const struct report *report);

/* "The allocator's 222 system calls took 57 ms and gave back 574 MiB. ..." NULL if it made none. */
const char *report_kernel_headline(const struct report *report);

/* Of the kernel's cost, and of the allocator's own work: "about 19% of the CPU time ...". */
const char *report_kernel_share(const struct report *report);
const char *report_own_share(const struct report *report);

/* A sentence or two on whether the allocator is worth the reader's attention. */
const char *report_verdict(const struct report *report);

/* What a reader must know before trusting a report. */

/* Warnings about what the figures leave out: the allocator's note, waits without a stack or an end,
 * a killed or running process, and the remarks. The caller unrefs the array of strings. */
GPtrArray *report_caveats(const struct report *report);

/* rank.c: Sorts a report's lists, and adds up the entries that have the same name. */

/* Puts every list in order. A report that was just loaded is ranked already, by its `sort`. */
void report_rank(struct report *report, enum sort_key sort);

/* Stacks added up by the line of the program's own code that they come from. */

struct call_site {
    const struct frame *frame; /* see stack_first_program_frame() */
    const char *program;
    struct waits waits;
    guint stacks, first; /* how many there are, and the rank of one */
};

/* Of struct call_site, ranked as the kind's stacks are. The caller unrefs it. */
GArray *report_call_sites(const struct report *report, enum stack_kind kind);

/* Whether no stack has a quarter of the total, and the call sites add some of them up. */
bool call_sites_say_more(const struct report *report, enum stack_kind kind, const GArray *sites);

/* Threads whose names differ only in their numbers, added up. */

/* The report's struct thread_group, by time, with one for each pool. Its name has a * for the
 * number: "http-worker-*", "pool-1-thread-*". The caller unrefs the array. */
GArray *report_thread_pools(const struct report *report);

/* evidence.c: What a report shows of one of its allocators, added up for the findings and for
 * `tune`. */

/* Each nanosecond that the allocator costs is in one of these. */
enum account {
    /* Waiting for a lock: because its holder or a woken waiter had no CPU, or was stopped by a
     * quota; behind a system call; behind another long hold; and in ordinary collisions. */
    ACCOUNT_SCHEDULER,
    ACCOUNT_QUOTA,
    ACCOUNT_SYSTEM_CALL,
    ACCOUNT_LONG_HOLD,
    ACCOUNT_COLLISION,
    ACCOUNT_KERNEL, /* giving memory back, and taking it again */
    ACCOUNT_WORK,
    ACCOUNT_MAINTENANCE, /* all of those, in or behind calls like malloc_trim() */
    ACCOUNTS,
};

#define LEAST_SHARE 0.2 /* of a cost, for a cause to be named */
#define CPUS_FULL 0.9

struct evidence {
    const struct report *report;
    struct symptoms symptoms;
    GPtrArray *stacks[STACK_KINDS]; /* the allocator's own */

    /* The waiting in each account, and the threads' time that is lost in it. */
    uint64_t waited_ns[ACCOUNTS], lost_ns[ACCOUNTS];
    const struct stack *worst_maintenance;

    uint64_t count, wait_ns;              /* of all its waits */
    uint64_t uncached_count, uncached_ns; /* for blocks too large for a thread cache */
    struct size_range worst_uncached;
    double cached_share;        /* of the time in waits and samples, as far as sizes are known */
    double several_pages_share; /* the same, for blocks larger than a page */
};

static inline double share_of(uint64_t part, uint64_t whole)
{
    return MIN((double)part / (double)MAX(whole, 1), 1);
}

void evidence_gather(struct evidence *evidence, const struct report *report,
                     const struct allocator *allocator);
void evidence_clear(struct evidence *evidence);

/* Returns the stack with the most in a field, or NULL if all have 0, and adds that field up. */
#define STACK_WITH_MOST(stacks, field, sum)                                                        \
    stack_with_most(stacks, offsetof(struct stack, field), sum)
const struct stack *stack_with_most(const GPtrArray *stacks, size_t field_offset, uint64_t *sum);

/* findings.c: Finds the causes of what a report shows, each with its evidence and one thing
 * to try. */

/* "heapjam tune -- ./server", as an interned string. */
const char *report_tune_command(const struct report *report);

/* Adds findings to the ranked report of one process, for each cost that is moderate or worse. */
void report_add_findings(struct report *report);

/* subtract.c: The report of what happened between two snapshots of one process.
 *
 * A wait belongs to the window in which it ended, with its whole length, so that consecutive
 * windows add up exactly. What it had spent before the window is in `totals.carried_ns`, which the
 * verdict leaves out. docs/production.md says what becomes of the figures that can't be subtracted.
 */

/* Whether both are of one process and start at the same time, as two snapshots do. */
bool reports_are_snapshots(const struct report *one, const struct report *other);

/* Of two such reports, whether the first was made before the second. */
bool snapshot_is_earlier(const struct report *one, const struct report *other);

/* A new, ranked report with findings of its own. The two must be snapshots, in this order. */
struct report *report_between(const struct report *earlier, const struct report *later);

/* For a comparison. If the two are snapshots from different times, in either order, the later one
 * is replaced by the time between them, with a remark that says so. Returns whether it was. */
bool reports_separate(struct report **one, struct report **other);

/* join.c: Adds up the reports of different times of one process. Unlike a merge of several
 * processes, it counts each thread, the resident memory and a wait that spans two windows only
 * once. */

/* Both are ranked. `later` has one process, starts no earlier than the last one of `into`, and is
 * freed. `into` ends up ranked and without findings: work them out again after the last call. */
void report_join(struct report *into, struct report *later);

/* diff.c: The comparison that `heapjam diff` makes. */

/* Returns 0 for a duration of 0. */
static inline double per_second(uint64_t amount, uint64_t duration_ns)
{
    return duration_ns ? (double)amount * 1e9 / (double)duration_ns : 0;
}

enum change_kind {
    CHANGE_GREW,
    CHANGE_APPEARED,
    CHANGE_SHRANK,
    CHANGE_WENT,
    CHANGE_NONE,
    CHANGE_KINDS,
};

enum {
    CHANGE_PERCENT = 10 /* a smaller difference counts as no change */
};

extern const char *const change_names[CHANGE_KINDS];

struct change {
    const struct stack *stack; /* the first of its name, from the later report if that has one */
    enum change_kind kind;
    struct change_side {
        struct waits waits;
        uint64_t returned_bytes;
        double figure; /* what is compared */
    } before, after;
};

struct diff_side {
    const char *file; /* an interned string */
    struct report *report;
    uint64_t duration_ns;
};

struct diff {
    struct diff_side before, after;
    enum sort_key sort;
    bool by_rate;                 /* whether figures were divided by their run's length */
    GArray *changes[STACK_KINDS]; /* see diff_find_changes() */
};

/* Whether the two differ by CHANGE_PERCENT of the first, or more. */
bool differs_significantly(double before, double after);

/* How the kernel's cost changed, if both runs measured it. It counts as unchanged while it matters
 * in neither. */
enum change_kind diff_kernel_change(const struct diff *diff);

/* The program that a stack is matched by, if both runs have several. Otherwise NULL, so that a
 * program may be renamed. */
const char *diff_program_of(const struct diff *diff, const struct stack *stack);

/* A struct change for each stack of either run, the largest difference first. NULL unless both runs
 * measured this kind. */
GArray *diff_find_changes(const struct diff *diff, enum stack_kind kind);

/* ignored.c: The programs and allocators that --ignore leaves out. */

/* Whether one of the globs matches the path's file name, or the whole path if the glob has a slash.
 * Either argument may be NULL. */
bool path_is_ignored(const GPtrArray *globs, const char *path);

/* By the name that it was started under, its executable or its script. */
bool process_is_ignored(const GPtrArray *globs, const struct process *process);

/* By its label, its name or its module. */
bool allocator_is_ignored(const GPtrArray *globs, const char *label, const char *module);

/* "--ignore NAME" for this file name alone, ready to paste into a shell. An interned string. */
const char *ignore_option_for(const char *path);

#endif
