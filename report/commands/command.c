/* Parses a subcommand's options, and prints its help and usage errors. */
#include "report/commands/commands.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    HELP_COLUMN = 26,
    HELP_WIDTH = 80,
    FIRST_LONG_CODE = UCHAR_MAX + 1, /* getopt_long()'s codes below this are letters */
    OPTIONS_PARSED = -1,
};

const char *const text_or_json[] = {[AS_TEXT] = "text", [AS_JSON] = "json", NULL};

static const struct command_option help_option = {
    .name = "help", .letter = 'h', .help = "show this help"};

int command_usage_error(const struct command *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprint_notice(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'heapjam %s --help'.\n", command->name);
    return command->usage_status ? command->usage_status : STATUS_USAGE;
}

const char *command_default_top(void)
{
    return intern_printf("%d", TOP_IN_LOG);
}

static void print_option(const struct command_option *option)
{
    int column = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    column += printf("--%s", option->name);
    if (option->value_name)
        column += printf(" %s", option->value_name);

    g_autoptr(GString) help = g_string_new(option->help);
    if (option->help_insert)
        g_string_replace(help, "{}", option->help_insert(), 1);

    if (column >= HELP_COLUMN - 1) {
        putchar('\n');
        column = 0;
    }
    for (const char *rest = help->str; *rest; rest += *rest == ' ', column = 0) {
        int bytes = words_first_line(rest, HELP_WIDTH - HELP_COLUMN);
        printf("%*s%.*s\n", HELP_COLUMN - column, "", bytes, rest);
        rest += bytes;
    }
}

static void print_help(const struct command *command)
{
    printf("Usage: heapjam %s [OPTION]... %s\n\n%s\nOptions:\n", command->name, command->operands,
           command->description);
    for (const struct command_option *option = command->options; option->name; option++)
        print_option(option);
    print_option(&help_option);
    if (command->examples)
        printf("\nExamples:\n%s", command->examples);
}

char *command_option_store(const struct command_option *option, const char *value)
{
    if (option->flag) {
        *option->flag = true;
    } else if ((option->text || option->list) && !*value) {
        return g_strdup_printf("a %s", option->value_name);
    } else if (option->is_folder && !g_file_test(value, G_FILE_TEST_IS_DIR)) {
        return g_strdup("a folder that exists");
    } else if (option->text) {
        *option->text = value;
    } else if (option->list) {
        if (!*option->list)
            *option->list = g_ptr_array_new();
        g_ptr_array_remove(*option->list, (void *)g_intern_string(value));
        g_ptr_array_add(*option->list, (void *)g_intern_string(value));
    } else if (option->choice) {
        int index = 0;
        while (option->choices[index] && g_ascii_strcasecmp(option->choices[index], value) != 0)
            index++;
        if (!option->choices[index]) {
            g_autofree char *list = g_strjoinv(", ", (char **)option->choices);
            return g_strdup_printf("one of %s", list);
        }
        *option->choice = index;
    } else if (option->number) {
        guint64 number;
        if (!g_ascii_string_to_unsigned(value, 10, option->min, option->max, &number, NULL))
            return g_strdup_printf("a whole number from %u to %u", option->min, option->max);
        *option->number = (unsigned)number;
    } else {
        char *end;
        double real = g_ascii_strtod(value, &end);
        if (end == value || *end || !isfinite(real) || real < 0)
            return g_strdup("a number that is 0 or more, such as 0.5");
        *option->real = real;
    }
    return NULL;
}

static int option_code(const struct command *command, const struct command_option *option)
{
    return option->letter ? option->letter : FIRST_LONG_CODE + (int)(option - command->options);
}

static const struct command_option *option_with_code(const struct command *command, int code)
{
    for (const struct command_option *option = command->options; option->name; option++) {
        if (option_code(command, option) == code)
            return option;
    }
    return code == help_option.letter ? &help_option : NULL;
}

static void add_getopt_entry(const struct command *command, const struct command_option *option,
                             GString *letters, GArray *names)
{
    struct option entry = {.name = option->name,
                           .has_arg = option->value_name ? required_argument : no_argument,
                           .val = option_code(command, option)};
    g_array_append_val(names, entry);
    if (option->letter)
        g_string_append_printf(letters, "%c%s", option->letter, option->value_name ? ":" : "");
}

static int report_bad_option(const struct command *command, const char *argument)
{
    const struct command_option *option = option_with_code(command, optopt);
    if (option && option->value_name)
        return command_usage_error(command, "--%s needs a value", option->name);
    if (option)
        return command_usage_error(command, "--%s takes no value", option->name);
    if (optopt)
        return command_usage_error(command, "%s has no option -%c", command->name, optopt);
    return command_usage_error(command, "%s has no option %s", command->name, argument);
}

/* Returns OPTIONS_PARSED, or the exit status. */
static int parse_options(const struct command *command, int argc, char **argv)
{
    g_autoptr(GString) letters = g_string_new(command->takes_command ? "+" : "");
    g_autoptr(GArray) names = g_array_new(TRUE, TRUE, sizeof(struct option));
    for (const struct command_option *option = command->options; option->name; option++)
        add_getopt_entry(command, option, letters, names);
    add_getopt_entry(command, &help_option, letters, names);

    opterr = 0;
    const struct option *long_options = &g_array_index(names, struct option, 0);
    for (int code; (code = getopt_long(argc, argv, letters->str, long_options, NULL)) != -1;) {
        const struct command_option *option = option_with_code(command, code);
        if (!option)
            return report_bad_option(command, argv[optind - 1]);
        if (option == &help_option) {
            print_help(command);
            return 0;
        }
        g_autofree char *wanted = command_option_store(option, optarg);
        if (wanted)
            return command_usage_error(command, "--%s takes %s, not '%s'", option->name, wanted,
                                       optarg);
    }
    return OPTIONS_PARSED;
}

static int failure_status;

/* Safe in a signal handler. */
static _Noreturn void exit_without_memory(void)
{
    static const char message[] = "heapjam: there is not enough memory for this input. Raise the "
                                  "limit on it (ulimit -v or -d), or give fewer or smaller files\n";

    _exit(write(STDERR_FILENO, message, sizeof message - 1) < 0 ? STATUS_FAILED : failure_status);
}

static void on_glib_error(const char *domain, GLogLevelFlags level, const char *message,
                          void *context)
{
    if (strstr(message, "failed to allocate"))
        exit_without_memory();
    g_log_default_handler(domain, level, message, context);
}

/* GLib aborts at once if it has no memory even for its message. */
static void on_abort(int number)
{
    if (errno == ENOMEM)
        exit_without_memory();
    raise(number);
}

static void refuse_when_out_of_memory(int status)
{
    struct sigaction action;

    failure_status = status;
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, on_glib_error, NULL);
    /* A command that we run inherits a signal that is ignored. */
    if (sigaction(SIGABRT, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        sigaction(SIGABRT,
                  &(struct sigaction){.sa_handler = on_abort, .sa_flags = (int)SA_RESETHAND}, NULL);
}

int command_main(const struct command *command, int argc, char **argv)
{
    int status = parse_options(command, argc, argv);
    if (status != OPTIONS_PARSED)
        return status;

    int count = argc - optind;
    if (count < command->min_operands)
        return command_usage_error(command, "%s needs %s", command->name, command->operands);
    if (command->max_operands && count > command->max_operands)
        return command_usage_error(command, "%s takes only %s, so '%s' is one too many",
                                   command->name, command->operands,
                                   argv[optind + command->max_operands]);
    refuse_when_out_of_memory(command->usage_status ? command->usage_status : STATUS_FAILED);
    return command->run(command, argv + optind);
}

struct symbol_settings symbol_settings;

const struct symbolizer_options *symbol_places(void)
{
    static struct symbolizer_options places;
    GPtrArray *dirs = symbol_settings.debug_dirs;

    if (dirs && !places.debug_dirs) {
        g_ptr_array_add(dirs, NULL);
        places.debug_dirs = (const char *const *)dirs->pdata;
    }
    places.sysroot = symbol_settings.sysroot;
    return &places;
}
