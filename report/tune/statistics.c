/* Statistics of run times. */
#include "report/tune/tune.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>

/* Standard deviations, for SIGNIFICANCE and for succeeding four times in five. */
#define Z_OF_SIGNIFICANCE 2.326
#define Z_OF_POWER 0.842

void series_add(struct series *series, double value)
{
    g_assert(series->count < RUNS_MAX);
    series->values[series->count++] = value;
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return ASCENDING(a, b);
}

struct summary series_summary(const struct series *series)
{
    size_t count = series->count;
    if (!count)
        return (struct summary){0};
    struct series sorted = *series;
    qsort(sorted.values, count, sizeof *sorted.values, by_value);
    return (struct summary){
        .min = sorted.values[0],
        .median = (sorted.values[(count - 1) / 2] + sorted.values[count / 2]) / 2,
        .max = sorted.values[count - 1],
    };
}

/* The distribution of the Mann-Whitney statistic: among all orderings of `ours` + `theirs` values,
 * the share in which at most `losses` pairs have our value above theirs. The recurrence is on the
 * largest value: either it is ours and adds a loss for each of theirs, or it is theirs and adds
 * none. */
static double rank_sum_probability(size_t ours, size_t theirs, size_t losses)
{
    size_t width = losses + 1;
    double *share = g_new(double, (ours + 1) * width);
    for (size_t at = 0; at < (ours + 1) * width; at++)
        share[at] = 1;

    for (size_t j = 1; j <= theirs; j++) {
        for (size_t i = 1; i <= ours; i++) {
            double largest_is_ours = (double)i / (double)(i + j);
            double *row = share + i * width;
            const double *fewer = row - width;
            for (size_t u = 0; u < width; u++)
                row[u] =
                    (1 - largest_is_ours) * row[u] + (u < j ? 0 : largest_is_ours * fewer[u - j]);
        }
    }
    double result = share[ours * width + losses];
    g_free(share);
    return result;
}

static size_t count_losses(const struct series *times, const struct series *baseline)
{
    size_t losses = 0;
    /* A tie counts as a loss, which errs on the side of no recommendation. */
    for (size_t i = 0; i < times->count; i++) {
        for (size_t j = 0; j < baseline->count; j++)
            losses += times->values[i] >= baseline->values[j] * (1 - MIN_GAIN);
    }
    return losses;
}

double series_p_value(const struct series *times, const struct series *baseline)
{
    return rank_sum_probability(times->count, baseline->count, count_losses(times, baseline));
}

/* Noether's formula for the Mann-Whitney test. */
unsigned series_runs_needed(const struct series *times, const struct series *baseline)
{
    double pairs = (double)(times->count * baseline->count);
    double edge = pairs > 0 ? 0.5 - (double)count_losses(times, baseline) / pairs : 0;
    double deviations = Z_OF_SIGNIFICANCE + Z_OF_POWER;

    if (edge <= 0)
        return 0;
    double runs = ceil(deviations * deviations / (6 * edge * edge));
    return runs <= RUNS_MAX ? (unsigned)MAX(runs, (double)times->count + 1) : 0;
}
