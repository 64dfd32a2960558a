/* heapjam report: captures and JSON reports in, any format out. */
#include <limits.h>
#include <string.h>

#include "report/analysis/rank.h"
#include "report/analysis/verdict.h"
#include "report/commands/command.h"
#include "report/commands/output.h"
#include "report/commands/symbol_places.h"
#include "report/display/terminal.h"
#include "report/formats/format.h"
#include "report/load/input_reader.h"
#include "report/model/merge.h"

static struct {
    const char *format;
    GPtrArray *outputs;
    unsigned top;
    int sort;
} settings;

/* An input that can't be read fails the whole: a merge without it would look complete. */
static struct report *load_all(char **paths, GError **error)
{
    struct input_reader *reader = input_reader_new(symbol_places());
    struct report *all = input_reader_load(reader, *paths, error);
    while (all && *++paths) {
        struct report *one = input_reader_load(reader, *paths, error);
        if (one) {
            report_merge(all, one);
            report_free(one);
        } else {
            g_clear_pointer(&all, report_free);
        }
    }
    input_reader_free(reader);
    return all;
}

static const char *input_same_as(const char *output, char **inputs)
{
    if (!g_file_test(output, G_FILE_TEST_IS_REGULAR))
        return NULL;
    for (; *inputs; inputs++) {
        if (is_same_file(output, strcmp(*inputs, "-") == 0 ? "/dev/stdin" : *inputs))
            return *inputs;
    }
    return NULL;
}

static void print_caveats(const struct report *report)
{
    g_autoptr(GPtrArray) caveats = report_caveats(report);
    for (unsigned i = 0; i < caveats->len; i++)
        print_message("%s", (const char *)caveats->pdata[i]);
}

/* As struct outputs has them. */
static GPtrArray *output_paths(void)
{
    GPtrArray *paths = g_ptr_array_new();
    for (guint i = 0; i < (settings.outputs ? settings.outputs->len : 1); i++) {
        const char *path = settings.outputs ? settings.outputs->pdata[i] : "-";
        g_ptr_array_add(paths, strcmp(path, "-") == 0 ? NULL : (void *)path);
    }
    return paths;
}

static bool write_report(const GPtrArray *paths, const struct report *report)
{
    struct outputs outputs = {paths, settings.format, settings.top};
    g_autoptr(GPtrArray) written = g_ptr_array_new();
    bool complete = outputs_write(&outputs, report, written), hides_caveats = false;

    for (guint i = 0; i < written->len; i++)
        hides_caveats |= outputs_format(&outputs, written->pdata[i])->writer->hides_caveats;
    if (hides_caveats)
        print_caveats(report);
    return complete;
}

static int run(const struct command *self, char **inputs)
{
    g_autoptr(GPtrArray) paths = output_paths();
    if (settings.format && !format_named(settings.format))
        return command_usage_error(self, "--format takes %s, not '%s'", format_names(),
                                   settings.format);
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        if (path && input_same_as(path, inputs))
            return command_usage_error(self,
                                       "-o %s would destroy the input %s. Choose another name",
                                       path, input_same_as(path, inputs));
    }

    GError *error = NULL;
    struct report *report = load_all(inputs, &error);
    if (!report)
        return print_failure(error);
    report_rank(report, (enum sort_key)settings.sort);

    bool written = write_report(paths, report);
    report_free(report);
    return written ? 0 : STATUS_FAILED;
}

const struct command report_command = {
    .name = "report",
    .summary = "turn captures or JSON reports into text, a flame graph or a profile",
    .operands = "FILE...",
    .description = "Reads captures and JSON reports, merges them by function name, and writes one\n"
                   "report. A capture may belong to a process that is still running, or that was\n"
                   "killed. The FILE - is standard input.\n",
    .examples = "  heapjam report server.capture\n"
                "  heapjam report --sort wait --top 20 server.capture\n"
                "  heapjam report -o fleet.html hosts/*.json\n"
                "  heapjam report -o waits.pb.gz server.capture && go tool pprof -top waits.pb.gz\n"
                "  heapjam report --format folded server.capture | flamegraph.pl > waits.svg\n",
    .options =
        (const struct command_option[]){
            {"format", 'f', "FORMAT", "{} (default: from the output's ending, else text)",
             .text = &settings.format, .help_insert = format_names},
            {"output", 'o', "FILE",
             "write to FILE instead of standard output; repeat it for several files",
             .list = &settings.outputs},
            {"sort", 's', "KEY",
             "rank stacks, and weigh flame graphs, by count (default) or by wait time (wait)",
             .choice = &settings.sort, .choices = sort_names},
            {"top", 'n', "N", "stacks to show in text (default: {}); other formats have them all",
             .help_insert = command_default_top, .number = &settings.top, .min = 1, .max = INT_MAX},
            DEBUG_DIR_OPTION,
            SYSROOT_OPTION,
            {0},
        },
    .min_operands = 1,
    .run = run,
};
