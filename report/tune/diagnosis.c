/* What `tune` keeps of a traced run's report. */
#include "report/tune/tune.h"

#include <string.h>

enum {
    FEW_ARENAS = 2
};

#define COPY(array, text) g_strlcpy(array, (text) ? (text) : "", sizeof(array))

/* A later name for the same settings replaces the earlier one. */
static void add_remedy(struct diagnosis *diagnosis, const struct report *report, const char *name,
                       const char *allocator, const char *settings)
{
    unsigned at = 0;

    if (!settings || strlen(settings) >= sizeof diagnosis->remedies[0].settings)
        return;
    while (at < diagnosis->remedy_count && strcmp(diagnosis->remedies[at].settings, settings) != 0)
        at++;
    if (at == REMEDIES_MAX)
        return;
    diagnosis->remedy_count = MAX(diagnosis->remedy_count, at + 1);
    COPY(diagnosis->remedies[at].settings, settings);
    COPY(diagnosis->remedies[at].name,
         report->allocators->len > 1 ? intern_printf("%s (%s)", name, allocator) : name);
}

static void read_findings(struct diagnosis *diagnosis, const struct report *report)
{
    array_for_each(const struct finding, finding, report->findings) {
        const char *word = intern_printf("%s ", finding->id);
        if (!strstr(diagnosis->findings, word))
            g_strlcat(diagnosis->findings, word, sizeof diagnosis->findings);
        /* Each allocator is a candidate anyway. */
        if (!strstr(intern_or_empty(finding->environment), "LD_PRELOAD="))
            add_remedy(diagnosis, report, finding->id, finding->allocator, finding->environment);
    }
}

static void list_remedies(GArray *remedies, const struct symptoms *symptoms)
{
    const struct allocator_descriptor *descriptor = symptoms->descriptor;
    unsigned arenas = symptoms_arenas_wanted(symptoms), threads = symptoms->process->threads;
    unsigned few = threads > FEW_ARENAS + 1 ? FEW_ARENAS : 1;

    if (descriptor->arenas_key && arenas)
        remedy_change(remedy_add(remedies, symptoms, "more arenas"), symptoms,
                      descriptor->arenas_key, arenas);
    if (descriptor->arenas_key && threads > 1 && symptoms->allocator.arena_limit > few)
        remedy_change(remedy_add(remedies, symptoms, "fewer arenas"), symptoms,
                      descriptor->arenas_key, few);
    if (descriptor->add_remedies)
        descriptor->add_remedies(remedies, symptoms);
    if (descriptor->advise_more_locks)
        descriptor->advise_more_locks(remedy_add(remedies, symptoms, "sharded bins"), symptoms);
    if (descriptor->advise_huge_pages && symptoms->peak_resident_bytes >= HUGE_PAGES_FROM_BYTES)
        descriptor->advise_huge_pages(remedy_add(remedies, symptoms, "huge pages"), symptoms);
}

static void add_other_remedies(struct diagnosis *diagnosis, const struct report *report,
                               const struct allocator *allocator)
{
    g_autoptr(GArray) remedies = array_new(struct remedy);
    struct evidence evidence;

    evidence_gather(&evidence, report, allocator);
    /* Of several, one that nothing happened in is not worth the runs. */
    if (evidence.symptoms.is_main || evidence.count || evidence.symptoms.returns->len)
        list_remedies(remedies, &evidence.symptoms);
    array_for_each(struct remedy, remedy, remedies) {
        if (!remedy->override)
            add_remedy(diagnosis, report, remedy->name, allocator->label, remedy_lines(remedy));
        remedy_clear(remedy);
    }
    evidence_clear(&evidence);
}

void diagnosis_make(struct diagnosis *diagnosis, struct trace *trace)
{
    /* `tune` shows no stacks, so it needs no debug files. */
    g_unsetenv("DEBUGINFOD_URLS");
    struct input_reader *reader = input_reader_new(NULL);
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
        .kernel = report->kernel,
        .cpu = report->cpu,
        .cost = report_cpu_cost(report),
    };
    diagnosis->kernel.calls = NULL;
    COPY(diagnosis->allocator, allocator->name);
    COPY(diagnosis->note, allocator->note);
    COPY(diagnosis->title, report_title(report));
    COPY(diagnosis->headline,
         intern_printf("%s\n%s", report_headline(report), report_verdict(report)));
    bool uses_musl = trace->obstacle.uses_musl || diagnosis_uses(diagnosis, &musl_descriptor);
    diagnosis->libc = uses_musl ? &musl_descriptor : &glibc_descriptor;
    read_findings(diagnosis, report);
    array_for_each(const struct allocator, each, report->allocators)
        add_other_remedies(diagnosis, report, each);
    report_free(report);
    diagnosis->valid = true;
}

bool diagnosis_uses(const struct diagnosis *diagnosis, const struct allocator_descriptor *allocator)
{
    return allocator_names_include(diagnosis->allocator, allocator->name);
}
