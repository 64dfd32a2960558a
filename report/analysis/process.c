#include "report/analysis/process.h"

#include "collector/common/command_line.h"
#include "report/analysis/verdict.h"
#include "report/model/sums.h"

static const char *unseen_allocators(const struct report *report)
{
    g_autoptr(GString) lines = g_string_new(NULL);

    for (guint i = 0; i < report->allocators->len; i++) {
        const struct allocator *each = &g_array_index(report->allocators, struct allocator, i);
        if (each->coverage != COVERAGE_NONE)
            continue;
        g_autofree char *label = g_strdelimit(g_strdup(each->label), "=\n", '?');
        g_autofree char *module = g_strdelimit(g_strdup(intern_or_empty(each->module)), "\n", '?');
        g_string_append_printf(lines, "%s=%s\n", label, module);
    }
    return intern_string(lines->str);
}

void report_describe_process(struct report *report)
{
    struct process *process = &g_array_index(report->processes, struct process, 0);
    const struct module *program = report->modules->len ? report->modules->pdata[0] : NULL;

    process->executable = program && !program->library ? program->path : NULL;
    process->script = intern_string(
        command_line_script((const char *const *)process->command->pdata, process->command->len));
    process->totals = (struct process_totals){
        .known = true,
        .count = report->totals.count,
        .wait_ns = report->totals.wait_ns,
        .max_wait_ns = report->totals.max_wait_ns,
        .unfinished_ns = report->totals.unfinished_ns,
        .carried_ns = report->totals.carried_ns,
        .kernel_cost_ns = saturated_sum(report_kernel_cost_ns(report), 0),
        .unseen_allocators = unseen_allocators(report),
    };
    for (guint i = 0; i < report->holders->len; i++)
        saturated_add(&process->totals.long_ns,
                      ((const struct stack *)report->holders->pdata[i])->long_ns);
}
