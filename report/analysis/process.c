#include "report/analysis/process.h"

#include <string.h>

#include "report/analysis/verdict.h"
#include "report/model/sums.h"

/* With any version after the name, as in "python3.12". */
static bool is_interpreter(const char *path)
{
    static const char *const interpreters[] = {
        "sh",  "ash",  "bash",   "dash", "ksh",    "zsh", "python", "pypy",  "perl", "ruby",
        "php", "node", "nodejs", "lua",  "luajit", "bun", "tclsh",  "guile", "java", NULL};
    const char *name = path_basename(path);
    g_autofree char *stem = g_strndup(name, strcspn(name, "0123456789"));

    return g_strv_contains(interpreters, stem);
}

/* The first argument that is no option. Nothing else in a capture tells a script from data. */
static const char *script_of(const GPtrArray *command)
{
    static const char *const with_code[] = {"-c", "-e", "-", NULL};
    static const char *const with_value[] = {"-W", "-X", "-cp", "-classpath", NULL};

    if (!command->len || !is_interpreter(command->pdata[0]))
        return NULL;
    for (guint i = 1; i < command->len && !g_strv_contains(with_code, command->pdata[i]); i++) {
        const char *word = command->pdata[i];
        if (*word != '-')
            return intern_string(word);
        if (g_strv_contains(with_value, word))
            i++;
    }
    return NULL;
}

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
    process->script = script_of(process->command);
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
