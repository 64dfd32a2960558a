/* Shows on stderr how far the runs are: a bar on a terminal, and elsewhere a line for each stage.
 */
#ifndef REPORT_TUNE_PROGRESS_H
#define REPORT_TUNE_PROGRESS_H

#include <stdint.h>

struct progress {
    unsigned started, total;
    uint64_t start_ns;
    const char *stage;
    unsigned width; /* of the line on the screen */
};

void progress_start(struct progress *progress, unsigned total);
void progress_stage(struct progress *progress, const char *stage);

/* A run begins. */
void progress_step(struct progress *progress, const char *name);

void progress_clear(struct progress *progress);

#endif
