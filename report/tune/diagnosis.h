/* What `tune` keeps of a traced run's report. It holds no pointer, because a child process fills it
 * in through shared memory. */
#ifndef REPORT_TUNE_DIAGNOSIS_H
#define REPORT_TUNE_DIAGNOSIS_H

#include "report/allocators/descriptor.h"
#include "report/analysis/verdict.h"
#include "report/launch/trace.h"

enum {
    REMEDIES_MAX = 24
};

struct diagnosis {
    bool valid;
    unsigned seen, unseen; /* as in struct trace */
    enum severity severity;
    enum coverage coverage;
    uint64_t count, wait_ns;
    double threads_lost;
    struct kernel_totals kernel;
    uint64_t kernel_cost_ns;

    char allocator[64]; /* the name of the report's struct allocator */
    char title[256], headline[512], note[1024];
    char findings[256]; /* their ids, the best first, each followed by a space */

    /* The settings that are worth timing: those of the findings, and then the allocators' others.
     */
    struct {
        char name[64], settings[1024]; /* one NAME=VALUE a line */
    } remedies[REMEDIES_MAX];
    unsigned remedy_count;
};

void diagnosis_make(struct diagnosis *diagnosis, struct trace *trace);

/* Whether any of the processes used this allocator. */
bool diagnosis_uses(const struct diagnosis *diagnosis,
                    const struct allocator_descriptor *allocator);

#endif
