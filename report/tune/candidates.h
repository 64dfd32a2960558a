/* The remedies that `tune` times: settings, other allocators and the release stack. */
#ifndef REPORT_TUNE_CANDIDATES_H
#define REPORT_TUNE_CANDIDATES_H

#include "report/allocators/descriptor.h"
#include "report/tune/diagnosis.h"
#include "report/tune/statistics.h"

enum candidate_status {
    CANDIDATE_OK,
    CANDIDATE_FAILED,
    CANDIDATE_TIMED_OUT,
    CANDIDATE_UNUSABLE,
};

struct candidate {
    struct remedy remedy;
    const struct allocator_descriptor *allocator; /* that it switches to, or NULL */
    bool release_stack;

    enum candidate_status status;
    const char *problem; /* unless the status is OK: a phrase to follow its name */
    struct diagnosis diagnosis;
    struct series wall_ns, cpu_ns, peak_bytes;
};

/* Adds a candidate with no settings to a list of them. */
struct candidate *candidate_add(GPtrArray *candidates, const char *name);
void candidate_free(void *candidate);

/* This process's environment, without heapjam in LD_PRELOAD, and with the settings. */
char **candidate_environment(const struct candidate *candidate);

/* Adds the candidates that suit the diagnosis, the mildest first. */
void candidates_choose(GPtrArray *candidates, const struct diagnosis *diagnosis);

#endif
