/* The little that tuning needs to know of a report. It holds no pointer, so that it can come from
 * another process. */
#ifndef REPORT_TUNE_DIAGNOSIS_H
#define REPORT_TUNE_DIAGNOSIS_H

#include "report/allocators/descriptor.h"
#include "report/analysis/verdict.h"
#include "report/launch/trace.h"

struct diagnosis {
    bool made;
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
