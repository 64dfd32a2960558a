#include "report/formats/html/summary.h"

#include "report/analysis/analysis.h"
#include "report/display/display.h"
#include "report/formats/formats.h"
#include "report/formats/html/charts.h"
#include "report/formats/html/escape.h"
#include "report/formats/html/processes.h"
#include "report/formats/html/rows.h"

static void write_figure(FILE *out, const char *name, struct words value)
{
    html_printf(out, "<div><dt>%s</dt><dd>%s</dd></div>\n", name, value.text);
}

static void write_figures(FILE *out, const struct report *report)
{
    html_printf(out, "<dl id=\"figures\" class=\"figures %s\">\n",
                severity_name(report_lock_severity(report)));
    write_figure(out, "Avg. threads waiting", words_threads(report_threads_lost(report)));
    if (report_busy_cpus(report) > 0)
        write_figure(out, "Avg. threads running", words_threads(report_busy_cpus(report)));
    write_figure(out, "Waits", words_count(report->totals.count));
    write_figure(out, "Total waiting", words_duration(report->totals.wait_ns));
    /* A JSON report need not have a histogram. */
    if (report_percentile_ns(report, 1)) {
        write_figure(out, "Median wait", words_duration(report_percentile_ns(report, 0.5)));
        write_figure(out, "99th percentile", words_duration(report_percentile_ns(report, 0.99)));
    }
    write_figure(out, "Longest wait", words_duration(report->totals.max_wait_ns));
    if (report->release_stack)
        write_figure(out, "Frees deferred", words_count(report->deferred_frees));
    fputs("</dl>\n", out);
}

void html_verdict(FILE *out, const struct report *report)
{
    const char *waits = report_headline(report);
    const char *calls = report_kernel_matters(report) ? report_kernel_headline(report) : NULL;
    bool calls_lead = calls && report_kernel_leads(report);

    html_printf(out, "<h2><span class=\"badge\">%s</span>%s</h2>\n",
                severity_word(report_severity(report)), words_escaped(calls_lead ? calls : waits));
    if (calls)
        html_printf(out, "<p>%s</p>\n", words_escaped(calls_lead ? waits : calls));
    html_printf(out, "<p>%s</p>\n", words_escaped(report_verdict(report)));
    /* A row of zeros would read as a measurement, though nothing may have been seen. */
    if (report->totals.count)
        write_figures(out, report);

    g_autoptr(GPtrArray) caveats = report_caveats(report);
    if (!caveats->len)
        return;
    fputs("<ul id=\"caveats\">\n", out);
    for (unsigned i = 0; i < caveats->len; i++)
        html_printf(out, "<li>%s</li>\n", words_escaped(caveats->pdata[i]));
    fputs("</ul>\n", out);
}

/* "" for an id that this version does not know. */
static const char *title_of(const struct finding *finding)
{
    static const char *const titles[FINDING_KINDS] = {
        [FINDING_FEW_ARENAS] = "Threads share too few arenas",
        [FINDING_ABOVE_THREAD_CACHE] = "Blocks are too large for the thread cache",
        [FINDING_CROSS_THREAD_FREE] = "Threads free each other's blocks",
        [FINDING_LONG_HOLDER] = "One call holds the lock for long",
        [FINDING_PREEMPTED_HOLDER] = "Threads are short of CPUs",
        [FINDING_HEAP_TRIMMING] = "The heap shrinks and grows again",
        [FINDING_MMAP_PER_BLOCK] = "Each block is mapped and unmapped",
        [FINDING_EAGER_PURGE] = "Memory goes back to the kernel too soon",
        [FINDING_SMALL_THREAD_CACHES] = "The thread caches are too small",
        [FINDING_SHARED_MANUAL_ARENA] = "Threads share an arena that the program made",
    };
    for (size_t i = 0; i < FINDING_KINDS; i++)
        if (titles[i] && g_str_equal(finding->id, finding_ids[i]))
            return titles[i];
    return "";
}

void html_findings(FILE *out, const struct report *report)
{
    if (!report->findings->len)
        return;
    fputs("<section id=\"findings\"><h2>Findings</h2><ul>\n", out);
    for (unsigned i = 0; i < report->findings->len; i++) {
        const struct finding *finding = &g_array_index(report->findings, struct finding, i);
        bool in_parts = finding->evidence && finding->advice;
        html_printf(out, "<li><h3>%s <code>%s</code>", title_of(finding),
                    words_escaped(finding->id));
        html_label(out, report, finding->allocator);
        fputs("</h3>", out);
        html_finding_source(out, report, finding);
        html_printf(out, "<p>%s</p>", words_escaped(in_parts ? finding->evidence : finding->text));
        if (in_parts)
            html_printf(out, "<p class=\"advice\">%s</p>", words_escaped(finding->advice));
        if (*words_variables(finding->environment))
            html_printf(out, "<code class=\"environment\">%s</code>",
                        words_variables(finding->environment));
        if (finding->memory)
            html_printf(out, "<p class=\"footnote\">%s</p>", words_escaped(finding->memory));
        fputs("</li>\n", out);
    }
    fputs("</ul></section>\n", out);
}

static void write_kernel_figures(FILE *out, const struct report *report)
{
    const struct kernel_totals *kernel = &report->kernel;

    html_printf(out, "<dl class=\"figures %s\">\n", severity_name(report_kernel_severity(report)));
    write_figure(out, "Cost, with page faults", words_duration(report_kernel_cost_ns(report)));
    write_figure(out, "Calls", words_count(kernel->count));
    write_figure(out, "Time in calls", words_duration(kernel->time_ns));
    write_figure(out, "Memory given back", words_bytes(kernel->released_bytes));
    write_figure(out, "Peak memory", words_bytes(kernel->peak_resident_bytes));
    write_figure(out, "Page faults", words_count(kernel->minor_faults));
    write_figure(out, "CPU time in the kernel", words_duration(kernel->system_ns));
    fputs("</dl>\n", out);
}

void html_kernel(FILE *out, const struct report *report)
{
    fputs("<section id=\"kernel\"><h2>System calls</h2>\n", out);
    if (!report->kernel.measured)
        html_printf(out, "<p>%s</p>\n", text_of_unmeasured_calls(report));
    else if (!report->kernel.count)
        fputs("<p>The allocator made none.</p>\n", out);
    if (report->kernel.count) {
        write_kernel_figures(out, report);
        html_call_table(out, report);
    }
    fputs("</section>\n", out);
}
