/* The options of `heapjam run` and `heapjam attach`, and the HEAPJAM_ variables that are their
 * defaults. */
#include "report/commands/commands.h"

#include <string.h>

#include "report/allocators/allocators.h"

#define PATH_FORMS "off, or a path whose only patterns are " PATTERN_FORMS

static const char *default_tops(void)
{
    return intern_printf("%d on stderr, %d in the log", TOP_IN_SUMMARY, TOP_IN_LOG);
}

static const char *default_depth(void)
{
    return intern_printf("%d", DEPTH_DEFAULT);
}

struct run_settings run_settings = {
    .sort = -1, .unwind = -1, .fail_on = -1, .fail_above = -1, .seconds = -1};

static const char *const gate_severities[] = {"moderate", "severe", NULL};

/* clang-format off */
#define OUTPUT_OPTIONS \
    {"top", 'n', "N", "stacks to show in text ({})", .help_insert = default_tops, \
     .variable = VARIABLE_TOP, .number = &run_settings.top, .min = 1, .max = TOP_MAX}, \
    {"log", 'o', "FILE", \
     "the log, or off (" DEFAULT_LOG "); %e is the command, %p its pid and %h the host name; " \
     "repeat it for several files", \
     .variable = VARIABLE_LOG, .list = &run_settings.logs}, \
    {"format", 'f', "FORMAT", "the log's: {} (by its ending, else text)", \
     .help_insert = format_names, .variable = VARIABLE_FORMAT, .text = &run_settings.format}, \
    {"sort", 's', "KEY", "rank stacks by count or by wait (count)", .variable = VARIABLE_SORT, \
     .choice = &run_settings.sort, .choices = sort_names}, \
    {"depth", 0, "N", "frames to keep of a stack ({})", .help_insert = default_depth, \
     .variable = VARIABLE_DEPTH, .number = &run_settings.depth, .min = 1, .max = DEPTH_MAX}, \
    {"unwind", 0, "MODE", "auto, or fp for frame pointers only (auto)", .variable = VARIABLE_UNWIND, \
     .choice = &run_settings.unwind, .choices = unwind_names}, \
    {"capture", 0, "FILE", "keep each process's capture, named as the log is", \
     .variable = VARIABLE_CAPTURE, .text = &run_settings.capture}, \
    {"arguments", 0, NULL, "keep the whole command line, which may hold secrets", \
     .variable = VARIABLE_ARGUMENTS, .flag = &run_settings.arguments}, \
    {"quiet", 'q', NULL, "print no summary", .variable = VARIABLE_QUIET, \
     .flag = &run_settings.quiet}, \
    {"fail-on", 0, "VERDICT", \
     "exit with 124 if the verdict reaches moderate or severe, and with 125 if a cost could not be seen", \
     .choice = &run_settings.fail_on, .choices = gate_severities}, \
    {"fail-above", 0, "THREADS", \
     "the same for lock waits alone: if more threads than this were waiting on average", \
     .real = &run_settings.fail_above}, \
    {"ignore", 0, "NAME", IGNORE_HELP, .list = &run_settings.ignored}
/* clang-format on */

const struct command_option run_options[] = {
    OUTPUT_OPTIONS,
    {"allocator", 0, "NAME", "preload {} or a library's path", .text = &run_settings.allocator,
     .help_insert = preloadable_allocator_names},
    {"release-stack", 0, NULL, "put off frees while their lock is busy",
     .flag = &run_settings.release_stack},
    {"wait", 0, NULL, "wait for descendants that outlive the command, such as a daemon",
     .flag = &run_settings.wait},
    DEBUG_DIR_OPTION,
    SYSROOT_OPTION,
    {0},
};

const struct command_option attach_options[] = {
    {"seconds", 0, "N", "stop after this long, without waiting for Ctrl-C",
     .real = &run_settings.seconds},
    {"tree", 0, NULL, "trace its descendants too, also those that start meanwhile",
     .flag = &run_settings.tree},
    OUTPUT_OPTIONS,
    DEBUG_DIR_OPTION,
    {"despite-seccomp", 0, NULL, "attach although a seccomp filter may kill the process for it",
     .flag = &run_settings.despite_seccomp},
    {0},
};

static bool is_path(const struct command_option *option)
{
    return option->list == &run_settings.logs || option->text == &run_settings.capture;
}

static bool is_given(const struct command_option *option)
{
    if (option->text)
        return *option->text != NULL;
    if (option->list)
        return *option->list != NULL;
    if (option->number)
        return *option->number != 0;
    return option->flag ? *option->flag : *option->choice >= 0;
}

/* Returns NULL, or what the option takes instead of this text. */
static const char *check_text(const struct command_option *option, const char *text)
{
    if (is_path(option))
        return pattern_is_valid(text, PATTERN_LETTERS) ? NULL : PATH_FORMS;
    return format_named(text) ? NULL : format_names();
}

static char *store_variable(const struct command_option *option, const char *value)
{
    if (option->flag && strcmp(value, "1") != 0)
        return strcmp(value, "0") == 0 ? NULL : g_strdup("0 or 1");
    const char *wanted = option->text || option->list ? check_text(option, value) : NULL;
    return wanted ? g_strdup(wanted) : command_option_store(option, g_intern_string(value));
}

static void read_variable(const struct command_option *option)
{
    const char *value = g_getenv(option->variable);
    g_autofree char *trimmed = g_strstrip(g_strdup(value ? value : ""));
    if (!*trimmed)
        return;
    g_autofree char *wanted = store_variable(option, is_path(option) ? value : trimmed);
    if (wanted)
        print_notice("%s=%s is not valid, so the default is used; it must be %s", option->variable,
                     value, wanted);
}

/* Returns a value that the option was given and does not take, or NULL. */
static const char *bad_text(const struct command_option *option)
{
    for (guint i = 0; option->list && *option->list && i < (*option->list)->len; i++)
        if (check_text(option, (*option->list)->pdata[i]))
            return (*option->list)->pdata[i];
    return option->text && *option->text && check_text(option, *option->text) ? *option->text
                                                                              : NULL;
}

static void settle_logs(GPtrArray *logs)
{
    for (guint end = logs->len; end; end--) {
        if (path_is_off(logs->pdata[end - 1])) {
            g_ptr_array_remove_range(logs, 0, end);
            return;
        }
    }
}

int run_settings_complete(const struct command *command)
{
    for (const struct command_option *option = command->options; option->name; option++) {
        if (!option->variable)
            continue;
        const char *text = bad_text(option);
        if (text)
            return command_usage_error(command, "--%s takes %s, not '%s'", option->name,
                                       check_text(option, text), text);
        if (!is_given(option))
            read_variable(option);
    }
    if (run_settings.logs)
        settle_logs(run_settings.logs);
    if (path_is_off(run_settings.capture))
        run_settings.capture = NULL;
    return 0;
}

char **run_settings_environment(void)
{
    char **environment = g_environ_unsetenv(g_get_environ(), VARIABLE_DEPTH);
    environment = g_environ_unsetenv(environment, VARIABLE_UNWIND);
    environment = run_settings.arguments
                      ? g_environ_setenv(environment, VARIABLE_ARGUMENTS, "1", TRUE)
                      : g_environ_unsetenv(environment, VARIABLE_ARGUMENTS);
    if (run_settings.depth)
        environment = g_environ_setenv(environment, VARIABLE_DEPTH,
                                       intern_printf("%u", run_settings.depth), TRUE);
    if (run_settings.unwind >= 0)
        environment =
            g_environ_setenv(environment, VARIABLE_UNWIND, unwind_names[run_settings.unwind], TRUE);
    return environment;
}
