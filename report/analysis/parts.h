/* The parts of a run that are judged by themselves, so that idle processes don't dilute them: each
 * process, and the processes of each program together. */
#ifndef REPORT_ANALYSIS_PARTS_H
#define REPORT_ANALYSIS_PARTS_H

#include "report/model/report.h"

/* Threads lost for each busy CPU, from which a cost counts as moderate, and as severe. */
#define MODERATE_LOSS 0.01
#define SEVERE_LOSS 0.1

enum {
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
    PART_LOCK_LOSS,   /* that, for each busy CPU */
    PART_KERNEL_LOSS, /* the kernel's cost in threads, for each busy CPU */
};

/* The file name of its script, or else of its program. It is not an interned string. */
const char *process_name(const struct process *process);

/* Pointers to the report's processes. The caller unrefs the array. */
GPtrArray *report_process_list(const struct report *report);

/* All of these processes as one part. */
struct part part_of(struct process *const *processes, guint count);

double part_measure(const struct part *part, enum part_measure measure);

/* Whether it waited so long, and so often or for so clear a reason, that it was not by chance. */
bool part_waited_enough(const struct part *part);

/* The part of these processes that is highest by the measure, of those with enough to judge. */
struct part part_worst(const GPtrArray *processes, enum part_measure measure);

/* The worst part of a report of several processes by one of the losses, if it is severe. */
struct part report_severe_part(const struct report *report, enum part_measure loss);

/* "server (pid 4242)" or "40 processes of worker", as an interned string. */
const char *part_name(const struct part *part);

#endif
