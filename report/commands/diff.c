/* heapjam diff: what changed between two runs. */
#include <limits.h>

#include "report/analysis/between.h"
#include "report/analysis/diff.h"
#include "report/analysis/verdict.h"
#include "report/commands/command.h"
#include "report/commands/diff_json.h"
#include "report/commands/diff_text.h"
#include "report/commands/gate.h"
#include "report/commands/symbol_places.h"
#include "report/display/terminal.h"
#include "report/launch/child.h"
#include "report/load/input_reader.h"

enum {
    AS_TEXT,
    AS_JSON
};

static struct {
    int format, sort;
    unsigned top;
    bool totals;
    double fail_above;
    GPtrArray *ignored;
} settings = {.top = 5, .fail_above = -1};

static bool load_side(struct diff_side *side, struct input_reader *reader, const char *path,
                      GError **error)
{
    side->file = intern_string(path);
    side->report = input_reader_load(reader, path, error);
    return side->report;
}

static void compare_and_write(struct diff *diff)
{
    reports_separate(&diff->before.report, &diff->after.report);
    const struct report *before = diff->before.report;
    const struct report *after = diff->after.report;
    diff->before.duration_ns = report_duration_ns(before);
    diff->after.duration_ns = report_duration_ns(after);
    diff->by_rate = !settings.totals && diff->before.duration_ns && diff->after.duration_ns;
    diff->stacks = diff_find_changes(diff, before->stacks, after->stacks);
    diff->holders = diff_find_changes(diff, before->holders, after->holders);
    if (before->kernel.measured && after->kernel.measured)
        diff->kernel_stacks = diff_find_changes(diff, before->kernel_stacks, after->kernel_stacks);
    if (settings.format == AS_JSON)
        diff_write_json(stdout, diff);
    else
        diff_write_text(stdout, diff, settings.top);
    g_array_unref(diff->stacks);
    g_array_unref(diff->holders);
    g_clear_pointer(&diff->kernel_stacks, g_array_unref);
}

static int check_growth(const struct diff *diff)
{
    fflush(stdout); /* The reason is to come last. */
    return gate_on_growth(diff->before.report, diff->after.report, settings.fail_above,
                          settings.ignored);
}

static int run(const struct command *self G_GNUC_UNUSED, char **paths)
{
    struct diff diff = {.sort = (enum sort_key)settings.sort};
    GError *error = NULL;
    struct input_reader *reader = input_reader_new(symbol_places());
    if (load_side(&diff.before, reader, paths[0], &error) &&
        load_side(&diff.after, reader, paths[1], &error))
        compare_and_write(&diff);
    input_reader_free(reader);
    int status = error ? print_failure(error) : 0;
    if (settings.fail_above >= 0)
        status = status ? STATUS_OWN_FAILURE : check_growth(&diff);
    g_clear_pointer(&diff.before.report, report_free);
    g_clear_pointer(&diff.after.report, report_free);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "show what grew, shrank, appeared and went between two runs",
    .operands = "BEFORE AFTER",
    .description =
        "Compares two captures or JSON reports. Stacks are matched by function name, so\n"
        "the program may have been rebuilt in between. Each run's figures are divided by\n"
        "its length, and a difference of less than 10% counts as none. The allocator's\n"
        "system calls are compared too, apart from the waits.\n",
    .examples = "  heapjam diff before.json after.json\n"
                "  heapjam diff --sort wait --totals before.json after.json\n"
                "  heapjam diff --fail-above 0.1 stored.json.gz new.json.gz\n"
                "  heapjam diff --format json old.capture new.capture | jq .after.threads_lost\n",
    .options =
        (const struct command_option[]){
            {"format", 'f', "FORMAT", "text (default) or json", .choice = &settings.format,
             .choices = (const char *const[]){[AS_TEXT] = "text", [AS_JSON] = "json", NULL}},
            {"sort", 's', "KEY", "what to compare: count (default) or wait time (wait)",
             .choice = &settings.sort, .choices = sort_names},
            {"top", 'n', "N", "stacks to show in text, for each kind of change (default: 5)",
             .number = &settings.top, .min = 1, .max = INT_MAX},
            {"totals", 0, NULL, "compare totals, not rates: for two runs that did the same work",
             .flag = &settings.totals},
            {"fail-above", 0, "THREADS",
             "exit with 124 if the threads waiting on average rose by more than this, and with 125 "
             "if AFTER could not be seen",
             .real = &settings.fail_above},
            {"ignore", 0, "NAME", IGNORE_HELP, .list = &settings.ignored},
            DEBUG_DIR_OPTION,
            SYSROOT_OPTION,
            {0},
        },
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
