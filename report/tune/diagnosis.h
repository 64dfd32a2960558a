/* The little that tuning needs to know of a report. It holds no pointer, so that it can come from
 * another process. */
#ifndef REPORT_TUNE_DIAGNOSIS_H
#define REPORT_TUNE_DIAGNOSIS_H

#include "report/analysis/verdict.h"
#include "report/launch/trace.h"

enum {
    FINDINGS_MAX = 16
};

struct diagnosis {
    bool made;
    unsigned seen, unseen; /* as in struct trace */
    enum severity severity;
    enum coverage coverage;
    uint64_t count, wait_ns;
    double threads_lost;

    char allocator[64], version[48], prefix[16];
    uint32_t threads; /* of the process that had most */
    uint32_t arena_limit, arena_default;
    uint64_t thread_cache_max;
    bool cached_sizes_wait;  /* sizes that a thread cache takes are a good part of the waiting */
    uint64_t uncached_bytes; /* the top of the size class above the cache that waited most, or 0 */

    char findings[FINDINGS_MAX][32]; /* ids; the unused are empty */
    char title[256], headline[256], note[1024];
};

void diagnosis_make(struct diagnosis *diagnosis, struct trace *trace);

bool diagnosis_found(const struct diagnosis *diagnosis, const char *finding);

/* Whether any of the processes used this allocator. */
bool diagnosis_uses(const struct diagnosis *diagnosis, const char *allocator);

#endif
