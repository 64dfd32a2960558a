#include "report/tune/diagnosis.h"

#include "report/analysis/rank.h"
#include "report/launch/trace_report.h"
#include "report/load/input_reader.h"
#include "report/model/sums.h"

#define CACHED_SHARE_MIN 0.1
#define COPY(order, text) g_strlcpy(order, (text) ? (text) : "", sizeof(order))

static void read_sizes(struct symptoms *symptoms, const struct report *report)
{
    uint64_t cached_ns = 0, worst_ns = 0, cache_max = report->allocator.thread_cache_max;
    for (guint i = 0; i < report->size_classes->len; i++) {
        const struct size_range *range = &g_array_index(report->size_classes, struct size_range, i);
        if (!range->known || !cache_max || range->min <= cache_max) {
            cached_ns = saturated_sum(cached_ns, range->wait_ns);
        } else if (range->wait_ns > worst_ns) {
            worst_ns = range->wait_ns;
            symptoms->uncached_bytes = range->max;
        }
    }
    symptoms->cached_sizes_wait =
        (double)cached_ns >= CACHED_SHARE_MIN * (double)report->totals.wait_ns;
}

/* A ranked report has each finding once. */
static void read_findings(struct symptoms *symptoms, const struct report *report)
{
    for (guint i = 0; i < report->findings->len; i++) {
        const char *id = g_array_index(report->findings, struct finding, i).id;
        for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++)
            if (id == intern_string(finding_ids[kind]))
                symptoms->findings[symptoms->finding_count++] = kind;
    }
}

static void read_symptoms(struct symptoms *symptoms, const struct report *report)
{
    const struct allocator *allocator = &report->allocator;

    symptoms->arena_limit = allocator->arena_limit;
    symptoms->arena_default = allocator->arena_default;
    COPY(symptoms->version, allocator->version);
    COPY(symptoms->prefix, allocator->prefix);
    for (guint i = 0; i < report->processes->len; i++)
        symptoms->threads =
            MAX(symptoms->threads, g_array_index(report->processes, struct process, i).threads);
    read_sizes(symptoms, report);
    read_findings(symptoms, report);
}

void diagnosis_make(struct diagnosis *diagnosis, struct trace *trace)
{
    /* `tune` shows no stacks, so it needs no debug files. */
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
    };
    COPY(diagnosis->allocator, allocator->name);
    COPY(diagnosis->note, allocator->note);
    g_strlcpy(diagnosis->title, report_title(report), sizeof diagnosis->title);
    g_strlcpy(diagnosis->headline, report_headline(report), sizeof diagnosis->headline);
    read_symptoms(&diagnosis->symptoms, report);
    report_free(report);
    diagnosis->valid = true;
}

bool diagnosis_uses(const struct diagnosis *diagnosis, const struct allocator_descriptor *allocator)
{
    return allocator_names_include(diagnosis->allocator, allocator->name);
}
