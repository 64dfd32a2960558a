/* heapjam tune: tries remedies on a command, and says which one really helps. */
#include "report/tune/tune.h"
#include "report/commands/commands.h"
#include "report/launch/launch.h"

#define TIMEOUT_MAX_SECONDS 1e9

enum {
    DEFAULT_RUNS = 5,
};

static struct {
    int format;
    unsigned runs;
    double timeout;
    bool all, arguments;
    const char *load, *ready, *maximize, *minimize;
} settings = {.runs = DEFAULT_RUNS, .timeout = -1};

/* Returns 0, or the status for bad usage. */
static int prepare_load(const struct command *self, struct load *load)
{
    const char *pattern = settings.maximize ? settings.maximize : settings.minimize;
    g_autoptr(GError) error = NULL;

    *load = (struct load){settings.load, settings.ready, .maximizes = settings.maximize != NULL};
    if (!settings.load && (settings.ready || pattern))
        return command_usage_error(self, "--ready, --maximize and --minimize need --load");
    if (settings.maximize && settings.minimize)
        return command_usage_error(self, "give --maximize or --minimize, not both");
    if (pattern &&
        !(load->pattern = g_regex_new(intern_string(pattern), G_REGEX_MULTILINE, 0, &error)))
        return command_usage_error(self, "the pattern is not a regular expression: %s",
                                   error->message);
    return 0;
}

static int run(const struct command *self, char **command)
{
    struct load load;
    int status = prepare_load(self, &load);
    if (status)
        return status;
    if (settings.timeout == 0)
        return command_usage_error(self, "--timeout takes a number above 0");
    struct experiment experiment = {.runs = settings.runs, .tries_all = settings.all};
    g_autofree char *variable = g_strstrip(g_strdup(intern_or_empty(g_getenv(VARIABLE_ARGUMENTS))));
    experiment.keeps_arguments = settings.arguments || g_str_equal(variable, "1");
    if (!runner_open(&experiment.runner, command, settings.load ? &load : NULL))
        return STATUS_FAILED;
    if (settings.timeout > 0)
        experiment.runner.timeout_ns = load.patience_ns =
            (uint64_t)MAX(MIN(settings.timeout, TIMEOUT_MAX_SECONDS) * SECOND, 1);

    experiment_run(&experiment);
    status = experiment.runner.failure_status;
    if (!status || experiment.candidates->len > 1)
        (settings.format == AS_TEXT ? experiment_write_text : experiment_write_json)(stdout,
                                                                                     &experiment);
    g_ptr_array_unref(experiment.candidates);

    GError *error = NULL;
    if (!output_flush(stdout, "standard output", &error))
        status = print_failure(error);
    if (experiment.runner.stop_signal)
        signals_exit_by(experiment.runner.stop_signal);
    return status;
}

const struct command tune_command = {
    .name = "tune",
    .summary = "try allocators and their settings, and say which is fastest",
    .operands = "[--] COMMAND [ARGUMENT]...",
    .description =
        "Traces COMMAND once, picks remedies for what it finds, and times each against\n"
        "the command as it is. It recommends one only if fresh runs confirm the gain.\n\n"
        "COMMAND runs some 60 to 90 times. It must be safe to repeat, do the same work\n"
        "each time, and end by itself. Its output is not shown. It gets standard input\n"
        "only if that is a file.\n\n"
        "With --load, COMMAND is a server. Each time it is started, warmed up by one run\n"
        "of the load, measured by another, and stopped with SIGTERM. Only the server gets\n"
        "the settings and is traced.\n",
    .examples = "  heapjam tune -- ./indexer corpus/\n"
                "  heapjam tune --runs 10 --format json -- ./convert < input > tune.json\n"
                "  heapjam tune --ready pg_isready --load 'pgbench -T 5' \\\n"
                "          --maximize 'tps = ([0-9.]+)' -- postgres -D data\n",
    .options =
        (const struct command_option[]){
            {"all", 0, NULL, "try remedies even if the allocator's cost looks negligible",
             .flag = &settings.all},
            {"arguments", 0, NULL, "keep the whole command line in JSON, which may hold secrets",
             .flag = &settings.arguments},
            {"format", 'f', "FORMAT", "text or json (text)", .choice = &settings.format,
             .choices = text_or_json},
            {"load", 0, "COMMAND", "a shell command that puts a load on the server, and ends",
             .text = &settings.load},
            {"ready", 0, "COMMAND",
             "a shell command that succeeds once the server is ready (the load)",
             .text = &settings.ready},
            {"maximize", 0, "REGEX",
             "go by the number that this finds in the load's output, and not by the load's time",
             .text = &settings.maximize},
            {"minimize", 0, "REGEX", "the same for a number of which less is better",
             .text = &settings.minimize},
            {"runs", 0, "N", "timed runs of each candidate (5)", .number = &settings.runs, .min = 1,
             .max = RUNS_MAX},
            {"timeout", 0, "SECONDS",
             "give up on a run that takes longer (3 times the first run, plus 10), and on a server "
             "that takes longer to get ready (30)",
             .real = &settings.timeout},
            {0},
        },
    .min_operands = 1,
    .takes_command = true,
    .run = run,
};
