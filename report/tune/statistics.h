/* Statistics of run times. They use ranks, because times are skewed and have outliers. */
#ifndef REPORT_TUNE_STATISTICS_H
#define REPORT_TUNE_STATISTICS_H

#include <stdbool.h>
#include <stddef.h>

/* A gain must exceed MIN_GAIN of the time, with a p-value of at most SIGNIFICANCE. */
#define MIN_GAIN 0.02
#define SIGNIFICANCE 0.01

enum {
    RUNS_MAX = 100
};

struct series {
    size_t count;
    double values[RUNS_MAX];
};

/* All 0 for an empty series. */
struct summary {
    double min, median, max;
};

void series_add(struct series *series, double value);
struct summary series_summary(const struct series *series);

/* The chance that `times` would rank this far below `baseline` if it truly gained only MIN_GAIN:
 * a one-sided, exact Mann-Whitney test. It holds for one comparison that was planned beforehand,
 * and not for the best of several. */
double series_p_value(const struct series *times, const struct series *baseline);

/* How many runs of each would probably make that significant, if `times` truly wins as often as it
 * has so far. 0 if RUNS_MAX would not do. */
unsigned series_runs_needed(const struct series *times, const struct series *baseline);

#endif
