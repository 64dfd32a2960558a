#include "report/tune/diagnosis.h"

#include <string.h>

#include "report/analysis/rank.h"
#include "report/launch/trace_report.h"
#include "report/load/input_reader.h"
#include "report/model/sums.h"

#define GOOD_PART 0.1
#define COPY(field, text) g_strlcpy(field, (text) ? (text) : "", sizeof(field))

static void read_sizes(struct diagnosis *diagnosis, const struct report *report)
{
    uint64_t cached_ns = 0, worst_ns = 0, cache_max = report->allocator.thread_cache_max;
    for (guint i = 0; i < report->size_classes->len; i++) {
        const struct size_range *range = &g_array_index(report->size_classes, struct size_range, i);
        if (!range->known || !cache_max || range->min <= cache_max) {
            cached_ns = sum_of(cached_ns, range->wait_ns);
        } else if (range->wait_ns > worst_ns) {
            worst_ns = range->wait_ns;
            diagnosis->uncached_bytes = range->max;
        }
    }
    diagnosis->cached_sizes_wait = (double)cached_ns >= GOOD_PART * (double)report->totals.wait_ns;
}

static void read_findings(struct diagnosis *diagnosis, const struct report *report)
{
    size_t count = 0;
    for (guint i = 0; i < report->findings->len && count < FINDINGS_MAX; i++) {
        const char *id = g_array_index(report->findings, struct finding, i).id;
        if (!diagnosis_found(diagnosis, id))
            g_strlcpy(diagnosis->findings[count++], id, sizeof *diagnosis->findings);
    }
}

void diagnosis_make(struct diagnosis *diagnosis, struct trace *trace)
{
    /* No name is shown, so none is worth a download. */
    g_unsetenv("DEBUGINFOD_URLS");
    struct input_reader *reader = input_reader_new();
    input_reader_hide_progress(reader);
    struct report *report = trace_report(trace, reader);
    input_reader_free(reader);
    report_rank(report, SORT_WAIT);

    const struct allocator *allocator = &report->allocator;
    *diagnosis = (struct diagnosis){
        .seen = trace->seen,
        .unseen = trace->unseen,
        .severity = report_severity(report),
        .coverage = allocator->coverage,
        .count = report->totals.count,
        .wait_ns = report->totals.wait_ns,
        .threads_lost = report_threads_lost(report),
        .arena_limit = allocator->arena_limit,
        .arena_default = allocator->arena_default,
        .thread_cache_max = allocator->thread_cache_max,
    };
    COPY(diagnosis->allocator, allocator->name);
    COPY(diagnosis->version, allocator->version);
    COPY(diagnosis->prefix, allocator->prefix);
    COPY(diagnosis->note, allocator->note);
    g_strlcpy(diagnosis->title, report_title(report), sizeof diagnosis->title);
    g_strlcpy(diagnosis->headline, report_headline(report), sizeof diagnosis->headline);
    for (guint i = 0; i < report->processes->len; i++)
        diagnosis->threads =
            MAX(diagnosis->threads, g_array_index(report->processes, struct process, i).threads);
    read_sizes(diagnosis, report);
    read_findings(diagnosis, report);
    report_free(report);
    diagnosis->made = true;
}

bool diagnosis_found(const struct diagnosis *diagnosis, const char *finding)
{
    for (size_t i = 0; i < FINDINGS_MAX; i++) {
        if (strcmp(diagnosis->findings[i], finding) == 0)
            return true;
    }
    return false;
}

bool diagnosis_uses(const struct diagnosis *diagnosis, const char *allocator)
{
    return strstr(diagnosis->allocator, allocator) != NULL;
}
