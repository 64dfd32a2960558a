#include "report/formats/html/summary.h"

#include "report/analysis/verdict.h"
#include "report/display/figures.h"
#include "report/display/names.h"
#include "report/formats/html/escape.h"

static void write_figure(FILE *out, const char *name, struct words value)
{
    html_printf(out, "<div><dt>%s</dt><dd>%s</dd></div>\n", name, value.text);
}

static void write_figures(FILE *out, const struct report *report)
{
    fputs("<dl id=\"figures\">\n", out);
    write_figure(out, "Threads lost", words_threads(report_threads_lost(report)));
    if (report_busy_cpus(report) > 0)
        write_figure(out, "CPUs kept busy", words_threads(report_busy_cpus(report)));
    write_figure(out, "Waits", words_count(report->totals.count));
    write_figure(out, "Time waited", words_duration(report->totals.wait_ns));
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
    html_printf(out, "<h2><span class=\"badge\">%s</span>%s</h2>\n<p>%s</p>\n",
                severity_name(report_severity(report)), words_escaped(report_headline(report)),
                words_escaped(report_verdict(report)));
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

void html_findings(FILE *out, const struct report *report)
{
    if (!report->findings->len)
        return;
    fputs("<section id=\"findings\"><h2>Findings</h2><ul>\n", out);
    for (unsigned i = 0; i < report->findings->len; i++) {
        const struct finding *finding = &g_array_index(report->findings, struct finding, i);
        bool in_parts = finding->evidence && finding->advice;
        html_printf(out, "<li><h3>%s</h3><p>%s</p>", words_escaped(finding->id),
                    words_escaped(in_parts ? finding->evidence : finding->text));
        if (in_parts)
            html_printf(out, "<p class=\"advice\">%s</p>", words_escaped(finding->advice));
        fputs("</li>\n", out);
    }
    fputs("</ul></section>\n", out);
}
