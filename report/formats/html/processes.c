#include "report/formats/html/processes.h"

#include "report/analysis/analysis.h"
#include "report/display/display.h"
#include "report/formats/html/escape.h"
#include "report/formats/html/rows.h"
#include "report/model/model.h"

static void write_process(FILE *out, const struct process *process, bool with_waits)
{
    g_autoptr(GString) command = g_string_new(NULL);

    for (guint i = 0; i < process->command->len; i++)
        append_shell_word(g_string_append(command, i ? " " : ""), process->command->pdata[i]);
    html_printf(out,
                "<span class=\"name\"><code>%s</code></span> <span class=\"cells\"><span>pid "
                "%u%s%s</span> <span>%s, %s</span>",
                words_escaped(command->str), process->pid, process->host ? " on " : "",
                words_escaped(process->host), words_count_of(process->threads, "thread").text,
                words_duration(process->duration_ns).text);
    if (with_waits && process->totals.known) {
        struct part part = part_of((struct process *const *)&process, 1);
        html_printf(out,
                    " <span class=\"count\">%s</span> <span class=\"time\">%s of waiting</span> "
                    "<span>avg. %s threads waiting</span>",
                    words_count_of(process->totals.count, "wait").text,
                    words_duration(process->totals.wait_ns).text,
                    words_threads(part_measure(&part, PART_THREADS_LOST)).text);
    }
    fputs("</span>", out);
}

void html_process(FILE *out, const struct report *report)
{
    if (report->processes->len != 1)
        return;
    fputs("<section id=\"processes\"><h2>Process</h2><div class=\"process\">", out);
    write_process(out, report_process_at(report, 0), false);
    fputs("</div></section>\n", out);
}

void html_processes(FILE *out, const struct report *report)
{
    if (report->processes->len < 2)
        return;
    g_autoptr(GArray) weights = g_array_new(FALSE, FALSE, sizeof(struct waits));
    for (guint i = 0; i < report->processes->len; i++) {
        const struct process_totals *totals = &report_process_at(report, i)->totals;
        struct waits waits = {totals->count, totals->wait_ns};
        g_array_append_val(weights, waits);
    }
    g_autoptr(GArray) order = html_rank_rows(weights, report->sort, weights->len);

    fputs("<section id=\"processes\"><h2>Processes</h2><div class=\"scroll ranked\">\n", out);
    for (guint i = 0; i < order->len; i++) {
        guint index = g_array_index(order, guint, i);
        html_open_row(out, "div", g_array_index(weights, struct waits, index),
                      report_events(report, ROLE_WAITER), false);
        fputs(" class=\"process\">", out);
        write_process(out, report_process_at(report, index), true);
        fputs("</div>\n", out);
    }
    fputs("</div></section>\n", out);
}

void html_finding_source(FILE *out, const struct report *report, const struct finding *finding)
{
    if (report->processes->len < 2 || !finding->pid)
        return;

    /* Programs share a pid after an exec, or in different containers. */
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) programs = g_string_new(NULL);
    for (guint i = 0; i < report->processes->len; i++) {
        const struct process *process = report_process_at(report, i);
        const char *program = intern_or_empty(process_name(process));
        if (process->pid == finding->pid && g_hash_table_add(seen, (void *)program))
            g_string_append_printf(programs, "%s%s", programs->len ? " or " : "", program);
    }
    html_printf(out, "<p class=\"source\">In <b>%s</b> (pid %u):</p>",
                programs->len ? words_escaped(programs->str) : "a process", finding->pid);
}
