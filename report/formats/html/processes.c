#include "report/formats/html/processes.h"

#include "report/display/figures.h"
#include "report/display/names.h"
#include "report/formats/html/escape.h"

const char *process_program(const struct process *process)
{
    return intern_or_empty(process->command->len ? path_basename(process->command->pdata[0]) : "");
}

static void write_process(FILE *out, const struct process *process)
{
    g_autoptr(GString) command = g_string_new(NULL);

    for (guint i = 0; i < process->command->len; i++)
        append_shell_word(g_string_append(command, i ? " " : ""), process->command->pdata[i]);
    html_printf(out, "<tr><td><code>%s</code>", words_escaped(command->str));
    if (process->host)
        html_printf(out, " <small class=\"label\">on %s</small>", words_escaped(process->host));
    html_printf(out, "<td>%u<td>%s<td>%s</tr>\n", process->pid, words_count(process->threads).text,
                words_duration(process->duration_ns).text);
}

static void write_processes(FILE *out, const struct report *report)
{
    fprintf(out,
            "<section id=\"processes\"><h2>%s</h2><div class=\"scroll\"><table>\n"
            "<thead><tr><th>Command<th>Pid<th>Threads<th>Ran for</thead>\n",
            report->processes->len == 1 ? "Process" : "Processes");
    for (guint i = 0; i < report->processes->len; i++)
        write_process(out, &g_array_index(report->processes, struct process, i));
    fputs("</table></div></section>\n", out);
}

void html_process(FILE *out, const struct report *report)
{
    if (report->processes->len == 1)
        write_processes(out, report);
}

void html_processes(FILE *out, const struct report *report)
{
    if (report->processes->len > 1)
        write_processes(out, report);
}

void html_finding_source(FILE *out, const struct report *report, const struct finding *finding)
{
    if (report->processes->len < 2 || !finding->pid)
        return;

    /* Programs share a pid after an exec, or in different containers. */
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) programs = g_string_new(NULL);
    for (guint i = 0; i < report->processes->len; i++) {
        const struct process *process = &g_array_index(report->processes, struct process, i);
        const char *program = process_program(process);
        if (process->pid == finding->pid && *program && g_hash_table_add(seen, (void *)program))
            g_string_append_printf(programs, "%s%s", programs->len ? " or " : "", program);
    }
    html_printf(out, "<p class=\"source\">In <b>%s</b> (pid %u):</p>",
                programs->len ? words_escaped(programs->str) : "a process", finding->pid);
}
