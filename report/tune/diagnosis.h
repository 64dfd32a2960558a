/* What `tune` keeps of a traced run's report. It holds no pointer, because a child process fills it
 * in through shared memory. */
#ifndef REPORT_TUNE_DIAGNOSIS_H
#define REPORT_TUNE_DIAGNOSIS_H

#include "report/allocators/descriptor.h"
#include "report/analysis/verdict.h"
#include "report/launch/trace.h"

struct diagnosis {
    bool valid;
    unsigned seen, unseen; /* as in struct trace */
    enum severity severity;
    enum coverage coverage;
    uint64_t count, wait_ns;
    double threads_lost;

    char allocator[64]; /* the name of the report's struct allocator */
    struct symptoms symptoms;
    char title[256], headline[256], note[1024];
};

void diagnosis_make(struct diagnosis *diagnosis, struct trace *trace);

/* Whether any of the processes used this allocator. */
bool diagnosis_uses(const struct diagnosis *diagnosis,
                    const struct allocator_descriptor *allocator);

#endif
