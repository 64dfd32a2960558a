/* The remedies that are worth trying for a diagnosis. Each is a few environment variables. */
#ifndef REPORT_TUNE_CANDIDATES_H
#define REPORT_TUNE_CANDIDATES_H

#include "report/allocators/descriptor.h"
#include "report/tune/diagnosis.h"
#include "report/tune/statistics.h"

enum standing {
    STANDING_OK,
    STANDING_FAILED,
    STANDING_OVERRAN,
    STANDING_UNUSABLE,
};

struct candidate {
    struct remedy remedy;
    const struct allocator_descriptor *allocator; /* that it switches to, or NULL */
    bool release_stack;

    enum standing standing;
    const char *problem; /* unless it stands: a phrase to follow its name */
    struct diagnosis diagnosis;
    struct series wall_ns, cpu_ns, peak_bytes;
};

/* Adds a candidate with no settings to a list of them. */
struct candidate *candidate_add(GPtrArray *candidates, const char *name);
void candidate_free(void *candidate);

/* This process's environment, without heapjam in LD_PRELOAD, and with the settings. */
char **candidate_environment(const struct candidate *candidate);

/* Adds remedies to the list, the mildest first. Each overrides what would defeat it. */
void candidates_choose(GPtrArray *candidates, const struct diagnosis *diagnosis);

#endif
