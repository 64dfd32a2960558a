/* heapjam diff: what changed between two runs. */
#include "report/commands/diff.h"

#include <limits.h>
#include <math.h>

#include "report/commands/command.h"
#include "report/commands/loader.h"
#include "report/verdict.h"

enum {
    AS_TEXT,
    AS_JSON
};

static struct {
    int format, sort;
    unsigned top;
    bool totals;
} settings = {.top = 5};

const char *const change_names[CHANGE_KINDS] = {
    [CHANGE_GREW] = "grew", [CHANGE_APPEARED] = "appeared", [CHANGE_SHRANK] = "shrank",
    [CHANGE_WENT] = "went", [CHANGE_NONE] = "unchanged",
};

bool figures_differ(double before, double after)
{
    return after != before && fabs(after - before) * 100 >= before * CHANGE_PERCENT;
}

static double figure_of(const struct diff *diff, const struct diff_side *side,
                        struct interval waits)
{
    uint64_t amount = measure_of(waits, diff->sort);
    return diff->by_rate ? per_second(amount, side->duration_ns) : (double)amount;
}

static enum change_kind kind_of(const struct change *change)
{
    if (!change->pair.before.count != !change->pair.after.count)
        return change->pair.after.count ? CHANGE_APPEARED : CHANGE_WENT;
    if (!figures_differ(change->before, change->after))
        return CHANGE_NONE;
    return change->after > change->before ? CHANGE_GREW : CHANGE_SHRANK;
}

static int by_difference(const void *one, const void *other)
{
    const struct change *a = one;
    const struct change *b = other;
    double lead = fabs(a->after - a->before) - fabs(b->after - b->before);
    return (lead < 0) - (lead > 0);
}

static GArray *find_changes(const struct diff *diff, const GPtrArray *before,
                            const GPtrArray *after)
{
    g_autoptr(GArray) pairs = pair_stacks(before, after, KEY_FUNCTIONS);
    GArray *changes = g_array_sized_new(FALSE, FALSE, sizeof(struct change), pairs->len);
    for (unsigned i = 0; i < pairs->len; i++) {
        struct change change = {.pair = g_array_index(pairs, struct stack_pair, i)};
        change.before = figure_of(diff, &diff->before, change.pair.before);
        change.after = figure_of(diff, &diff->after, change.pair.after);
        change.kind = kind_of(&change);
        g_array_append_val(changes, change);
    }
    g_array_sort(changes, by_difference);
    return changes;
}

static bool load_side(struct diff_side *side, struct loader *loader, const char *path,
                      GError **error)
{
    side->file = report_string(path);
    side->report = loader_load(loader, path, error);
    if (side->report)
        side->duration_ns = report_duration_ns(side->report);
    return side->report;
}

static void compare_and_write(struct diff *diff)
{
    const struct report *before = diff->before.report;
    const struct report *after = diff->after.report;
    diff->by_rate = !settings.totals && diff->before.duration_ns && diff->after.duration_ns;
    diff->stacks = find_changes(diff, before->stacks, after->stacks);
    diff->holders = find_changes(diff, before->holders, after->holders);
    if (settings.format == AS_JSON)
        diff_write_json(stdout, diff);
    else
        diff_write_text(stdout, diff, settings.top);
    g_array_unref(diff->stacks);
    g_array_unref(diff->holders);
}

static int run(int count G_GNUC_UNUSED, char **paths)
{
    struct diff diff = {.sort = (enum sort_key)settings.sort};
    GError *error = NULL;
    struct loader *loader = loader_new();
    if (load_side(&diff.before, loader, paths[0], &error) &&
        load_side(&diff.after, loader, paths[1], &error))
        compare_and_write(&diff);
    loader_free(loader);
    g_clear_pointer(&diff.before.report, report_free);
    g_clear_pointer(&diff.after.report, report_free);
    return error ? command_fail(error) : 0;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "show what grew, shrank, appeared and went between two runs",
    .operands = "BEFORE AFTER",
    .description =
        "Compares two captures or JSON reports. Stacks are matched by function name, so\n"
        "the program may have been rebuilt in between. Each run's figures are divided by\n"
        "its length, and a difference of less than 10% counts as none.\n",
    .examples = "  heapjam diff before.json after.json\n"
                "  heapjam diff --sort wait --totals before.json after.json\n"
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
            {0},
        },
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
