#include "report/analysis/phase.h"

#include <math.h>

#include "report/model/span.h"
#include "report/model/sums.h"
#include "report/model/timeline.h"

/* Times the average: for an interval to lengthen a phase, and for a phase to be worth naming. */
#define MEMBER_FACTOR 2
#define PHASE_FACTOR 3

enum {
    PHASE_MIN_NS = 100000000, /* anything shorter is a burst */
};

struct stretch {
    guint first;
    guint bad_intervals;
    double wait_ns, duration_ns;
};

struct search {
    double threshold; /* threads lost */
    double interval_ns, threads;
};

static double excess_ns(const struct search *search, const struct stretch *stretch)
{
    return stretch->wait_ns - search->threshold * stretch->duration_ns;
}

/* A burst can fill an interval that is far longer than itself, or parts of two. But it must have
 * outlasted the intervals between those, and no more threads can wait than there are. */
static bool has_lasted(const struct search *search, const struct stretch *stretch)
{
    return ((double)stretch->bad_intervals - 2) * search->interval_ns >= PHASE_MIN_NS ||
           (stretch->wait_ns / search->threads >= PHASE_MIN_NS &&
            stretch->duration_ns >= PHASE_MIN_NS);
}

/* The worst is the stretch with the most waiting above the threshold (Kadane's method). */
struct phase phase_find(const struct report *report, double average, double least)
{
    struct search search = {.threshold = fmax(MEMBER_FACTOR * average, least),
                            .interval_ns = (double)report->interval_ns,
                            .threads = fmax((double)report_census(report).threads, 1)};
    struct stretch current = {0}, worst = {0};
    double end_ns = timeline_length_ns(report);

    for (guint i = 0; i < report->timeline->len && i * search.interval_ns < end_ns; i++) {
        struct stretch interval = {
            .wait_ns = (double)g_array_index(report->timeline, struct waits, i).wait_ns,
            .duration_ns = fmin(search.interval_ns, end_ns - i * search.interval_ns)};
        bool is_bad = excess_ns(&search, &interval) > 0;

        if (excess_ns(&search, &current) <= 0)
            current = (struct stretch){.first = i};
        current.bad_intervals += is_bad;
        current.wait_ns += interval.wait_ns;
        current.duration_ns += interval.duration_ns;
        if (is_bad && excess_ns(&search, &current) > excess_ns(&search, &worst) &&
            has_lasted(&search, &current))
            worst = current;
    }
    if (!worst.bad_intervals || worst.wait_ns < PHASE_FACTOR * average * worst.duration_ns)
        return (struct phase){0};
    return (struct phase){.start_ns = saturated_from_real(worst.first * search.interval_ns),
                          .duration_ns = saturated_from_real(worst.duration_ns),
                          .threads_lost = worst.wait_ns / worst.duration_ns};
}
